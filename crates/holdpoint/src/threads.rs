//! Threads as wholes: listing, ending, carrying between stores, and forking.

use holdpoint_runtime::base::error::Error;
use holdpoint_runtime::store::ThreadQuery;
use holdpoint_runtime::views::{Checkpoint, HoldId, Snapshot, ThreadId, ThreadStatus, ThreadSummary};

use crate::holdpoint::Holdpoint;

const DEFAULT_LIMIT: u32 = 100;

/// Which threads to [list](Holdpoint::threads).
#[derive(Clone, Debug)]
#[must_use]
pub struct ThreadFilter(ThreadQuery);

impl ThreadFilter {
    /// Every thread.
    pub fn all() -> Self {
        Self(ThreadQuery { status: None, after: None, limit: DEFAULT_LIMIT })
    }

    /// Only those with this status.
    pub fn status(self, status: ThreadStatus) -> Self {
        let status = holdpoint_core::Status::ALL.into_iter().find(|each| ThreadStatus::from(*each) == status);
        Self(ThreadQuery { status, ..self.0 })
    }

    /// Only those older than this one, which is the last of the page before.
    pub fn after(self, thread: ThreadId) -> Self {
        Self(ThreadQuery { after: Some(thread.into()), ..self.0 })
    }

    /// At most this many. The default is 100.
    pub fn limit(self, limit: u32) -> Self {
        Self(ThreadQuery { limit, ..self.0 })
    }
}

impl Holdpoint {
    /// One page of threads, newest first.
    pub async fn threads(&self, filter: ThreadFilter) -> Result<Vec<ThreadSummary>, Error> {
        Ok(self.scope.summarise(&self.scope.threads(filter.0).await?).await?)
    }

    /// A thread as it stands now.
    pub async fn thread(&self, thread: ThreadId) -> Result<Snapshot, Error> {
        Ok(self.scope.snapshot(&self.scope.read(thread.into()).await?).await?)
    }

    /// Ends a thread's turn and closes its holds. The thread can take another message.
    ///
    /// A call that was already sent is not undone, and its result is still recorded.
    pub async fn cancel(&self, thread: ThreadId) -> Result<Snapshot, Error> {
        Ok(self.scope.snapshot(&self.scope.cancel(thread.into(), None).await?).await?)
    }

    /// Like [`Self::cancel`], but only for this [turn](crate::ThreadSummary::turn), such as the one that a
    /// person was shown. If that has ended by itself, or a later one has begun, the error is a
    /// [conflict](crate::ErrorKind::Conflict) and nothing changes.
    pub async fn cancel_turn(&self, thread: ThreadId, turn: u32) -> Result<Snapshot, Error> {
        Ok(self.scope.snapshot(&self.scope.cancel(thread.into(), Some(turn)).await?).await?)
    }

    /// Withdraws the approval that was [remembered](crate::Decision::approve_and_remember) on this hold.
    pub async fn revoke(&self, hold: HoldId) -> Result<Snapshot, Error> {
        Ok(self.scope.snapshot(&self.scope.revoke(hold.into()).await?).await?)
    }

    /// Stops a thread's work and deletes it, with its holds. Its forks keep the history that they share, and the
    /// audit trail keeps its calls.
    ///
    /// A call that was already sent is not undone, and nothing records its result.
    pub async fn delete(&self, thread: ThreadId) -> Result<(), Error> {
        Ok(self.scope.delete(thread.into()).await?)
    }

    /// [Deletes](Self::delete) a thread, unless that has been done, and erases the arguments and answers that the
    /// audit trail has of it. The trail keeps who decided what, and records the erasure.
    pub async fn erase(&self, thread: ThreadId) -> Result<(), Error> {
        Ok(holdpoint_runtime::services::audit::erase(&self.scope, thread.into()).await?)
    }

    /// A copy of a thread as one JSON document: its history, holds and definitions, and no secrets.
    ///
    /// The thread stays live here, so a hold could be approved both here and wherever the copy is
    /// [imported](Self::import). To carry on elsewhere, use [`move_thread`](Self::move_thread).
    pub async fn export(&self, thread: ThreadId) -> Result<String, Error> {
        Ok(self.scope.export(thread.into()).await?)
    }

    /// Freezes a thread here and gives its export, the same one each time.
    ///
    /// From then on, every command on it is a [`Conflict`](crate::ErrorKind::Conflict) that quotes `to`.
    /// So is the move itself while a call is on its way to its tool.
    ///
    /// ```no_run
    /// # use holdpoint::{Error, Holdpoint, ThreadId};
    /// # async fn example(here: Holdpoint, there: Holdpoint, thread: ThreadId) -> Result<(), Error> {
    /// let export = here.move_thread(thread, Some("the Frankfurt store")).await?;
    /// for hold in there.import(export).await?.holds() {
    ///     println!("{} waits there now", hold.id());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn move_thread(&self, thread: ThreadId, to: Option<&str>) -> Result<String, Error> {
        Ok(self.scope.move_away(thread.into(), to.map(String::from)).await?)
    }

    /// Takes in an export, with all its ids, and gives the thread as it then stands.
    ///
    /// No call runs until someone here decides a hold or sends a message. Providers, tools and rules
    /// are this Holdpoint's own. An export that the store has already changes nothing, and one that
    /// differs from the store's history of the thread is a [`Conflict`](crate::ErrorKind::Conflict).
    pub async fn import(&self, export: impl AsRef<[u8]>) -> Result<Snapshot, Error> {
        let (thread, _) = self.scope.import(export.as_ref()).await?;
        Ok(self.scope.snapshot(&thread).await?)
    }

    /// A thread's checkpoints, oldest first.
    pub async fn checkpoints(&self, thread: ThreadId) -> Result<Vec<Checkpoint>, Error> {
        Ok(self.scope.view_checkpoints(thread.into()).await?)
    }

    /// A thread as it stood at the checkpoint that has this [`position`](Checkpoint::position).
    pub async fn thread_at(&self, thread: ThreadId, checkpoint: u64) -> Result<Snapshot, Error> {
        Ok(self.scope.snapshot(&self.scope.read_at(thread.into(), checkpoint).await?).await?)
    }

    /// Starts a new thread from a checkpoint's [`position`](Checkpoint::position), or else from the end.
    ///
    /// It keeps the results so far, and carries on at once with any turn that was in progress. Open
    /// questions and plan reviews get new ids. Where a call has no result, this is a
    /// [`Conflict`](crate::ErrorKind::Conflict) that names the nearest checkpoint that works.
    pub async fn fork(&self, thread: ThreadId, checkpoint: Option<u64>) -> Result<Snapshot, Error> {
        let fork = self.scope.fork(thread.into(), checkpoint).await?;
        Ok(self.scope.snapshot(&fork).await?)
    }
}
