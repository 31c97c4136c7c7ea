//! The items of a response's `output`, and of the lists of a history.

use holdpoint_core::{
    AGENTS_LABEL, Arguments, Batch, Call, CutOff, Hold, Outcome, Part, Reply, ReplyId, Subject, ToolCall,
    ToolSpec,
};
use holdpoint_runtime::views::Preview;
use serde::Serialize;
use serde_json::{Value, json};

use super::compaction_item::CompactedHistory;
use super::ogx::Dialect;
use super::provider_state::ProviderState;
use super::{custom, ids};
use crate::decision;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item {
    Message {
        id: String,
        role: &'static str,
        status: Status,
        content: Vec<OutputText>,
    },
    #[serde(rename = "message")]
    Refusal {
        id: String,
        role: &'static str,
        status: Status,
        content: Vec<Refusal>,
    },
    /// A model's reasoning is shown as a summary, the one form whose events all clients spell alike.
    Reasoning {
        id: String,
        status: Status,
        summary: Vec<SummaryText>,
        #[serde(skip_serializing_if = "Option::is_none")]
        encrypted_content: Option<String>,
    },
    FunctionCall {
        id: String,
        call_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        name: String,
        arguments: String,
        status: Status,
    },
    CustomToolCall {
        id: String,
        call_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        name: String,
        input: String,
        status: Status,
    },
    McpListTools {
        id: String,
        server_label: String,
        tools: Vec<ListedTool>,
    },
    McpApprovalRequest {
        id: String,
        server_label: String,
        name: String,
        arguments: String,
        /// Our own addition.
        #[serde(skip_serializing_if = "Option::is_none")]
        preview: Option<Box<Preview>>,
    },
    McpCall(McpCall),
    Compaction {
        id: String,
        encrypted_content: String,
    },
    // The rest come from a client, and appear only in lists.
    #[serde(rename = "message")]
    Prompt {
        id: String,
        role: &'static str,
        status: Status,
        content: Vec<Value>,
    },
    FunctionCallOutput {
        id: String,
        call_id: String,
        output: Value,
        status: Status,
    },
    CustomToolCallOutput {
        id: String,
        call_id: String,
        output: Value,
        status: Status,
    },
    McpApprovalResponse {
        id: String,
        approval_request_id: String,
        approve: bool,
        reason: Option<String>,
    },
    /// A call that the provider ran, as the provider reported it.
    #[serde(untagged)]
    HostedCall(Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
    Cancelled,
}

impl Status {
    pub(super) fn of_reply(cut_off: Option<CutOff>) -> Self {
        if cut_off.is_some() { Self::Incomplete } else { Self::Completed }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "output_text")]
pub(super) struct OutputText {
    pub(super) text: String,
    pub(super) annotations: Vec<Value>,
    logprobs: [(); 0],
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "refusal")]
pub(super) struct Refusal {
    refusal: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename = "summary_text")]
pub(super) struct SummaryText {
    pub(super) text: String,
}

/// Leaves out what is absent, because the AI SDK rejects a null here.
#[derive(Clone, Debug, Serialize)]
pub(super) struct ListedTool {
    name: String,
    input_schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct McpCall {
    id: String,
    server_label: String,
    name: String,
    pub(super) arguments: String,
    output: Option<String>,
    error: Option<Value>,
    approval_request_id: Option<String>,
    pub(super) status: Status,
    #[serde(skip)]
    dialect: Dialect,
}

impl Item {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Message { id, .. }
            | Self::Refusal { id, .. }
            | Self::Reasoning { id, .. }
            | Self::Prompt { id, .. }
            | Self::FunctionCallOutput { id, .. }
            | Self::McpApprovalResponse { id, .. }
            | Self::FunctionCall { id, .. }
            | Self::CustomToolCall { id, .. }
            | Self::CustomToolCallOutput { id, .. }
            | Self::Compaction { id, .. }
            | Self::McpListTools { id, .. }
            | Self::McpApprovalRequest { id, .. }
            | Self::McpCall(McpCall { id, .. }) => id,
            Self::HostedCall(item) => item["id"].as_str().unwrap_or_default(),
        }
    }

    pub(super) fn message(id: String, text: &str, status: Status) -> Self {
        let content = vec![OutputText { text: text.into(), ..OutputText::default() }];
        Self::Message { id, role: "assistant", status, content }
    }

    /// The message of a reply that is whole.
    pub(super) fn reply(id: String, reply: &Reply, status: Status) -> Self {
        if !reply.is_refusal {
            return Self::message(id, &reply.text, status);
        }
        Self::Refusal {
            id,
            role: "assistant",
            status,
            content: vec![Refusal { refusal: reply.text.clone() }],
        }
    }

    /// `stem` is its id, less the prefix.
    pub(super) fn compaction(stem: &str, history: &CompactedHistory) -> Self {
        Self::Compaction { id: [ids::COMPACTION, stem].concat(), encrypted_content: history.encode() }
    }

    pub(super) fn reasoning(reply: ReplyId, text: &str, status: Status) -> Self {
        let summary = vec![SummaryText { text: text.into() }];
        Self::Reasoning { id: reply.with_prefix(ids::REASONING), status, summary, encrypted_content: None }
    }

    /// An item of its own, since the readable reasoning has been closed before the state is known.
    pub(super) fn provider_state(batch: &Batch<'_>) -> Option<Self> {
        let id = format!("{}_state", batch.reply.id.parse::<ReplyId>().ok()?.with_prefix(ids::REASONING));
        let encrypted_content = Some(ProviderState::of(batch)?.encode());
        Some(Self::Reasoning { id, status: Status::Completed, summary: Vec::new(), encrypted_content })
    }

    pub(super) fn prompt(id: String, role: &'static str, parts: &[Part]) -> Self {
        Self::Prompt { id, role, status: Status::Completed, content: parts.iter().map(show_part).collect() }
    }

    pub(super) fn function_output(id: String, call_id: String, parts: &[Part]) -> Self {
        Self::FunctionCallOutput { id, call_id, output: show_output(parts), status: Status::Completed }
    }

    /// The result of a call that a client ran. `stem` is its id, less the prefix.
    pub(super) fn client_output(stem: &str, call_id: String, made: &ToolCall, parts: &[Part]) -> Self {
        if !made.is_custom {
            return Self::function_output([ids::FUNCTION_OUTPUT, stem].concat(), call_id, parts);
        }
        let id = [ids::CUSTOM_OUTPUT, stem].concat();
        Self::CustomToolCallOutput { id, call_id, output: show_output(parts), status: Status::Completed }
    }

    /// A call for the client to run.
    pub(super) fn function_call(call: &Call) -> Self {
        let (stem, call_id) = (call.id().with_prefix(""), call.id().to_string());
        Self::client_call(&stem, call_id, &call.made, call.tool_name(), call.arguments())
    }

    /// `stem` is its id, less the prefix.
    pub(super) fn client_call(
        stem: &str,
        call_id: String,
        made: &ToolCall,
        name: &str,
        arguments: &Arguments,
    ) -> Self {
        let qualified = name.split_once(ids::NAMESPACE_SEPARATOR);
        let namespace = qualified.map(|(namespace, _)| namespace.into());
        let (name, status) = (qualified.map_or(name, |(_, name)| name).into(), Status::Completed);
        if made.is_custom {
            let (id, input) = ([ids::CUSTOM_CALL, stem].concat(), custom::input_of(arguments).into());
            Self::CustomToolCall { id, call_id, namespace, name, input, status }
        } else {
            let (id, arguments) = ([ids::FUNCTION_CALL, stem].concat(), to_text(arguments));
            Self::FunctionCall { id, call_id, namespace, name, arguments, status }
        }
    }

    /// A plan review or a question, which the client answers with a decision as the function's output.
    pub(super) fn request_info(hold: &Hold, call: &Call) -> Self {
        let question =
            if let Subject::Question { question, .. } = &hold.subject { Some(question) } else { None };
        let arguments = json!({
            "kind": hold.subject.kind(),
            "question": question,
            "payload": match &hold.subject {
                Subject::Question { payload, .. } => payload.clone(),
                _ => hold.arguments(call).clone().into(),
            },
            "answer_schema": decision::schema(&hold.subject),
        });
        Self::FunctionCall {
            id: hold.id.with_prefix(ids::REQUEST_INFO),
            call_id: hold.id.to_string(),
            namespace: None,
            name: "request_info".into(),
            arguments: arguments.to_string(),
            status: Status::Completed,
        }
    }

    pub(super) fn approval_request(hold: &Hold, call: &Call) -> Self {
        Self::McpApprovalRequest {
            id: hold.id.with_prefix(ids::APPROVAL_REQUEST),
            server_label: call.server().unwrap_or_default().into(),
            name: call.tool_name().into(),
            arguments: to_text(hold.arguments(call)),
            preview: Preview::of(hold).map(Box::new),
        }
    }
}

impl ListedTool {
    pub(super) fn new(spec: &ToolSpec) -> Self {
        Self {
            name: spec.name.clone(),
            input_schema: spec.schema.json().clone(),
            description: spec.description.clone(),
            annotations: spec.annotations.clone(),
        }
    }
}

impl McpCall {
    /// Whether a call with this outcome has an item. A person's denial has none, nor has an ignored call.
    pub(super) fn shows(call: &Call, outcome: &Outcome) -> bool {
        // A client that keeps the history needs an item for a delegation too, or the model would lose it.
        (call.is_outbound() || call.approval.is_some() || call.server() == Some(AGENTS_LABEL))
            && !matches!(outcome, Outcome::Denied { .. } | Outcome::OverLimit)
    }

    pub(super) fn new(call: &Call, dialect: Dialect) -> Self {
        Self {
            id: call.id().with_prefix(ids::MCP_CALL),
            server_label: call.server().unwrap_or_default().into(),
            name: call.tool_name().into(),
            arguments: to_text(call.arguments()),
            output: None,
            error: None,
            approval_request_id: call.approval.map(|hold| hold.with_prefix(ids::APPROVAL_REQUEST)),
            status: Status::InProgress,
            dialect,
        }
    }

    pub(super) fn settle(&mut self, outcome: &Outcome) {
        let output = outcome.output();
        match outcome {
            Outcome::Rejected { code, message } if self.dialect == Dialect::OpenAi => {
                self.error = Some(json!({ "type": "mcp_protocol_error", "code": code, "message": message }));
                self.status = Status::Failed;
            }
            Outcome::Unknown { .. } => self.fail(Status::Incomplete, &output.to_text()),
            _ if output.is_error => self.fail(Status::Failed, &output.to_text()),
            _ => (self.output, self.status) = (Some(output.to_text()), Status::Completed),
        }
    }

    pub(super) fn fail(&mut self, status: Status, text: &str) {
        self.error = Some(match self.dialect {
            Dialect::OpenAi => {
                json!({ "type": "mcp_tool_execution_error", "content": [{ "type": "text", "text": text }] })
            }
            Dialect::Ogx => text.into(),
        });
        self.status = status;
    }
}

fn show_output(parts: &[Part]) -> Value {
    match parts {
        [Part::Text(text)] => text.as_str().into(),
        _ => parts.iter().map(show_part).collect(),
    }
}

fn show_part(part: &Part) -> Value {
    match part {
        Part::Image(url) => json!({ "type": "input_image", "image_url": url, "detail": "auto" }),
        Part::File { name, url } => {
            let key = if url.starts_with("data:") { "file_data" } else { "file_url" };
            json!({ "type": "input_file", "filename": name, key: url })
        }
        _ => json!({ "type": "input_text", "text": part.as_text() }),
    }
}

fn to_text(arguments: &Arguments) -> String {
    serde_json::to_string(arguments).expect("JSON can be written as JSON")
}
