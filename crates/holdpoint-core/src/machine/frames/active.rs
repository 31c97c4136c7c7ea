//! The frame whose next step is being worked out, and the events that it can give.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::base::{CallId, Entropy, ReplyId};
use crate::definition::{Setup, Tool};
use crate::model::{Arguments, ToolCall};
use crate::record::{
    Briefing, Ending, Event, FrameKind, FramePath, FrameRole, FrameStart, Output, Proposal, Task, ToolName,
};
use crate::state::{Frame, MAX_NESTING, Thread};

/// A frame, with all that it needs to say what it does next.
pub(super) struct ActiveFrame<'a> {
    pub(super) thread: &'a Thread,
    pub(super) path: &'a FramePath,
    pub(super) frame: &'a Frame,
    pub(super) member: &'a str,
    pub(super) setup: &'a Setup,
    pub(super) entropy: &'a mut dyn Entropy,
}

impl<'a> ActiveFrame<'a> {
    /// The frames that this turn has started, in order.
    pub(super) fn children(&self) -> Vec<&'a Frame> {
        self.thread.children(self.path).map(|(_, child)| child).collect()
    }

    /// Starts a child.
    pub(super) fn start(
        &mut self,
        name: &str,
        role: FrameRole,
        task: Task,
        briefing: Option<Briefing>,
    ) -> Event {
        if self.path.depth() == MAX_NESTING {
            let problem = format!("agents and workflows are nested over {MAX_NESTING} deep");
            return self.end(Ending::Failed, problem);
        }
        let start = Arc::new(FrameStart { name: name.into(), role, task, briefing });
        Event::FrameStarted { frame: self.path.child(self.frame.children.end), start }
    }

    /// A task for a member that sees the conversation so far.
    pub(super) fn in_conversation(&self, member: &str, prompt: Option<String>) -> Task {
        member_task(self.setup, member, true, prompt)
    }

    /// A task that calls the first of the workflow's tools that `is_it`.
    pub(super) fn call(&mut self, name: &str, is_it: impl Fn(&Tool) -> bool, arguments: Arguments) -> Task {
        let toolbox = self.setup.toolbox(self.member);
        let tool = toolbox.and_then(|toolbox| toolbox.tools().iter().find(|tool| is_it(tool)));
        let call = ToolCall {
            id: CallId::mint(self.thread.id(), self.entropy),
            provider_id: String::new(),
            name: tool.map_or(name, |tool| &tool.alias).into(),
            arguments,
            is_custom: false,
            native: None,
        };
        Task::Call(Proposal { call: Arc::new(call), tool: tool.map(ToolName::of), malformed: None })
    }

    /// Ends the frame with something new to say.
    pub(super) fn end(&mut self, ending: Ending, value: impl Into<Value>) -> Event {
        let id = ReplyId::mint(self.thread.id(), self.entropy).to_string();
        self.end_with(ending, Some(Arc::new(Output { id, value: value.into() })))
    }

    /// Ends the frame as this child ended.
    pub(super) fn end_as(&mut self, child: &Frame) -> Event {
        match child.ending() {
            // What these say was never shown, so it is new to a client.
            Some(ending) if child.is_manager() || child.kind == FrameKind::Step => {
                self.end(ending, value_of(child).clone())
            }
            ending => self.end_with(ending.unwrap_or(Ending::Failed), child.output.clone()),
        }
    }

    pub(super) fn end_with(&self, ending: Ending, output: Option<Arc<Output>>) -> Event {
        Event::FrameEnded { frame: self.path.clone(), ending, output }
    }

    /// One line for each of these members, with its description.
    pub(super) fn roster(&self, names: &[String]) -> String {
        let members = &self.setup.manifest().members;
        let line = |name: &String| match members.get(name).and_then(|member| member.description.as_ref()) {
            Some(description) => format!("- {name}: {description}"),
            None => format!("- {name}"),
        };
        names.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

pub(in crate::machine) fn member_task(
    setup: &Setup,
    member: &str,
    inherits: bool,
    prompt: Option<String>,
) -> Task {
    Task::Member { member: member.into(), kind: FrameKind::of(setup, member), inherits, prompt }
}

pub(super) fn value_of(frame: &Frame) -> &Value {
    frame.output.as_ref().map_or(&Value::Null, |output| &output.value)
}

/// What a child passes on: its output, or what went wrong.
pub(super) fn message_of(child: &Frame) -> Value {
    match child.ending() {
        Some(Ending::Answered) => value_of(child).clone(),
        ending => json!({ "node": child.name(), "outcome": ending.map(Ending::name), "error": child.text() }),
    }
}
