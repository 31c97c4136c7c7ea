//! Erases threads that have been at rest for long enough: those that their clients did not want kept, and
//! with `server.retention` those that have finished. Their entries in the audit trail lose their content, and
//! so do those of threads that were deleted before.
//!
//! Every node sweeps. An erasure names the length that it expects the log to have, so it is refused if the
//! thread has moved on, or if another node came first.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Position, Status, ThreadId, Timestamp};
use serde_json::json;

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::Engine;
use crate::engine::stuck::Stuck;
use crate::services::audit;
use crate::store::audit_chain::{RETENTION, UNSTORED_RETENTION};
use crate::store::{AuditRow, Due, Erasure, audit_trail};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) fn start(engine: &Arc<Engine>) {
    tokio::spawn(sweep_forever(Arc::downgrade(engine), Due::Unstored, engine.boot.unstored_retention));
    if let Some(retention) = engine.boot.retention {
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
            let erased = erase_all(&engine, threads, due, limit).await;
            engine.telemetry.metrics.erasures.inc_by(erased);
            total += erased;
        }
        let Some(engine) = engine.upgrade() else { return };
        if let Err(fault) = audit::erase_due(&*engine.store, limit, matches!(due, Due::Unstored)).await {
            tracing::warn!("audit entries past their retention could not be erased: {fault}");
        }
        drop(engine);
        if total > 0 {
            tracing::info!(threads = total, "threads past their retention were erased");
        }
        tokio::time::sleep((retention / 2).min(LONGEST_INTERVAL)).await;
    }
}

/// Gives how many it erased. They go together, so that they share a commit.
async fn erase_all(engine: &Engine, threads: Vec<(ThreadId, Position)>, due: Due, limit: Timestamp) -> u64 {
    let erase = |(thread, length)| erase_if_due(engine, thread, length, due, limit);
    let results = join_all(threads.into_iter().map(erase)).await;
    let mut faults = results.iter().filter_map(|result| result.as_ref().err());
    if let Some(fault) = faults.find(|fault| !matches!(fault, Fault::Contended | Fault::UnknownThread(_))) {
        tracing::warn!("a thread past its retention could not be erased: {fault}");
    }
    results.iter().filter(|result| result.is_ok()).count() as u64
}

/// The index only says where to look, since whoever can write to the store can change it unseen.
async fn erase_if_due(
    engine: &Engine,
    id: ThreadId,
    length: Position,
    due: Due,
    limit: Timestamp,
) -> Result<(), Fault> {
    let (store, only_unstored) = (&*engine.store, matches!(due, Due::Unstored));
    let tenant = store.thread_row(id).await?.ok_or(Fault::UnknownThread(id))?.tenant;
    let latest = audit_trail::latest(store, &tenant, id).await?;
    let is_due = match engine.read_if_whole(id).await? {
        Some((log, thread)) => {
            let is_finished = matches!(thread.status(), Status::Idle | Status::Failed);
            log.last().is_some_and(|last| last.at < limit)
                && if only_unstored { thread.is_unstored() } else { is_finished }
        }
        None => {
            !only_unstored
                || audit_trail::content_age(store, &tenant, id).await?.is_none_or(|age| age.is_unstored)
        }
    };
    if !is_due || latest.is_some_and(|(time, _)| time >= limit) {
        // It has just moved on, or else its row is wrong, which `store verify` reports.
        return Err(Fault::Contended);
    }
    let mut erasure = Erasure::new(id, Some(length), now());
    // Without this, its entries would look like those of a thread that was removed by hand.
    if latest.is_some() {
        let detail =
            Some(json!({ "cause": if only_unstored { UNSTORED_RETENTION } else { RETENTION } }).to_string());
        erasure
            .entries
            .push((tenant, AuditRow { detail, ..AuditRow::new(id, length, erasure.time, "delete", None) }));
    }
    engine.erase_thread(erasure).await
}
