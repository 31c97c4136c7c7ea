//! `RunAgentInput`. Unknown fields are ignored, and a null counts as absent.

use std::fmt::Display;
use std::sync::Arc;

use holdpoint_core::decoding::Repairs;
use holdpoint_core::{Part, Position, Schema, ToolSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::attachments::{self, placeholder};
use crate::error::ApiError;
use crate::extract::{Document, read, read_object, read_type};

/// Ids are stored and sent back with every run.
const MAX_ID_BYTES: usize = 512;

/// It comes back in one event, and the client cannot read one of 10 MiB.
const MAX_STATE_BYTES: usize = 4 << 20;

pub(super) struct Input {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    pub(super) messages: Vec<Message>,
    pub(super) resume: Vec<Resume>,
    /// `None` also for the empty object that a client sends when it has no state.
    pub(super) state: Option<Value>,
    pub(super) tools: Vec<Arc<ToolSpec>>,
    /// Each entry's description and value.
    pub(super) context: Vec<(String, String)>,
    /// How much of the log the client's messages show it to have seen.
    pub(super) seen: Option<Position>,
    pub(super) repairs: Repairs,
}

pub(super) struct Message {
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) parts: Vec<Part>,
    /// The types of the parts that no model can be shown.
    skipped: Vec<String>,
    /// For a tool's message, the call that it answers.
    pub(super) call: Option<String>,
    pub(super) error: Option<String>,
    /// The position of the snapshot that the client has it from.
    pub(super) seen: Option<Position>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
    Reasoning,
    Activity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resume {
    pub(super) interrupt_id: String,
    pub(super) status: ResumeStatus,
    #[serde(default)]
    pub(super) payload: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ResumeStatus {
    Resolved,
    Cancelled,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    thread_id: String,
    run_id: String,
    resume: Option<Vec<Resume>>,
    tools: Option<Vec<ToolFields>>,
    context: Option<Vec<ContextFields>>,
}

#[derive(Deserialize)]
struct ToolFields {
    name: String,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct ContextFields {
    description: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MessageFields {
    id: String,
    role: Role,
    tool_call_id: Option<String>,
    error: Option<String>,
}

impl Input {
    pub(super) fn read(body: &Document) -> Result<Self, ApiError> {
        Self::from_json(body, body.repairs)
    }

    pub(super) fn from_json(body: &Value, repairs: Repairs) -> Result<Self, ApiError> {
        let Fields { thread_id, run_id, resume, tools, context } = read(body, "")?;
        check_id(&thread_id, "threadId")?;
        check_id(&run_id, "runId")?;
        let given =
            body["messages"].as_array().ok_or_else(|| ApiError::invalid("messages", "expected a list"))?;
        let messages = given
            .iter()
            .enumerate()
            .map(|(index, message)| read_message(message, &format_args!("messages[{index}]")));
        let messages: Vec<_> = messages.collect::<Result<_, _>>()?;
        let tools = tools.into_iter().flatten().map(|ToolFields { name, description, parameters }| {
            let schema = Schema::new(parameters.map_or_else(|| json!({ "type": "object" }), Value::Object));
            Arc::new(ToolSpec { name, description, schema, annotations: None, strict: None })
        });
        if holdpoint_core::json_size(&body["state"]) > MAX_STATE_BYTES {
            return Err(ApiError::invalid("state", format_args!("the limit is {MAX_STATE_BYTES} bytes")));
        }
        Ok(Self {
            thread_id,
            run_id,
            repairs,
            seen: messages.iter().filter_map(|message| message.seen).max(),
            messages,
            resume: resume.unwrap_or_default(),
            state: Some(&body["state"]).filter(|state| !state.is_null() && **state != json!({})).cloned(),
            tools: tools.collect(),
            context: context.into_iter().flatten().map(|entry| (entry.description, entry.value)).collect(),
        })
    }

    /// The parts of its new messages that no model can be shown: each one's message and type.
    pub(super) fn skipped_parts(&self) -> impl Iterator<Item = (&str, &str)> {
        let new = self.messages.iter().filter(|message| message.seen.is_none());
        new.flat_map(|message| message.skipped.iter().map(|kind| (message.id.as_str(), kind.as_str())))
    }

    /// A plain answer to a card needs no list of tools, so it is taken even while their server is down.
    pub(super) fn may_start_turn(&self) -> bool {
        let last = self.messages.iter().rfind(|message| matches!(message.role, Role::User | Role::Assistant));
        last.is_some_and(|message| message.role == Role::User || self.resume.is_empty())
    }
}

fn check_id(id: &str, at: impl Display) -> Result<(), ApiError> {
    if (1..=MAX_ID_BYTES).contains(&id.len()) {
        return Ok(());
    }
    Err(ApiError::invalid(at, format_args!("an id has from 1 to {MAX_ID_BYTES} bytes")))
}

fn read_message(message: &Value, at: &dyn Display) -> Result<Message, ApiError> {
    let MessageFields { id, role, tool_call_id, error } = read_object(message, at)?;
    check_id(&id, format_args!("{at}.id"))?;
    if role == Role::Tool && tool_call_id.is_none() {
        return Err(ApiError::missing(format_args!("{at}.toolCallId")));
    }
    let parts = match (&message["content"], role) {
        (_, Role::Activity | Role::Reasoning) | (Value::Null, Role::Assistant) => Vec::new(),
        (Value::String(text), _) => vec![Part::Text(text.clone())],
        (Value::Array(parts), _) => {
            let parts = parts
                .iter()
                .enumerate()
                .map(|(index, part)| read_part(part, &format_args!("{at}.content[{index}]")));
            parts.collect::<Result<_, _>>()?
        }
        _ => {
            return Err(ApiError::invalid(
                format_args!("{at}.content"),
                "expected a string or a list of parts",
            ));
        }
    };
    let seen = message["metadata"]["holdpoint"]["seen"].as_u64();
    if matches!(role, Role::System | Role::Assistant) && !parts.iter().all(Part::is_text) {
        return Err(ApiError::invalid(
            format_args!("{at}.content"),
            "a message of this role takes only text",
        ));
    }
    let given = message["content"].as_array().into_iter().flatten().map(|part| &part["type"]);
    let skipped = given
        .zip(&parts)
        .filter(|(kind, part)| *kind != "text" && matches!(part, Part::Text(_) | Part::Other { .. }));
    let skipped = skipped.filter_map(|(kind, _)| kind.as_str().map(String::from)).collect();
    Ok(Message { id, role, parts, skipped, call: tool_call_id, error, seen })
}

fn read_part(part: &Value, at: &dyn Display) -> Result<Part, ApiError> {
    match read_type(part, at)? {
        Some("text") => Ok(Part::Text(read(&part["text"], format_args!("{at}.text"))?)),
        Some(kind @ ("image" | "audio" | "video" | "document")) => attachments::read(kind, part, at),
        // A client would refuse a snapshot that had it, so only its mention is kept.
        Some(_) => Ok(Part::Text(placeholder("an attachment"))),
        None => Err(ApiError::missing(format_args!("{at}.type"))),
    }
}
