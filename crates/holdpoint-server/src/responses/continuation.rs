//! What it takes to go on from a response that the store would not give: one with `store: false` or `generate: false`.

use std::sync::Arc;

use holdpoint_core::{Anchor, Batch, Content, CutOff, Ending, Message, RunId, Thread, ThreadId};
use holdpoint_runtime::engine::Scope;

use super::history;
use super::input::Item;
use super::lookup::{LoggedItems, LoggedReply};
use super::target::{self, Target};
use crate::error::ApiError;

#[derive(Default)]
pub(super) struct Continuation {
    /// Where in a log the response ended, if one was written.
    anchor: Option<(ThreadId, Anchor)>,
    /// The history that follows that place, which no log has.
    messages: Vec<Message>,
    /// The reply after those messages, if its calls wait for the client.
    open: Option<Arc<LoggedReply>>,
    /// The thread that those came from, if it was never written.
    unwritten: Option<ThreadId>,
    /// How many prompts and results the requests so far have brought.
    pub(super) cues: usize,
}

impl Continuation {
    /// For a run that has left its thread like this.
    pub(super) fn of_run(run: RunId, thread: &Thread) -> Option<Self> {
        if thread.must_be_written() {
            return Some(Self { anchor: Some((thread.id(), Anchor::Run(run))), ..Self::default() });
        }
        // Only a log keeps a turn that the provider has refused out of later requests.
        let is_refused = thread.failure().is_some()
            || thread.root().ending() == Some(Ending::CutOff(CutOff::ContentFilter));
        if is_refused || !thread.is_at_rest() {
            return None;
        }
        let open = thread.root().entries().last().and_then(|entry| {
            let Content::Replied { reply, calls, .. } = &entry.content else { return None };
            let batch = Batch { reply, calls: thread.calls_in(calls).collect() };
            batch.message().is_none().then(|| (entry.at, Arc::new(LoggedReply::of(&batch))))
        });
        let messages =
            thread.messages_for_models(open.as_ref().map_or(thread.position(), |(at, _)| at - 1))?;
        Some(Self {
            unwritten: Some(thread.id()),
            messages,
            open: open.map(|(_, open)| open),
            ..Self::default()
        })
    }

    /// For a request that was only prepared.
    pub(super) fn of_target(Target { thread, after, messages, .. }: Target) -> Self {
        Self { anchor: thread.map(|thread| (thread, after)), messages, ..Self::default() }
    }

    /// About the bytes that it takes in memory.
    pub(super) fn weight(&self) -> usize {
        self.messages.iter().map(Message::weight).sum::<usize>()
            + self.open.as_ref().map_or(0, |open| open.weight())
    }

    pub(super) async fn target(&self, scope: &Scope, items: &[Item<'_>]) -> Result<Target, ApiError> {
        let mut target = match self.anchor {
            Some((thread, after)) => target::anchored(scope, thread, after, items).await?,
            None => {
                // No hold was raised, or there would be a log.
                target::refuse_decisions(items)?;
                Target::of_history(self.new_messages(scope, items).await?)
            }
        };
        target.messages.splice(..0, self.messages.iter().cloned());
        Ok(target)
    }

    async fn new_messages(&self, scope: &Scope, items: &[Item<'_>]) -> Result<Vec<Message>, ApiError> {
        let is_kept =
            |item: &Item<'_>| item.is_echo() && item.log_id().map(|id| id.thread()) == self.unwritten;
        let new: Vec<_> = items.iter().enumerate().filter(|(_, item)| !is_kept(item)).collect();
        history::build_after(self.open.as_ref(), &new, &LoggedItems::of(scope, items).await?, "input")
    }
}
