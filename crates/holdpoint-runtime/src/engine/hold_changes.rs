//! Listens for the holds that change, on any node.

use std::sync::Arc;

use holdpoint_core::HoldId;
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

use crate::store::{HoldChange, Reach};

/// How far a listener may fall behind before it is told to start afresh.
pub(super) const BACKLOG: usize = 1024;

/// The changes to the holds within one caller's reach.
#[derive(Debug)]
pub struct HoldChanges {
    pub(super) changes: broadcast::Receiver<Option<HoldChange>>,
    pub(super) reach: Arc<Reach>,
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
