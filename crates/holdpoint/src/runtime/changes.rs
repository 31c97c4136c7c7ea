//! Commits, and tells the listeners on every node which holds have changed.

use std::sync::Arc;
use std::time::Instant;

use holdpoint_core::{HoldId, Thread};
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Runtime, Scope};
use crate::store::{Commit, Epoch, Hint, HoldChange, Reach, StoreError};

/// How far a listener may fall behind before it is told to start afresh.
pub(super) const BACKLOG: usize = 1024;

/// The changes to the holds within one caller's reach.
#[derive(Debug)]
pub struct HoldChanges {
    changes: broadcast::Receiver<Option<HoldChange>>,
    reach: Arc<Reach>,
}

impl HoldChanges {
    /// Waits for the next hold that changes. `None` means that some were missed, so any may have.
    pub async fn next(&mut self) -> Option<HoldId> {
        loop {
            match self.changes.recv().await {
                Ok(Some(change)) if self.reach.covers(&change.tenant, &change.owner) => {
                    return Some(change.hold);
                }
                Ok(Some(_)) => {}
                Ok(None) | Err(RecvError::Lagged(_)) => return None,
                Err(RecvError::Closed) => std::future::pending().await,
            }
        }
    }
}

impl Scope {
    /// Listens from now on.
    pub fn hold_changes(&self) -> HoldChanges {
        HoldChanges { changes: self.hold_changes.subscribe(), reach: self.reach.clone() }
    }
}

impl Runtime {
    /// Appends a commit of `thread`, with the notices that webhooks are owed for it.
    pub(super) async fn append(
        &self,
        thread: &Thread,
        mut commit: Commit,
    ) -> Result<Option<Epoch>, StoreError> {
        commit.notices = self.notifier.notices(thread, &commit);
        let changed: Vec<_> = commit.holds.iter().map(|hold| hold.id).collect();
        let has_notices = !commit.notices.is_empty();
        let started = Instant::now();
        let result = self.store.append(commit).await;
        self.telemetry.metrics.note_commit(started.elapsed(), &result);
        let epoch = result.inspect_err(|error| {
            // It may have been stored all the same.
            if matches!(error, StoreError::Failed(_)) && !changed.is_empty() {
                self.announce_doubt();
            }
        })?;
        self.announce(&thread.header().tenant, &thread.header().owner, changed);
        if has_notices {
            self.notifier.nudge();
        }
        Ok(epoch)
    }

    pub(super) fn announce_doubt(&self) {
        if let Some(cluster) = self.store.cluster() {
            cluster.hint(Hint::Missed);
            let _ = self.hold_changes.send(None);
        }
    }

    pub(super) fn announce(&self, tenant: &str, owner: &str, holds: Vec<HoldId>) {
        for hold in holds {
            let change = HoldChange { hold, tenant: tenant.into(), owner: owner.into() };
            if let Some(cluster) = self.store.cluster() {
                cluster.hint(Hint::Hold(change.clone()));
            }
            let _ = self.hold_changes.send(Some(change));
        }
    }
}
