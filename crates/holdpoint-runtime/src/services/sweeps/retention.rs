//! Erases threads that have been at rest for long enough: those that their clients did not want kept, and
//! with `server.retention` those that have finished.
//!
//! Every node sweeps. An erasure names the length that it expects the log to have, so it is refused if the
//! thread has moved on, or if another node came first.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Position, ThreadId, Timestamp};

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::Engine;
use crate::engine::stuck::Stuck;
use crate::store::{Due, Erasure};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) fn start(engine: &Arc<Engine>) {
    let config = &engine.config;
    tokio::spawn(sweep_forever(Arc::downgrade(engine), Due::Unstored, config.boot.unstored_retention));
    if let Some(retention) = config.boot.retention {
        tokio::spawn(sweep_forever(Arc::downgrade(engine), Due::Finished, retention));
    }
}

async fn sweep_forever(engine: Weak<Engine>, due: Due, retention: Duration) {
    let mut stuck = Stuck::default();
    loop {
        let limit = Timestamp(now().0.saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX)));
        let (mut pass, mut total) = (stuck.begin_pass(due, limit), 0);
        loop {
            let Some(engine) = engine.upgrade() else { return };
            let Some(threads) = pass.next_batch(&*engine.store).await else { break };
            let erased = erase_all(&engine, threads).await;
            engine.telemetry.metrics.erasures.inc_by(erased);
            total += erased;
        }
        if total > 0 {
            tracing::info!(threads = total, "threads past their retention were erased");
        }
        tokio::time::sleep((retention / 2).min(LONGEST_INTERVAL)).await;
    }
}

/// Gives how many it erased. They go together, so that they share a commit.
async fn erase_all(engine: &Engine, threads: Vec<(ThreadId, Position)>) -> u64 {
    let erase = |(thread, length)| {
        engine.erase_thread(Erasure { thread, expected: Some(length), by: None, time: now() })
    };
    let results = join_all(threads.into_iter().map(erase)).await;
    let mut faults = results.iter().filter_map(|result| result.as_ref().err());
    if let Some(fault) = faults.find(|fault| !matches!(fault, Fault::Contended | Fault::UnknownThread(_))) {
        tracing::warn!("a thread past its retention could not be erased: {fault}");
    }
    results.iter().filter(|result| result.is_ok()).count() as u64
}
