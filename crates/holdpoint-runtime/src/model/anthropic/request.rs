//! The body of a request for a message.

use std::borrow::Cow;

use holdpoint_core::{Arguments, DataUrl, ModelRequest, OutputFormat, ToolChoice};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::format;
use crate::config::Quirk;
use crate::model::attachments::{Media, Piece, inline_pdf};
use crate::model::prepared::{
    AnsweredCall, AssistantTurn, PreparedRequest, Turn, as_user_text, without_nulls,
};

pub(super) const MEDIA: Media = Media { takes_file: is_pdf, in_results: true, in_errors: false };

/// The API demands a limit. Every model that Anthropic serves allows this one.
const DEFAULT_MAX_TOKENS: u32 = 16_000;

const MIN_THINKING_BUDGET: u32 = 1024;

/// The API refuses blank text.
const EMPTY: &str = "(empty)";

/// After an assistant's last word, the model would go on with that message, or refuse to.
const GO_ON: &str = "Continue.";

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Cow<'a, str>>,
    messages: Vec<WireMessage<'a>>,
}

pub(super) fn body<'a>(prepared: &'a PreparedRequest<'_>) -> Body<'a> {
    let PreparedRequest { request, quirks, .. } = prepared;
    let (settings, tools, turns) = (&request.agent.settings, prepared.tools.json(), prepared.turns(MEDIA));
    let max_tokens = settings.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
    let (thinking, effort) = match settings.reasoning_effort.as_deref() {
        None => (None, None),
        Some("none") => (Some(json!({"type": "disabled"})), None),
        Some(effort) if quirks.has(Quirk::ThinkingBudget) => {
            (budgeted_thinking(effort, max_tokens).filter(|_| may_think(request, &turns)), None)
        }
        Some(effort) => (
            Some(json!({"type": "adaptive", "display": "summarized"})),
            Some(if effort == "minimal" { "low" } else { effort }),
        ),
    };
    let format = match &prepared.format {
        Some(OutputFormat::JsonSchema { schema, .. }) if !quirks.has(Quirk::NoJsonSchema) => {
            format::enforceable(schema).map(|schema| json!({"type": "json_schema", "schema": schema}))
        }
        _ => None,
    };
    let output = without_nulls(json!({"effort": effort, "format": format}));
    let options = json!({
        "model": request.agent.model,
        "stream": true,
        "max_tokens": max_tokens,
        // Unlike the others, this API caches nothing unless it is asked to.
        "cache_control": (!quirks.has(Quirk::NoCacheControl)).then(|| json!({"type": "ephemeral"})),
        "tool_choice": tools.map(|_| tool_choice(request)),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "thinking": thinking,
        "output_config": (output != json!({})).then_some(output),
    });
    let system = prepared.system(prepared.format_instruction());
    Body { options: without_nulls(options), tools, system, messages: messages(turns) }
}

fn budgeted_thinking(effort: &str, max_tokens: u32) -> Option<Value> {
    let eighths = match effort {
        "minimal" | "low" => 1,
        "medium" => 3,
        _ => 6,
    };
    let budget = (max_tokens / 8 * eighths).max(MIN_THINKING_BUDGET);
    (budget < max_tokens).then(|| json!({"type": "enabled", "budget_tokens": budget}))
}

/// Thinking with a budget goes neither with a forced call, nor with a turn that began without it.
fn may_think(request: &ModelRequest, turns: &[Turn<'_>]) -> bool {
    let replies = turns.iter().rev().map_while(|turn| match turn {
        Turn::Assistant(turn) => Some(turn),
        _ => None,
    });
    matches!(request.tool_choice, ToolChoice::Auto | ToolChoice::None)
        && replies.last().is_none_or(|first| first.state.is_some())
}

fn tool_choice(request: &ModelRequest) -> Value {
    let only_one = (request.agent.settings.parallel_tool_calls == Some(false)).then_some(true);
    let (kind, name) = match &request.tool_choice {
        ToolChoice::Auto if only_one.is_none() => return Value::Null,
        ToolChoice::None => return json!({"type": "none"}),
        ToolChoice::Auto => ("auto", None),
        ToolChoice::Required => ("any", None),
        ToolChoice::Tool(name) => ("tool", Some(name)),
    };
    without_nulls(json!({"type": kind, "name": name, "disable_parallel_tool_use": only_one}))
}

/// Results lead the user's message that follows their calls, and the roles alternate.
fn messages(turns: Vec<Turn<'_>>) -> Vec<WireMessage<'_>> {
    let mut messages: Vec<WireMessage<'_>> = Vec::new();
    let mut add = |role, content: Vec<_>| match messages.last_mut() {
        _ if content.is_empty() => {}
        Some(last) if last.role == role => last.content.extend(content),
        _ => messages.push(WireMessage { role, content }),
    };
    for turn in turns {
        match turn {
            // Only some models take a system message among the others.
            Turn::System(text) => add("user", vec![Block::Text { text: as_user_text(&text).into() }]),
            Turn::User(pieces) => add("user", blocks(pieces)),
            Turn::Assistant(turn) => {
                add("assistant", assistant(&turn));
                add("user", turn.calls.into_iter().map(Block::result).collect());
            }
        }
    }
    if messages.last().is_none_or(|last| last.role != "user") {
        messages.push(WireMessage { role: "user", content: vec![Block::Text { text: GO_ON.into() }] });
    }
    messages
}

fn assistant<'a>(turn: &AssistantTurn<'a>) -> Vec<Block<'a>> {
    let mut calls = turn.calls.iter().map(|call| Block::ToolUse {
        id: call.id.clone(),
        name: call.name.clone(),
        input: call.arguments.clone(),
    });
    let mut blocks: Vec<_> = match turn.state.and_then(Value::as_array) {
        Some(kept) => {
            let fill = |block: &'a Value| {
                if block["type"] == "tool_use" { calls.next() } else { Some(Block::Kept(block)) }
            };
            kept.iter().filter_map(fill).collect()
        }
        None => Vec::from_iter(Block::of(Piece::Text(turn.reply.text.as_str().into()))),
    };
    blocks.extend(calls);
    blocks
}

fn blocks(pieces: Vec<Piece<'_>>) -> Vec<Block<'_>> {
    let blocks: Vec<_> = pieces.into_iter().filter_map(Block::of).collect();
    if blocks.is_empty() { vec![Block::Text { text: EMPTY.into() }] } else { blocks }
}

fn is_pdf(name: &str, url: &str) -> bool {
    if DataUrl::parse(url).is_some() {
        return inline_pdf(url).is_some();
    }
    [name, url].iter().any(|text| text.to_ascii_lowercase().contains("pdf"))
}

#[derive(Serialize)]
struct WireMessage<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        title: &'a str,
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: Cow<'a, Arguments>,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        is_error: bool,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

impl<'a> Block<'a> {
    fn of(piece: Piece<'a>) -> Option<Self> {
        Some(match piece {
            Piece::Text(text) if text.trim().is_empty() => return None,
            Piece::Text(text) => Self::Text { text },
            Piece::Image(url) => Self::Image { source: Source::of(url, None) },
            Piece::File { name, url } => {
                Self::Document { title: name, source: Source::of(url, Some("application/pdf")) }
            }
        })
    }

    fn result(call: AnsweredCall<'a>) -> Self {
        Self::ToolResult { tool_use_id: call.id, content: blocks(call.result), is_error: call.is_error }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

impl<'a> Source<'a> {
    fn of(url: &'a str, known_type: Option<&'a str>) -> Self {
        DataUrl::parse(url).map_or(Self::Url { url }, |data| Self::Base64 {
            media_type: known_type.unwrap_or(data.media_type),
            data: data.payload,
        })
    }
}
