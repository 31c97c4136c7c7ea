//! The items of a request's `input`, read one by one and believed in nothing.

use std::fmt::Display;
use std::sync::Arc;

use holdpoint_core::{Decision, Part, ToolOutput};
use serde::Deserialize;
use serde_json::Value;

use super::compaction_item::{CompactedHistory, is_allowed_url};
use super::ids::LogId;
use super::provider_state::ProviderState;
use super::{hosted, ids};
use crate::error::ApiError;
use crate::extract::{read, read_type};

#[derive(Debug)]
pub(super) enum Item<'a> {
    Message {
        role: Role,
        id: Option<&'a str>,
        parts: Vec<Part>,
        is_refusal: bool,
    },
    FunctionCall {
        call_id: &'a str,
        /// As a model knows it.
        name: String,
        arguments: CallInput<'a>,
    },
    FunctionOutput {
        call_id: &'a str,
        output: Arc<ToolOutput>,
    },
    McpCall {
        id: &'a str,
        name: &'a str,
        arguments: &'a str,
        output: Arc<ToolOutput>,
    },
    ApprovalRequest {
        id: &'a str,
    },
    Decision {
        request_id: &'a str,
        decision: Decision,
        reason: Option<String>,
    },
    ToolList {
        label: &'a str,
    },
    Reference {
        id: &'a str,
    },
    Reasoning(ProviderState),
    Compaction(CompactedHistory),
    /// An item that tells a model nothing which the log does not.
    Skipped,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CallInput<'a> {
    Json(&'a str),
    /// That of a custom tool.
    Text(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    User,
    Assistant,
    #[serde(alias = "developer")]
    System,
}

impl Item<'_> {
    /// What the item is about, if its id has the form of ours.
    pub(super) fn log_id(&self) -> Option<LogId> {
        match *self {
            Self::Message { role: Role::Assistant, id: Some(id), .. }
            | Self::FunctionCall { call_id: id, .. }
            | Self::FunctionOutput { call_id: id, .. }
            | Self::McpCall { id, .. }
            | Self::ApprovalRequest { id }
            | Self::Decision { request_id: id, .. }
            | Self::Reference { id } => LogId::parse(id),
            _ => None,
        }
    }

    /// Whether it answers something that waited for the client.
    pub(super) fn is_answer(&self) -> bool {
        matches!(self, Self::Decision { .. } | Self::FunctionOutput { .. })
    }

    /// Whether it has the form of our own output, sent back.
    pub(super) fn is_echo(&self) -> bool {
        self.log_id().is_some() && !self.is_answer()
    }

    pub(super) fn is_message(&self) -> bool {
        matches!(self, Self::Message { .. }) || matches!(self.log_id(), Some(LogId::Reply(_)))
    }
}

/// Reads a string or a list of items, which the request has under `field`.
pub(super) fn read_items<'a>(input: &'a Value, field: &str) -> Result<Vec<Item<'a>>, ApiError> {
    match input {
        Value::Null => Ok(Vec::new()),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::String(text) => {
            let parts = vec![Part::Text(text.clone())];
            Ok(vec![Item::Message { role: Role::User, id: None, parts, is_refusal: false }])
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| read_item(item, &format_args!("{field}[{index}]")))
            .collect(),
        _ => Err(ApiError::invalid(field, "expected a string or a list of items")),
    }
}

#[derive(Deserialize)]
struct MessageFields<'a> {
    role: Role,
    id: Option<&'a str>,
}

#[derive(Deserialize)]
struct CallFields<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Deserialize)]
struct DecisionFields<'a> {
    approval_request_id: &'a str,
    approve: bool,
    reason: Option<String>,
}

pub(super) fn read_item<'a>(item: &'a Value, at: &dyn Display) -> Result<Item<'a>, ApiError> {
    let text = |key| read_text(item, key, at);
    let parts = |key| read_parts(&item[key], &format_args!("{at}.{key}"));
    let is_bare_id = item.get("role").is_none() && item.get("content").is_none() && item.get("id").is_some();
    Ok(match read_type(item, at)?.unwrap_or(if is_bare_id { "item_reference" } else { "message" }) {
        "message" => {
            let MessageFields { role, id } = read(item, at)?;
            let parts = parts("content")?;
            if let Some(index) = parts.iter().position(|part| role != Role::User && !part.is_text()) {
                let feature = "images and binary files in a message that is not the user's";
                return Err(ApiError::unsupported(format_args!("{at}.content[{index}]"), feature));
            }
            let is_refusal = matches!(item["content"].as_array().map(Vec::as_slice), Some([part]) if part["type"] == "refusal");
            Item::Message { role, id, parts, is_refusal }
        }
        kind @ ("function_call" | "custom_tool_call") => {
            let (name, arguments) = if kind == "function_call" {
                read(item, at).map(|CallFields { name, arguments }| (name, CallInput::Json(arguments)))?
            } else {
                (text("name")?, CallInput::Text(text("input")?))
            };
            let namespace = read(&item["namespace"], format_args!("{at}.namespace"))?;
            let name = ids::qualify(namespace, name).replace(':', "_");
            Item::FunctionCall { call_id: text("call_id")?, name, arguments }
        }
        "function_call_output" | "custom_tool_call_output" => {
            let output = Arc::new(ToolOutput { parts: parts("output")?, ..ToolOutput::default() });
            Item::FunctionOutput { call_id: text("call_id")?, output }
        }
        "mcp_call" => {
            let CallFields { name, arguments } = read(item, at)?;
            Item::McpCall { id: text("id")?, name, arguments, output: Arc::new(mcp_output(item)) }
        }
        "mcp_approval_request" => Item::ApprovalRequest { id: text("id")? },
        "mcp_approval_response" => {
            let DecisionFields { approval_request_id, approve, reason } = read(item, at)?;
            let (decision, reason) = crate::decision::yes_or_no(approve.then_some(Decision::APPROVE), reason);
            Item::Decision { request_id: approval_request_id, decision, reason }
        }
        "mcp_list_tools" => Item::ToolList { label: text("server_label")? },
        "item_reference" if is_skipped(text("id")?) => Item::Skipped,
        "item_reference" => Item::Reference { id: text("id")? },
        "reasoning" => item["encrypted_content"]
            .as_str()
            .and_then(ProviderState::decode)
            .map_or(Item::Skipped, Item::Reasoning),
        "compaction" => {
            let problem =
                "this is not a compaction that Holdpoint made, so send the history that it stands for";
            let refusal = || ApiError::invalid(format_args!("{at}.encrypted_content"), problem);
            Item::Compaction(CompactedHistory::decode(text("encrypted_content")?).ok_or_else(refusal)?)
        }
        kind if hosted::is_item_type(kind) => Item::Skipped,
        other => {
            return Err(ApiError::unsupported(
                format_args!("{at}.type"),
                format_args!("items of type {other:?}"),
            ));
        }
    })
}

fn is_skipped(id: &str) -> bool {
    id.starts_with(ids::TOOL_LIST) || id.starts_with(ids::REASONING) || hosted::is_item_id(id)
}

fn read_text<'a>(object: &'a Value, key: &str, at: &dyn Display) -> Result<&'a str, ApiError> {
    read(&object[key], format_args!("{at}.{key}"))
}

fn mcp_output(item: &Value) -> ToolOutput {
    match (&item["error"], &item["output"]) {
        (Value::Null, Value::String(output)) => ToolOutput::text(output),
        (Value::Null, _) => ToolOutput::error("The result of this call is not known."),
        (Value::String(error), _) => ToolOutput::error(error),
        (error, _) => ToolOutput::error(error.to_string()),
    }
}

fn read_parts(content: &Value, at: &dyn Display) -> Result<Vec<Part>, ApiError> {
    match content {
        Value::String(text) => Ok(vec![Part::Text(text.clone())]),
        Value::Array(parts) => parts
            .iter()
            .enumerate()
            .map(|(index, part)| read_part(part, &format_args!("{at}[{index}]")))
            .collect(),
        _ => Err(ApiError::invalid(at, "expected a string or a list of parts")),
    }
}

fn read_part(part: &Value, at: &dyn Display) -> Result<Part, ApiError> {
    let text = |key| read_text(part, key, at).map(String::from);
    match read_type(part, at)?.unwrap_or("input_text") {
        "input_text" | "output_text" | "text" => text("text").map(Part::Text),
        "refusal" => text("refusal").map(Part::Text),
        "input_image" | "input_file" if part["file_id"].is_string() => Err(ApiError::unsupported(
            format_args!("{at}.file_id"),
            "uploaded files; send `image_url`, `file_url` or `file_data`",
        )),
        "input_image" => read_url(part, "image_url", at).map(Part::Image),
        "input_file" => read_file(part, at),
        other => {
            Err(ApiError::unsupported(format_args!("{at}.type"), format_args!("parts of type {other:?}")))
        }
    }
}

fn read_url(part: &Value, key: &str, at: &dyn Display) -> Result<String, ApiError> {
    let url = read_text(part, key, at)?;
    if is_allowed_url(url) {
        return Ok(url.into());
    }
    Err(ApiError::invalid(format_args!("{at}.{key}"), "expected an http, https or data URL"))
}

fn read_file(part: &Value, at: &dyn Display) -> Result<Part, ApiError> {
    let name: Option<&str> = read(&part["filename"], format_args!("{at}.filename"))?;
    let name = name.unwrap_or("file").to_owned();
    if !part["file_url"].is_null() {
        return Ok(Part::File { name, url: read_url(part, "file_url", at)? });
    }
    let data = read_text(part, "file_data", at)?;
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let url = if data.starts_with("data:") {
        data.into()
    } else if !data.is_empty() && data.bytes().all(is_base64) {
        // This is how "%PDF-" begins in base64.
        let media_type = if data.starts_with("JVBERi") { "application/pdf" } else { "text/plain" };
        format!("data:{media_type};base64,{data}")
    } else {
        return Err(ApiError::invalid(format_args!("{at}.file_data"), "expected a data URL, or base64"));
    };
    Ok(Part::File { name, url })
}
