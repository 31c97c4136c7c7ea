//! Watches an outside call's thread for a request that waits. It keeps no fold, since thousands may wait at once.

use std::sync::atomic::Ordering::Relaxed;

use holdpoint_core::{Position, Thread, ThreadId};

use crate::base::error::Fault;
use crate::engine::feed::Subscription;
use crate::tools::Progress;

#[derive(Debug)]
pub(super) struct CallWatch {
    id: ThreadId,
    subscription: Subscription,
    /// How many records it has seen.
    position: Position,
    /// The number of the last progress that it has seen.
    progress: u64,
}

pub(super) enum Change {
    Records,
    Progress(Progress),
}

impl CallWatch {
    pub(super) fn new(id: ThreadId, subscription: Subscription) -> Self {
        Self { id, subscription, position: 0, progress: 0 }
    }

    pub(super) fn id(&self) -> ThreadId {
        self.id
    }

    /// Asks for the progress of the running call too.
    pub(super) fn go_live(&self) {
        self.subscription.published.borrow().has_live_readers.store(true, Relaxed);
    }

    /// The thread as the watcher's own command left it.
    pub(super) fn after_command(&self) -> Result<Thread, Fault> {
        self.subscription.published.borrow().log.fold(self.id, self.subscription.own.end)
    }

    /// The thread as it is now.
    pub(super) fn latest(&mut self) -> Result<Thread, Fault> {
        let published = self.subscription.published.borrow();
        self.position = published.log.end();
        published.log.fold(self.id, self.position)
    }

    /// Returns once there is more than [`Self::latest`] last gave.
    pub(super) async fn changed(&mut self) -> Result<Change, Fault> {
        loop {
            {
                let published = self.subscription.published.borrow_and_update();
                if let Some(reported) = published.progress.last().filter(|last| last.number > self.progress) {
                    self.progress = reported.number;
                    return Ok(Change::Progress(reported.progress.clone()));
                }
                if published.log.end() > self.position {
                    return Ok(Change::Records);
                }
                if let Some(fault) = &published.last_failure
                    && published.failures > self.subscription.failures
                {
                    return Err(fault.clone());
                }
            }
            self.subscription.published.changed().await.map_err(|_| Fault::Closed)?;
        }
    }
}
