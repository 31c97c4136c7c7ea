//! A thread's records in memory: all of them, or those that follow a snapshot of its state.

use std::sync::Arc;

use holdpoint_core::{Inconsistent, Position, Record, Thread, ThreadId, Timestamp};

use crate::base::error::Fault;

#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    /// The state just before the first of `records`, unless that begins the log.
    snapshot: Option<Arc<Thread>>,
    records: Vec<Arc<Record>>,
}

impl From<Vec<Arc<Record>>> for Log {
    fn from(records: Vec<Arc<Record>>) -> Self {
        Self { snapshot: None, records }
    }
}

impl Log {
    pub(super) fn after(snapshot: Thread, records: Vec<Arc<Record>>) -> Self {
        Self { snapshot: Some(Arc::new(snapshot)), records }
    }

    /// The position of its first record, which is 0 if it is whole.
    pub(crate) fn start(&self) -> Position {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.position())
    }

    pub(crate) fn end(&self) -> Position {
        self.start() + self.records.len() as Position
    }

    pub(crate) fn records(&self) -> &[Arc<Record>] {
        &self.records
    }

    pub(crate) fn get(&self, position: Position) -> Option<&Arc<Record>> {
        self.records.get(position.checked_sub(self.start())? as usize)
    }

    pub(crate) fn since(&self, position: Position) -> &[Arc<Record>] {
        &self.records[self.index(position)..]
    }

    pub(crate) fn before(&self, position: Position) -> &[Arc<Record>] {
        &self.records[..self.index(position)]
    }

    /// The time of the last record before `position`.
    pub(crate) fn time_at(&self, position: Position) -> Option<Timestamp> {
        Some(self.get(position.checked_sub(1)?)?.at)
    }

    pub(crate) fn extend(&mut self, records: Vec<Arc<Record>>) {
        self.records.extend(records);
    }

    pub(crate) fn truncate(&mut self, position: Position) {
        self.records.truncate(self.index(position));
    }

    /// The thread as it stood at `position`.
    pub(crate) fn fold(&self, id: ThreadId, position: Position) -> Result<Thread, Fault> {
        let Some(snapshot) = &self.snapshot else { return replay(id, self.before(position)) };
        let mut thread = Thread::clone(snapshot);
        let folded = self.before(position).iter().try_for_each(|record| thread.apply(record));
        folded.map(|()| thread).map_err(|error| damaged(id, &error))
    }

    fn index(&self, position: Position) -> usize {
        (position.saturating_sub(self.start()) as usize).min(self.records.len())
    }
}

/// Folds a whole log that was read for `thread`.
pub(crate) fn replay(thread: ThreadId, log: &[Arc<Record>]) -> Result<Thread, Fault> {
    if log.is_empty() {
        return Err(Fault::UnknownThread(thread));
    }
    Thread::replay(log).map_err(|error| damaged(thread, &error))
}

fn damaged(thread: ThreadId, error: &Inconsistent) -> Fault {
    Fault::Damaged { thread, problem: error.to_string() }
}
