//! What can be done to a run, or its turn, once it exists.

use std::sync::Arc;

use holdpoint_core::{Command, Event, Record, Refusal, RunId, Thread, ThreadId};

use super::commands::{Destination, fixed, retrying};
use super::{Plan, Scope, Watch};
use crate::Fault;

impl Scope {
    /// Follows a run from its start. It begins no work.
    pub async fn follow(&self, run: RunId) -> Result<Watch, Fault> {
        let wake = || self.deliver(Destination::Stored(run.thread()), fixed(Command::Wake), Vec::new());
        let (_, feed) = retrying(wake).await?;
        let deletes =
            |record: &Arc<Record>| matches!(record.event, Event::RunDeleted { run: id } if id == run);
        let is_deleted = feed.published.borrow().records.iter().any(deletes);
        let watch = Watch::new(self.runtime.clone(), feed, run, None)?;
        if is_deleted || watch.run.unstored { Err(Refusal::UnknownRun(run).into()) } else { Ok(watch) }
    }

    /// Cancels the turn that has this number, or else whichever is under way.
    pub async fn cancel(&self, thread: ThreadId, turn: Option<u32>) -> Result<Thread, Fault> {
        self.execute(thread, Command::Cancel { turn, by: self.author().clone() }).await
    }

    /// Cancels the turn that a run watches, unless the run has ended: the turn may then be a later one.
    pub async fn cancel_run(&self, run: RunId) -> Result<(), Fault> {
        let by = self.author().clone();
        let plan: Plan = Arc::new(move |thread| match thread.run(run) {
            Some(run) if run.is_kept() && run.end.is_none() => Command::Cancel { turn: None, by: by.clone() },
            _ => Command::Wake,
        });
        retrying(|| self.deliver(Destination::Stored(run.thread()), plan.clone(), Vec::new())).await.map(drop)
    }

    /// Deletes a run that has ended. A thread that clients know only by its runs is erased with the last.
    pub async fn delete_run(&self, run: RunId) -> Result<(), Fault> {
        let thread = self.execute(run.thread(), Command::DeleteRun(run)).await?;
        if !thread.is_unstored() {
            return Ok(());
        }
        let (runtime, erasure) = (self.clone(), self.erasure(thread.id(), Some(thread.position())));
        self.chore(thread.id(), async move {
            match runtime.erase_thread(erasure).await {
                // A decision has moved it on meanwhile, so it is left to the sweep of unstored threads.
                Err(Fault::Contended | Fault::UnknownThread(_)) => Ok(()),
                erased => erased,
            }
        })
        .await
    }
}
