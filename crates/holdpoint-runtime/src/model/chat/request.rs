//! The body of a request for a chat completion.

use std::borrow::Cow;
use std::sync::LazyLock;

use holdpoint_core::{Arguments, OutputFormat, Reply, ToolChoice};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::thinking::{ReasoningSource, Replay};
use crate::config::Quirk;
use crate::model::attachments::{Media, Piece, inline_pdf, labelled};
use crate::model::prepared::{self, AssistantTurn, PreparedRequest, Turn, as_json_text, without_nulls};
use crate::model::quirks::Quirks;

pub(super) const MEDIA: Media =
    Media { takes_file: |_, url| inline_pdf(url).is_some(), in_results: false, in_errors: false };

/// What the assistant is made to say where a user may not speak straight after a tool.
const BRIDGE: &str = "I have the results.";

/// Gemini's documented stand-in for the signature of a call that it did not sign.
static WAIVER: LazyLock<Value> = LazyLock::new(
    || json!({"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}),
);

type Content<'a> = prepared::Content<'a, WirePart<'a>>;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a RawValue>,
    messages: Vec<WireMessage<'a>>,
}

pub(super) fn body<'a>(prepared: &'a PreparedRequest<'_>) -> Body<'a> {
    let PreparedRequest { request, quirks, .. } = prepared;
    let (settings, tools) = (&request.agent.settings, prepared.tools.json());
    let limit = if quirks.has(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
    let options = json!({
        "model": request.agent.model,
        "stream": true,
        "stream_options": (!quirks.has(Quirk::NoStreamOptions)).then(|| json!({"include_usage": true})),
        // OpenAI refuses these two in a request that has no tools.
        "tool_choice": tools.map(|_| tool_choice(&request.tool_choice)),
        "parallel_tool_calls": tools.and(settings.parallel_tool_calls),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "presence_penalty": settings.presence_penalty,
        "frequency_penalty": settings.frequency_penalty,
        limit: settings.max_output_tokens,
        "reasoning_effort": settings.reasoning_effort,
        "response_format": prepared.format.as_ref().map(|format| response_format(format, *quirks)),
    });
    Body { options: without_nulls(options), tools, messages: messages(prepared) }
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
    }
}

pub(in crate::model) fn response_format(format: &OutputFormat, quirks: Quirks) -> Value {
    match format {
        OutputFormat::JsonSchema { name, schema, strict } if !quirks.has(Quirk::NoJsonSchema) => {
            let format = without_nulls(json!({"name": name, "schema": schema, "strict": strict}));
            json!({"type": "json_schema", "json_schema": format})
        }
        _ => json!({"type": "json_object"}),
    }
}

fn messages<'a>(prepared: &PreparedRequest<'a>) -> Vec<WireMessage<'a>> {
    let quirks = prepared.quirks;
    let system = prepared.system(prepared.fallback_format_instruction());
    let mut messages = Vec::from_iter(system.map(|text| WireMessage::new("system", Content::Text(text))));
    for turn in prepared.turns(MEDIA) {
        let (role, content) = match turn {
            Turn::System(text) => ("system", Content::Text(text)),
            Turn::User(pieces) => ("user", pieces.into()),
            Turn::Assistant(turn) => {
                messages.push(WireMessage::assistant(&turn, quirks));
                messages.extend(turn.calls.into_iter().map(|call| WireMessage {
                    tool_call_id: Some(call.id),
                    ..WireMessage::new("tool", call.result.into())
                }));
                continue;
            }
        };
        match (messages.last_mut(), content) {
            // Templates that allow no late system message often want the roles to alternate, too.
            (
                Some(WireMessage { role: "user", content: Some(Content::Text(text)), .. }),
                Content::Text(more),
            ) if quirks.has(Quirk::NoLateSystem) => {
                text.to_mut().extend(["\n\n", &more]);
            }
            (Some(WireMessage { role: "tool", .. }), content) if quirks.has(Quirk::MistralHistory) => {
                messages.push(WireMessage::new("assistant", Content::Text(BRIDGE.into())));
                messages.push(WireMessage::new(role, content));
            }
            (_, content) => messages.push(WireMessage::new(role, content)),
        }
    }
    messages
}

#[derive(Default, Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(flatten)]
    native: Option<&'a Map<String, Value>>,
}

impl<'a> WireMessage<'a> {
    fn new(role: &'static str, content: Content<'a>) -> Self {
        Self { role, content: Some(content), ..Self::default() }
    }

    fn assistant(turn: &AssistantTurn<'a>, quirks: Quirks) -> Self {
        let calls = turn.calls.iter().map(|call| WireCall {
            id: call.id.clone(),
            r#type: "function",
            function: Invocation { name: call.name.clone(), arguments: call.arguments.clone() },
            native: if turn.is_waived { WAIVER.as_object() } else { call.state.and_then(Value::as_object) },
        });
        let text = &turn.reply.text;
        let mut message = Self {
            role: "assistant",
            content: (!text.is_empty()).then(|| Content::Text(text.into())),
            tool_calls: calls.collect(),
            reasoning_content: quirks.has(Quirk::ReasoningField).then_some(""),
            ..Self::default()
        };
        if let Some(state) = turn.state {
            message.replay_thinking(turn.reply, Replay::of(state));
        }
        message
    }

    fn replay_thinking(&mut self, reply: &'a Reply, Replay { source, fields }: Replay<'a>) {
        self.native = fields;
        match source {
            Some(ReasoningSource::ReasoningContent) => self.reasoning_content = Some(&reply.reasoning),
            Some(ReasoningSource::Reasoning) => self.reasoning = Some(&reply.reasoning),
            Some(ReasoningSource::Content) => {
                let thinking = vec![WirePart::Text { text: reply.reasoning.as_str().into() }];
                let text =
                    (!reply.text.is_empty()).then(|| WirePart::Text { text: reply.text.as_str().into() });
                let parts = [WirePart::Thinking { thinking }].into_iter().chain(text);
                self.content = Some(Content::Parts(parts.collect()));
            }
            None => {}
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WirePart<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
    Thinking { thinking: Vec<WirePart<'a>> },
}

impl<'a> From<Piece<'a>> for WirePart<'a> {
    fn from(piece: Piece<'a>) -> Self {
        match piece {
            Piece::Text(text) => Self::Text { text },
            Piece::Image(url) => Self::ImageUrl { image_url: Image { url } },
            Piece::File { name, url } => {
                Self::File { file: File { filename: name, file_data: labelled(url) } }
            }
        }
    }
}

#[derive(Serialize)]
struct Image<'a> {
    url: &'a str,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: Cow<'a, str>,
}

#[derive(Serialize)]
struct WireCall<'a> {
    id: Cow<'a, str>,
    r#type: &'static str,
    function: Invocation<'a>,
    #[serde(flatten)]
    native: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: Cow<'a, str>,
    #[serde(serialize_with = "as_json_text")]
    arguments: Cow<'a, Arguments>,
}
