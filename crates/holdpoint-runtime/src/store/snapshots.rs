//! Keeps a long thread's state every few turns, so that a reader need not fold its log from the start.
//!
//! The rows follow from the log. They are written apart from commits, and nothing is lost without them.

use std::sync::Arc;

use holdpoint_core::{FORMAT, Position, Record, Thread, ThreadId};

use super::error::StoreError;
use super::rows::StoredBatch;
use super::sql::Statement;
use super::tables::Tables;

/// How much of a thread a reader needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    /// All of it.
    Whole,
    /// All that its model is still shown, which is enough for a turn.
    Context,
    /// Its last few turns, which have all that is open.
    LastTurns,
}

/// The batches that are kept under a thread, from a snapshot on if it has one that will do.
pub(super) struct Recent {
    /// The thread that has the records before its own.
    pub(super) base: Option<ThreadId>,
    /// The state just before the first batch.
    pub(super) snapshot: Option<String>,
    pub(super) batches: Vec<StoredBatch>,
}

/// One statement, so that a thread without snapshots pays for no second one. With `$3` it begins at the last but one.
const RECENT: &str = "
    SELECT r.position, r.format, r.body, t.base,
        (SELECT state FROM snapshots WHERE format = $1 AND thread = $2 AND position = r.position)
    FROM threads t JOIN records r ON r.thread = t.id
    WHERE t.id = $2 AND r.position >= coalesce((
        SELECT position FROM snapshots WHERE format = $1 AND thread = $2 AND position <= (
            SELECT CASE WHEN $3 THEN position - 1 ELSE context_start END FROM snapshots WHERE thread = $2
            ORDER BY position DESC LIMIT 1
        ) ORDER BY position DESC LIMIT 1
    ), 0)
    ORDER BY r.position";

pub(super) async fn recent(
    store: &dyn Tables,
    thread: ThreadId,
    extent: Extent,
) -> Result<Recent, StoreError> {
    let statement = Statement::new(RECENT).bind(FORMAT).bind(thread).bind(extent == Extent::LastTurns);
    let mut rows: Vec<(_, _, _, Option<ThreadId>, Option<String>)> =
        store.select(statement).await?.tuples()?;
    let (base, snapshot) = rows.first_mut().map(|row| (row.3, row.4.take())).unwrap_or_default();
    let batches = rows.into_iter().map(|(position, format, body, ..)| StoredBatch { position, format, body });
    Ok(Recent { base, snapshot, batches: batches.collect() })
}

/// Keeps `state` unless the thread has changed since, and drops the snapshots that no reader would choose.
pub(crate) async fn keep(store: &dyn Tables, thread: &Thread, state: String) -> Result<(), StoreError> {
    let add = "INSERT INTO snapshots SELECT id, position, $1, $2, $3 FROM threads
        WHERE id = $4 AND position = $5 AND updated_at = $6 ON CONFLICT DO NOTHING";
    let add = Statement::new(add).bind(thread.context_start()).bind(FORMAT).bind(state);
    let add = add.bind(thread.id()).bind(thread.position()).bind(thread.updated());
    let drop = "DELETE FROM snapshots WHERE thread = $1
        AND position < (SELECT max(position) FROM snapshots WHERE thread = $1 AND position <= $2)";
    store.transact(None, vec![add, Statement::new(drop).bind(thread.id()).bind(thread.context_start())]).await
}

/// Names each snapshot that is not what the log gives.
pub(crate) async fn differences(
    store: &dyn Tables,
    thread: ThreadId,
    log: &[Arc<Record>],
) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT position, state FROM snapshots WHERE thread = $1 AND format = $2 AND position <= $3 ORDER BY 1";
    let statement = Statement::new(sql).bind(thread).bind(FORMAT).bind(log.len());
    let rows: Vec<(Position, String)> = store.select(statement).await?.tuples()?;
    let Ok(mut folded) = Thread::replay(&log[..1]) else { return Ok(Vec::new()) };
    let differs = |(position, state): &(Position, String)| {
        let mut between = log.iter().take(*position as usize).skip(folded.position() as usize);
        between.any(|record| folded.apply(record).is_err()) || folded.snapshot().as_ref() != Some(state)
    };
    let wrong = rows.into_iter().filter(differs);
    Ok(wrong.map(|(position, _)| format!("its snapshot at {position} is not what its log gives")).collect())
}
