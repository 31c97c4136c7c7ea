//! Puts a log together from its batches, and from a snapshot or the threads that it shares a prefix with.

use std::sync::Arc;

use holdpoint_core::{DecodeError, Position, Record, Thread, ThreadId};

use super::interface::Store;
use super::log::{Log, replay};
use super::rows::{Segment, StoredBatch};
use super::snapshots::{self, Extent, Recent};
use crate::base::error::Fault;

const NO_END: Position = i64::MAX as Position;

/// At least `extent` of a thread, with the records that it was folded from.
pub(crate) async fn read(store: &dyn Store, id: ThreadId, extent: Extent) -> Result<(Log, Thread), Fault> {
    let mut own = None;
    if extent != Extent::Whole {
        let Recent { base, snapshot, batches } = snapshots::recent(store, id, extent).await?;
        match snapshot {
            None => own = Some(Segment { base, batches }),
            Some(state) => {
                if let Some(read) = fold_on(id, &state, batches)
                    && (extent == Extent::LastTurns || read.1.has_context())
                {
                    return Ok(read);
                }
            }
        }
    }
    let records = assemble(store, id, own).await?;
    let thread = replay(id, &records)?;
    Ok((records.into(), thread))
}

/// `None` if a record reaches back past the snapshot, or if anything is amiss. The whole log then tells.
fn fold_on(id: ThreadId, state: &str, batches: Vec<StoredBatch>) -> Option<(Log, Thread)> {
    let start = batches.first()?.position;
    let snapshot = Thread::from_snapshot(state).filter(|it| (it.id(), it.position()) == (id, start))?;
    let log = Log::after(snapshot, decode(id, batches).ok()?);
    let thread = log.fold(id, log.end()).ok()?;
    Some((log, thread))
}

/// `known` with what other nodes have added. `None` unless the store's log overlaps its end, and agrees with it.
pub(crate) async fn read_on(store: &dyn Store, id: ThreadId, mut known: Log) -> Result<Option<Log>, Fault> {
    let (end, time) = (known.end(), known.time_at(known.end()));
    let Some(cluster) = store.cluster().filter(|_| time.is_some()) else { return Ok(None) };
    let batches = cluster.tail(id, end).await?;
    let start = batches.first().map(|batch| batch.position).filter(|&start| start >= known.start());
    let Some((start, records)) = start.zip(decode(id, batches).ok()) else { return Ok(None) };
    known.truncate(start);
    known.extend(records);
    Ok((known.time_at(end) == time).then_some(known))
}

/// A thread's whole log, which is empty if there is no such thread.
pub(crate) async fn load(store: &dyn Store, id: ThreadId) -> Result<Vec<Arc<Record>>, Fault> {
    assemble(store, id, None).await
}

/// `own` has all the thread's own batches, if they have been read already.
async fn assemble(
    store: &dyn Store,
    id: ThreadId,
    mut own: Option<Segment>,
) -> Result<Vec<Arc<Record>>, Fault> {
    let mut segments = Vec::new();
    let (mut thread, mut end) = (id, NO_END);
    let mut missing = None;
    // Each step ends earlier than the last, so even a damaged store cannot make this loop.
    while end > 0 {
        let Segment { base, batches } = match own.take() {
            Some(segment) => segment,
            None => store.batches(thread, end).await?,
        };
        let Some(start) = batches.first().map(|batch| batch.position) else {
            if end == NO_END {
                return Ok(Vec::new());
            }
            if missing.replace(thread) == Some(thread) {
                return Err(Fault::Damaged { thread: id, problem: format!("{thread} is missing") });
            }
            // It may have been erased just now, in which case another thread has its records.
            (segments, thread, end) = (Vec::new(), id, NO_END);
            continue;
        };
        let mut records = decode(id, batches)?;
        if end != NO_END && start + (records.len() as Position) < end {
            return Err(gap(id, end));
        }
        records.truncate((end - start) as usize);
        segments.push(records);
        if start > 0 {
            thread = base.ok_or_else(|| gap(id, start))?;
        }
        end = start;
    }
    Ok(segments.into_iter().rev().flatten().collect())
}

/// The records of batches that follow each other.
fn decode(thread: ThreadId, batches: Vec<StoredBatch>) -> Result<Vec<Arc<Record>>, Fault> {
    let (start, mut records) = (batches.first().map_or(0, |batch| batch.position), Vec::new());
    for batch in batches {
        if batch.position != start + records.len() as Position {
            return Err(gap(thread, batch.position));
        }
        records.extend(holdpoint_core::decode(batch.format, &batch.body).map_err(|error| match error {
            DecodeError::Newer(format) => Fault::Newer { thread, format },
            DecodeError::Damaged(_) => Fault::Damaged { thread, problem: error.to_string() },
        })?);
    }
    Ok(records)
}

fn gap(thread: ThreadId, position: Position) -> Fault {
    Fault::Damaged { thread, problem: format!("the records before number {position} are missing") }
}
