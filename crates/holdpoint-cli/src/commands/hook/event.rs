//! What an agent writes to its hook's stdin. The three agents name these fields alike.

use std::io::{self, Read};

use holdpoint_core::decoding::Repairs;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::commands::coding_agent::CodingAgent;
use crate::exit::{Failure, Result};
use crate::input::json;

/// What tools take and give stays raw, since it may nest too deeply or have numbers that would be rounded.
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
    #[serde(skip)]
    repairs: Repairs,
}

impl Event {
    pub(super) async fn read(agent: CodingAgent) -> Result<Self> {
        let read = tokio::task::spawn_blocking(|| {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes).map(|_| bytes)
        });
        let bytes = read.await.map_err(Failure::failed)?.map_err(Failure::failed)?;
        let mut repairs = Repairs::default();
        let text = repairs.decode(&bytes);
        let event: Self = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            Failure::invalid(format_args!("stdin is not the event of a tool hook: {error}"))
        })?;
        let name = event.hook_event_name.as_str();
        if name != agent.before_event() && !agent.after_events().contains(&name) {
            return Err(Failure::invalid(format_args!("{name:?} is not a tool event of {}", agent.label())));
        }
        Ok(Self { repairs, ..event })
    }

    pub(super) fn arguments(&self) -> Result<Value> {
        json::arguments(self.tool_input.get()).map(Value::Object)
    }

    /// The agent runs its own copy of the arguments, so a person must not be shown any others.
    pub(super) fn exact_arguments(&self) -> Result<Value> {
        if self.repairs.may_affect(&self.tool_input) {
            return Err(Failure::invalid(format_args!("its arguments have {}", Repairs::PROBLEM)));
        }
        self.arguments()
    }
}
