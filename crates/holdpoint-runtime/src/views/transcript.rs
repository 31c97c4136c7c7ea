//! What has been said and called in a thread.

use std::sync::Arc;

use holdpoint_core as core;
use holdpoint_core::{CallId, Content, Entry, FramePath, Message, Part, Thread, ToolCall, ToolOutput};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::step::frame_names;

/// A message, or a model's reply with its calls.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct TranscriptEntry {
    role: &'static str,
    path: Vec<String>,
    text: String,
    calls: Vec<TranscriptCall>,
}

/// A call in a [`TranscriptEntry`].
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(description = "A call in a model's reply.")]
pub struct TranscriptCall {
    #[schemars(with = "String")]
    id: CallId,
    tool: String,
    arguments: Value,
    result: Option<String>,
    is_error: bool,
}

impl TranscriptEntry {
    /// `system`, `user` or `assistant`.
    pub fn role(&self) -> &str {
        self.role
    }

    /// The names that lead to the agent or node that replied. It is empty for a client's message.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its calls, in order.
    pub fn calls(&self) -> &[TranscriptCall] {
        &self.calls
    }

    pub(super) fn of(thread: &Thread, frame: &FramePath, entry: &Entry) -> Option<Self> {
        let given = |role, text, calls| Some(Self { role, path: Vec::new(), text, calls });
        match &entry.content {
            Content::Given(Message::System(prompt)) => given("system", Part::join(&prompt.parts), Vec::new()),
            Content::Given(Message::User(prompt)) => given("user", Part::join(&prompt.parts), Vec::new()),
            Content::Given(Message::Assistant { reply, exchanges }) => {
                let calls = exchanges.iter().map(|core::Exchange { call, result }| {
                    TranscriptCall::of(call, &call.arguments, Some(result.clone()))
                });
                given("assistant", reply.text.clone(), calls.collect())
            }
            Content::Replied { reply, calls, .. } => {
                let calls = thread.calls_in(calls).map(|call| {
                    let result = call.outcome().map(core::Outcome::output);
                    TranscriptCall::of(&call.made, call.arguments(), result)
                });
                let (path, text) = (frame_names(thread, frame), reply.text.clone());
                Some(Self { role: "assistant", path, text, calls: calls.collect() })
            }
            Content::Instructed(_) | Content::Participant(_) => None,
        }
    }
}

impl TranscriptCall {
    /// The tool's name, as the model gave it.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments, as an object, after any edit by a person.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// Its result as text, once it has one.
    pub fn result(&self) -> Option<&str> {
        self.result.as_deref()
    }

    /// Whether it failed, did not run, or has an unknown outcome.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    fn of(call: &ToolCall, arguments: &core::Arguments, result: Option<Arc<ToolOutput>>) -> Self {
        Self {
            id: call.id,
            tool: call.name.clone(),
            arguments: arguments.clone().into(),
            is_error: result.as_ref().is_some_and(|result| result.is_error),
            result: result.map(|result| result.to_text()),
        }
    }
}
