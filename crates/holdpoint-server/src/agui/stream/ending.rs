//! The last events of a run, which say what the thread waits for.

use holdpoint_core::{CallId, CallState, Ending, FramePath, Output, Refusal, Thread, Usage};
use holdpoint_runtime::base::error::Fault;
use serde_json::{Value, json};

use super::{Stream, WORKFLOW_FAILED, failure_code};
use crate::agui::events::Open;
use crate::agui::interrupts;

impl Stream {
    pub(super) async fn finish(&mut self) -> Result<(), Fault> {
        let thread = self.follower.thread();
        let has_error =
            failure(thread).is_some() || thread.waits_for_operator().is_some() || thread.waits_for_freeze();
        // A client may stop reading at the first error. One that followed the failure has the transcript already.
        if self.is_restoring && has_error && self.failure.is_none() {
            self.restate().await?;
        }
        if let Some((message, code)) = self.failure.take() {
            self.report(&message, &code);
        } else if let Some(failure) = failure(self.follower.thread()).filter(|_| self.is_restoring) {
            self.events.fail_as_stored(failure);
            self.start_run();
        }
        if let Some(doubt) = self.follower.thread().waits_for_operator() {
            self.report(&Refusal::Suspended(doubt.cause.clone()).to_string(), "thread_suspended");
        }
        if self.follower.thread().waits_for_freeze() {
            self.report(&Refusal::Frozen.to_string(), "frozen");
        }
        let config = self.follower.config();
        let (thread, definitions) = self.follower.definitions(None).await?;
        let mut holds: Vec<_> = thread.open_holds().filter_map(|hold| thread.hold(hold.id)).collect();
        // A card that waits for other people must not hide one that this person can answer.
        holds.sort_by_key(|(hold, _)| !hold.awaits(&self.viewer));
        holds.truncate(if self.chat.shows_all_holds { usize::MAX } else { 1 });
        let interrupts = holds.iter().map(|(hold, call)| {
            let mut interrupt =
                interrupts::show(thread, hold, call, definitions, &config.policy, &self.viewer);
            if let Some(subagent) = self.events.subagent_of(&call.frame) {
                interrupt["subagentRunId"] = subagent.into();
            }
            interrupt
        });
        let interrupts: Vec<_> = interrupts.collect();
        let suspended = |frame: &FramePath| {
            let ids: Vec<_> = holds
                .iter()
                .filter(|(_, call)| call.frame.is_within(frame))
                .map(|(hold, _)| hold.id)
                .collect();
            if ids.is_empty() {
                json!({ "type": "suspended" })
            } else {
                json!({ "type": "suspended", "interruptIds": ids })
            }
        };
        self.events.close_as(|_, _: &Open| true, suspended);

        let mut event = self.ids.clone();
        event["outcome"] = outcome(thread, interrupts, &self.announced, self.was_cancelled);
        event["metadata"]["holdpoint"] = thread_state(thread);
        if !self.usage.is_empty() {
            event["usage"] = self
                .usage
                .iter()
                .map(|((provider, model), usage)| show_usage(provider, model, usage))
                .collect();
        }
        self.restate().await?;
        self.events.emit("RUN_FINISHED", event);
        Ok(())
    }

    async fn restate(&mut self) -> Result<(), Fault> {
        self.share_state();
        let messages = self.messages().await?;
        self.events.snapshot(messages);
        Ok(())
    }
}

/// The outcome tells only of this run, but a page that was reloaded must learn how the thread stands.
fn thread_state(thread: &Thread) -> Value {
    let mut thread_state = json!({ "turn": thread.turn() });
    match (thread.root().ending(), failure(thread)) {
        (_, Some(failure)) => thread_state["failure"] = failure,
        (Some(Ending::Cancelled), _) => thread_state["stopped"] = true.into(),
        (Some(ending), _) if ending.falls_short() => thread_state["ending"] = ending.name().into(),
        _ => {}
    }
    for (key, state) in [
        ("waitingToolCallIds", CallState::WithClient),
        ("runningToolCallIds", CallState::Dispatched),
        ("frozenToolCallIds", CallState::Frozen),
    ] {
        let calls: Vec<_> = calls_that_are(state, thread).collect();
        if !calls.is_empty() {
            thread_state[key] = json!(calls);
        }
    }
    thread_state
}

/// Why the latest turn has no answer, if it has failed.
fn failure(thread: &Thread) -> Option<Value> {
    if let Some(failure) = thread.failure() {
        return Some(json!({ "code": failure_code(failure), "message": failure.message }));
    }
    let root = Some(thread.root()).filter(|root| root.ending() == Some(Ending::Failed))?;
    Some(
        json!({ "code": WORKFLOW_FAILED, "message": root.output.as_deref().map(Output::text).unwrap_or_default() }),
    )
}

fn calls_that_are(state: CallState, thread: &Thread) -> impl Iterator<Item = CallId> {
    thread.unsettled_calls().filter(move |call| call.state == state).map(|call| call.id())
}

fn outcome(thread: &Thread, interrupts: Vec<Value>, announced: &[CallId], was_cancelled: bool) -> Value {
    let pending: Vec<_> =
        calls_that_are(CallState::WithClient, thread).filter(|id| announced.contains(id)).collect();
    if !interrupts.is_empty() {
        json!({ "type": "interrupt", "interrupts": interrupts })
    } else if was_cancelled {
        json!({ "type": "cancelled" })
    } else if pending.is_empty() {
        json!({ "type": "success" })
    } else {
        json!({ "type": "success", "pendingToolCallIds": pending })
    }
}

/// Leaves out a count that the provider did not give.
fn show_usage(provider: &str, model: &str, usage: &Usage) -> Value {
    let counts = [
        ("inputTokens", Some(usage.input)),
        ("outputTokens", Some(usage.output)),
        ("totalTokens", Some(usage.total())),
        ("reasoningTokens", usage.reasoning),
        ("cachedInputTokens", usage.cached),
    ];
    let counts = counts.into_iter().filter_map(|(key, count)| Some((key, json!(count?))));
    [("provider", json!(provider)), ("model", json!(model))].into_iter().chain(counts).collect()
}
