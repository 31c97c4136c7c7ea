//! What a caller can ask of a thread without starting a turn.

use std::sync::Arc;

use holdpoint_core::{
    Command, Decision, Edit, Event, HoldId, Message, Record, Refusal, RunId, Thread, ThreadId, ThreadKind,
};
use serde_json::Value;

use super::Scope;
use super::sending::{Destination, retrying};
use crate::base::error::Fault;
use crate::engine::follower::{Follower, Watch};
use crate::engine::mailbox::{Plan, fixed};

impl Scope {
    /// Creates a conversation that begins with these messages as its history.
    pub async fn create_conversation(
        &self,
        messages: Vec<Message>,
        metadata: Value,
    ) -> Result<Thread, Fault> {
        let seed = Command::Seed { messages, metadata };
        retrying(|| self.fold_after(self.new_thread(ThreadKind::Conversation, None, None), seed.clone()))
            .await
    }

    pub async fn annotate(&self, thread: ThreadId, metadata: Value) -> Result<Thread, Fault> {
        self.execute(thread, Command::Annotate { metadata }).await
    }

    /// Adds to a thread's history, or takes from it.
    pub async fn edit_history(&self, thread: ThreadId, edit: Edit) -> Result<Thread, Fault> {
        self.execute(thread, Command::Edit { edit, by: self.author().clone() }).await
    }

    /// Decides a hold, or votes on it. The work that this releases is never refused.
    ///
    /// The thread that it gives has the hold, but may lack older turns.
    pub async fn decide(
        &self,
        hold: HoldId,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<Thread, Fault> {
        let decide = Command::Decide { hold, decision, reason, by: self.author().clone() };
        retrying(|| self.fold_after(Destination::recent(hold.thread()), decide.clone())).await
    }

    /// Follows the thread that has this alias until it rests. It begins no work, and creates no thread.
    pub async fn connect(&self, alias: &str) -> Result<Follower, Fault> {
        self.follow_alias(alias, fixed(Command::Wake)).await
    }

    /// Follows a run from its start. It begins no work, and its thread may lack older turns.
    pub async fn follow(&self, run: RunId) -> Result<Watch, Fault> {
        match self.follow_in(run, Destination::recent).await {
            Err(Fault::Refused(Refusal::UnknownRun(_))) => Box::pin(self.follow_with_history(run)).await,
            Ok(watch) if !watch.has_context() => Box::pin(self.follow_with_history(run)).await,
            watch => watch,
        }
    }

    /// Like [`Self::follow`], with the whole thread.
    pub async fn follow_with_history(&self, run: RunId) -> Result<Watch, Fault> {
        self.follow_in(run, Destination::from).await
    }

    async fn follow_in(&self, run: RunId, to: fn(ThreadId) -> Destination) -> Result<Watch, Fault> {
        let wake = || self.send(to(run.thread()), fixed(Command::Wake), None, &[]);
        let (_, feed) = retrying(wake).await?;
        let deletes =
            |record: &Arc<Record>| matches!(record.event, Event::RunDeleted { run: id } if id == run);
        let is_deleted = feed.published.borrow().log.records().iter().any(deletes);
        let watch = Watch::new(self.engine.clone(), feed, run, None)?;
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
        retrying(|| self.send(Destination::recent(run.thread()), plan.clone(), None, &[])).await.map(drop)
    }
}
