//! Turns a thread's updates into events.

use holdpoint_core::{
    CallId, Ending, Event, FailureKind, FrameKind, FramePath, FrameRole, Outcome, Output, Proposal, Usage,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{Delta, Update};
use serde_json::json;

use super::{Stream, WORKFLOW_FAILED, failure_code};
use crate::agui::transcript;

impl Stream {
    pub(super) async fn show(&mut self, update: Update) -> Result<(), Fault> {
        let thread = self.follower.thread();
        let is_shown = |frame| thread.frame(frame).is_some_and(|frame| !frame.is_manager());
        match update {
            Update::Reasoning(Delta { ref frame, reply, text }) if is_shown(frame) => {
                self.events.reasoning(frame, reply, &text)
            }
            Update::Text(Delta { ref frame, reply, text }) if is_shown(frame) => {
                self.events.text(frame, reply, transcript::speaker(thread, frame), &text);
            }
            Update::Reasoning(_) | Update::Text(_) => {}
            Update::Progress(call, progress) => {
                let mut value = json!(progress);
                value["toolCallId"] = json!(call);
                self.events.emit("CUSTOM", json!({ "name": "holdpoint.progress", "value": value }));
            }
            Update::Abandoned(reply) => self.events.close_reply(reply),
            Update::Record(record) => self.show_event(&record.event).await?,
        }
        Ok(())
    }

    async fn show_event(&mut self, event: &Event) -> Result<(), Fault> {
        match event {
            Event::TurnStarted { .. } => {
                (self.was_cancelled, self.failure) = (false, None);
                // Another tab has sent a message.
                if self.is_in_step {
                    self.catch_up().await?;
                }
            }
            Event::TurnCancelled { .. } => {
                self.was_cancelled = true;
                self.events.close(|_, _| true);
            }
            Event::FrameStarted { frame, start } => {
                self.enter(frame);
                if let holdpoint_core::Task::Call(proposal) = &start.task {
                    self.announce(
                        frame,
                        &proposal.call.id.with_prefix("step_"),
                        std::slice::from_ref(proposal),
                    );
                }
            }
            Event::ModelReplied { frame, reply, calls, usage, .. } => {
                reply.id.parse().into_iter().for_each(|reply| self.events.close_reply(reply));
                self.announce(frame, &reply.id, calls);
                self.count(frame, *usage).await?;
            }
            Event::Compacted { frame, usage, .. } => self.count(frame, *usage).await?,
            Event::ModelFailed { failure, .. } => {
                if failure.kind == FailureKind::SafetyStop {
                    self.events.close(|_, _| true);
                }
                self.failure = Some((failure.message.clone(), failure_code(failure).into()));
            }
            Event::StoreRewound(_) => {
                let failure = self.follower.thread().failure();
                self.failure = failure.map(|failure| (failure.message.clone(), failure_code(failure).into()))
            }
            Event::FrameResumed { .. } => self.failure = None,
            Event::CallSettled { call, outcome } => self.show_result(*call, outcome),
            Event::FrameEnded { frame, ending, output } => {
                self.leave(frame, *ending, output.as_deref()).await?
            }
            _ => {}
        }
        Ok(())
    }

    /// Every frame is a step, and one that runs an agent or a workflow for another is a subagent too.
    pub(super) fn enter(&mut self, path: &FramePath) {
        // The run's own command can start a frame before the client has been told of those above it.
        path.parent().iter().for_each(|above| self.enter(above));
        let Some(frame) = self.follower.thread().frame(path).filter(|_| !self.events.has_entered(path))
        else {
            return;
        };
        self.events.start_step(path, frame.name(), self.follower.thread().turn());
        if let Some(start) =
            frame.start.as_ref().filter(|_| frame.kind != FrameKind::Step && !frame.is_manager())
        {
            let mut event = json!({ "name": frame.name() });
            if let FrameRole::Tool(call) = start.role {
                event["parentToolCallId"] = json!(call);
            }
            self.events.start_subagent(path, event);
        }
    }

    async fn leave(
        &mut self,
        path: &FramePath,
        ending: Ending,
        output: Option<&Output>,
    ) -> Result<(), Fault> {
        let thread = self.follower.thread();
        let (is_workflow, is_manager) = thread
            .frame(path)
            .map_or((false, false), |frame| (frame.kind == FrameKind::Workflow, frame.is_manager()));
        let text = output.map(Output::text).unwrap_or_default();
        let new_answer =
            output.filter(|output| is_workflow && ending != Ending::Failed && !self.events.holds(&output.id));
        if let Some(reply) = new_answer.and_then(|output| output.id.parse().ok()).filter(|_| !text.is_empty())
        {
            self.events.text(path, reply, transcript::speaker(thread, path), &text);
        }
        let outcome =
            |_: &FramePath| if ending == Ending::Failed { json!(text) } else { json!({ "type": "success" }) };
        self.events.close_as(|frame, _| frame.is_within(path), outcome);
        if path.is_root() && ending == Ending::Failed {
            self.failure = Some((text, WORKFLOW_FAILED.into()));
        }
        if is_manager {
            let (thread, definitions) = self.follower.definitions(None).await?;
            for (_, plan) in transcript::plans(thread, definitions) {
                let event = json!({ "messageId": plan["id"], "activityType": plan["activityType"], "content": plan["content"] });
                self.events.emit("ACTIVITY_SNAPSHOT", event);
                self.events.gave(plan["id"].as_str().unwrap_or_default().into());
            }
        }
        Ok(())
    }

    fn announce(&mut self, frame: &FramePath, message: &str, proposals: &[Proposal]) {
        let thread = self.follower.thread();
        let calls = proposals.iter().filter_map(|proposal| thread.call(proposal.call.id));
        for call in calls.filter(|call| thread.shows(call)) {
            let (id, arguments) = (call.id(), json!(call.arguments()).to_string());
            let start = json!({ "toolCallId": id, "toolCallName": transcript::tool_name(call), "parentMessageId": message });
            self.events.emit_in(frame, "TOOL_CALL_START", start);
            self.events.emit_in(frame, "TOOL_CALL_ARGS", json!({ "toolCallId": id, "delta": arguments }));
            self.events.emit_in(frame, "TOOL_CALL_END", json!({ "toolCallId": id }));
            self.events.gave(message.into());
            self.announced.push(id);
        }
    }

    fn show_result(&mut self, id: CallId, outcome: &Outcome) {
        let thread = self.follower.thread();
        let Some(call) = thread.call(id).filter(|call| thread.shows(call)) else { return };
        let is_clients_own = call.runs_in_client() && matches!(outcome, Outcome::Returned(_));
        let knows_call = thread.batch_of(id).is_some_and(|batch| self.events.holds(&batch.reply.id));
        if knows_call && !is_clients_own {
            let message = transcript::result_id(&call.made);
            let output = outcome.output();
            let mut event = json!({ "messageId": message, "toolCallId": id, "role": "tool", "content": output.to_text() });
            // The event has no `error`, and a failure must not pass for a result until the next snapshot.
            if output.is_error {
                event["metadata"]["holdpoint"]["isError"] = true.into();
            }
            self.events.emit_in(&call.frame, "TOOL_CALL_RESULT", event);
            self.events.gave(message);
        }
        self.share_state();
    }

    async fn count(&mut self, frame: &FramePath, usage: Option<Usage>) -> Result<(), Fault> {
        let (thread, definitions) = self.follower.definitions(None).await?;
        let member = thread.frame(frame).and_then(|frame| frame.member.as_ref());
        if let Some((agent, usage)) =
            member.and_then(|member| definitions.get(&member.setup_id)?.agent(&member.name)).zip(usage)
        {
            *self.usage.entry((agent.provider.clone(), agent.model.clone())).or_default() += usage;
        }
        Ok(())
    }
}
