//! What an agent writes to its hook's stdin. The three agents name these fields alike.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::commands::coding_agent::CodingAgent;
use crate::exit::{Failure, Result};
use crate::input::{self, json};

/// What tools take and give stays raw, since it may be JSON that only JavaScript can read, such as half an emoji.
#[derive(Deserialize)]
pub(super) struct Event {
    pub(super) hook_event_name: String,
    pub(super) session_id: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) tool_name: String,
    pub(super) tool_input: Box<RawValue>,
    /// Gemini CLI has none.
    pub(super) tool_use_id: Option<String>,
    pub(super) tool_response: Option<Box<RawValue>>,
    /// In Claude Code's `PostToolUseFailure`.
    pub(super) error: Option<Box<RawValue>>,
}

impl Event {
    pub(super) async fn read(agent: CodingAgent) -> Result<Self> {
        let text =
            tokio::task::spawn_blocking(|| input::read(Path::new("-"))).await.map_err(Failure::failed)??;
        let event: Self = serde_json::from_str(&text).map_err(|error| {
            Failure::invalid(format_args!("stdin is not the event of a tool hook: {error}"))
        })?;
        let name = event.hook_event_name.as_str();
        if name != agent.before_event() && !agent.after_events().contains(&name) {
            return Err(Failure::invalid(format_args!("{name:?} is not a tool event of {}", agent.label())));
        }
        Ok(event)
    }

    pub(super) fn arguments(&self) -> Result<Value> {
        json::arguments(self.tool_input.get()).map(Value::Object)
    }
}
