//! Erases threads that have been at rest for long enough: those that their clients did not want kept, and
//! with `server.retention` those that have finished.
//!
//! Every node sweeps. An erasure names the length that it expects the log to have, so it is refused if the
//! thread has moved on, or if another node came first.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Position, ThreadId, Timestamp};

use super::stuck::Stuck;
use super::{Runtime, now};
use crate::Fault;
use crate::store::{Due, Erasure};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn start(runtime: &Arc<Runtime>) {
    let config = &runtime.config;
    tokio::spawn(sweep_forever(Arc::downgrade(runtime), Due::Unstored, config.unstored_retention));
    if let Some(retention) = config.operations.retention {
        tokio::spawn(sweep_forever(Arc::downgrade(runtime), Due::Finished, retention));
    }
}

async fn sweep_forever(runtime: Weak<Runtime>, due: Due, retention: Duration) {
    let mut stuck = Stuck::default();
    loop {
        let limit = Timestamp(now().0.saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX)));
        let (mut pass, mut total) = (stuck.begin_pass(due, limit), 0);
        loop {
            let Some(runtime) = runtime.upgrade() else { return };
            let Some(threads) = pass.next_batch(&*runtime.store).await else { break };
            let erased = runtime.erase_all(threads).await;
            runtime.telemetry.metrics.erasures.inc_by(erased);
            total += erased;
        }
        if total > 0 {
            tracing::info!(threads = total, "threads past their retention were erased");
        }
        tokio::time::sleep((retention / 2).min(LONGEST_INTERVAL)).await;
    }
}

impl Runtime {
    /// Gives how many it erased. They go together, so that they share a commit.
    async fn erase_all(&self, threads: Vec<(ThreadId, Position)>) -> u64 {
        let erase = |(thread, length)| {
            self.erase_thread(Erasure { thread, expected: Some(length), by: None, time: now() })
        };
        let results = join_all(threads.into_iter().map(erase)).await;
        let mut faults = results.iter().filter_map(|result| result.as_ref().err());
        if let Some(fault) = faults.find(|fault| !matches!(fault, Fault::Contended | Fault::UnknownThread(_)))
        {
            tracing::warn!("a thread past its retention could not be erased: {fault}");
        }
        results.iter().filter(|result| result.is_ok()).count() as u64
    }
}
