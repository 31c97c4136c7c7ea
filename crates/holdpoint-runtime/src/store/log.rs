//! Puts a log together from its batches and those of the threads that it shares a prefix with.

use std::sync::Arc;

use holdpoint_core::{DecodeError, Position, Record, Thread, ThreadId};

use super::interface::Store;
use super::rows::{Segment, StoredBatch};
use crate::base::error::Fault;

const NO_END: Position = i64::MAX as Position;

/// Like [`load`], but reads little more than what follows `known`, if the log still begins with that.
pub(crate) async fn reload(
    store: &dyn Store,
    id: ThreadId,
    known: Vec<Arc<Record>>,
) -> Result<Vec<Arc<Record>>, Fault> {
    if let Some(cluster) = store.cluster().filter(|_| !known.is_empty())
        && let Some(log) = join(&known, cluster.tail(id, known.len() as Position).await?)
    {
        return Ok(log);
    }
    load(store, id).await
}

/// `None` unless the batches overlap the end of `known`, and agree with it.
fn join(known: &[Arc<Record>], batches: Vec<StoredBatch>) -> Option<Vec<Arc<Record>>> {
    let mut log = known.get(..batches.first()?.position as usize)?.to_vec();
    for batch in batches {
        let records = holdpoint_core::decode(batch.format, &batch.body).ok();
        log.extend(records.filter(|_| batch.position == log.len() as Position)?);
    }
    (log.get(known.len() - 1)?.at == known.last()?.at).then_some(log)
}

/// A thread's whole log, which is empty if there is no such thread.
pub(crate) async fn load(store: &dyn Store, id: ThreadId) -> Result<Vec<Arc<Record>>, Fault> {
    let damaged = |problem: String| Fault::Damaged { thread: id, problem };
    let gap = |position| damaged(format!("the records before number {position} are missing"));
    let mut segments = Vec::new();
    let (mut thread, mut end) = (id, NO_END);
    let mut missing = None;
    // Each step ends earlier than the last, so even a damaged store cannot make this loop.
    while end > 0 {
        let Segment { base, batches } = store.batches(thread, end).await?;
        let Some(start) = batches.first().map(|batch| batch.position) else {
            if end == NO_END {
                return Ok(Vec::new());
            }
            if missing.replace(thread) == Some(thread) {
                return Err(damaged(format!("{thread} is missing")));
            }
            // It may have been erased just now, in which case another thread has its records.
            (segments, thread, end) = (Vec::new(), id, NO_END);
            continue;
        };
        let mut records = Vec::new();
        for batch in batches {
            if batch.position != start + records.len() as Position {
                return Err(gap(batch.position));
            }
            let decoded = holdpoint_core::decode(batch.format, &batch.body);
            records.extend(decoded.map_err(|error| match error {
                DecodeError::Newer(format) => Fault::Newer { thread: id, format },
                DecodeError::Damaged(_) => damaged(error.to_string()),
            })?);
        }
        if end != NO_END && start + (records.len() as Position) < end {
            return Err(gap(end));
        }
        records.truncate((end - start) as usize);
        segments.push(records);
        if start > 0 {
            thread = base.ok_or_else(|| gap(start))?;
        }
        end = start;
    }
    Ok(segments.into_iter().rev().flatten().collect())
}

/// Folds a log that was read for `thread`.
pub(crate) fn replay(thread: ThreadId, log: &[Arc<Record>]) -> Result<Thread, Fault> {
    if log.is_empty() {
        return Err(Fault::UnknownThread(thread));
    }
    Thread::replay(log).map_err(|error| Fault::Damaged { thread, problem: error.to_string() })
}
