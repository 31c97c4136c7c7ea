//! The body of a request for a response.

use std::borrow::Cow;

use holdpoint_core::{Arguments, DataUrl, ToolChoice};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::config::{HostedTool, Quirk};
use crate::model::attachments::{Media, Piece, labelled};
use crate::model::prepared::{
    AnsweredCall, AssistantTurn, PreparedRequest, Turn, as_json_text, without_nulls,
};
use crate::model::{chat, prepared};

pub(super) const MEDIA: Media = Media {
    takes_file: |_, url| DataUrl::parse(url).is_none_or(|data| data.text().is_none()),
    in_results: true,
    in_errors: true,
};

type Content<'a> = prepared::Content<'a, WirePart<'a>>;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Tools<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Cow<'a, str>>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tools<'a> {
    Functions(&'a RawValue),
    WithHosted(Vec<Box<RawValue>>),
}

impl<'a> Tools<'a> {
    fn new(functions: Option<&'a RawValue>, hosted: &[Value]) -> Option<Self> {
        if hosted.is_empty() {
            return functions.map(Self::Functions);
        }
        let functions =
            functions.map(|list| serde_json::from_str::<Vec<_>>(list.get()).expect("it is our own list"));
        let hosted = hosted.iter().map(|tool| to_raw_value(tool).expect("JSON can be written as JSON"));
        Some(Self::WithHosted(functions.into_iter().flatten().chain(hosted).collect()))
    }
}

pub(super) fn body<'a>(prepared: &'a PreparedRequest<'_>) -> Body<'a> {
    let PreparedRequest { request, quirks, .. } = prepared;
    let settings = &request.agent.settings;
    let tools = Tools::new(prepared.tools.json(), &settings.hosted_tools);
    let results = settings
        .hosted_tools
        .iter()
        .filter_map(|tool| HostedTool::of(tool["type"].as_str()?)?.result_field());
    let reasoning = (!quirks.has(Quirk::NoEncryptedReasoning)).then_some("reasoning.encrypted_content");
    let include: Vec<_> = reasoning.into_iter().chain(results).collect();
    let reasoning = settings.reasoning_effort.as_deref().map(|effort| {
        let wants_summary = effort != "none" && !quirks.has(Quirk::NoReasoningSummary);
        without_nulls(json!({"effort": effort, "summary": wants_summary.then_some("auto")}))
    });
    let chat_format = prepared.format.as_ref().map(|format| chat::response_format(format, *quirks));
    let text = chat_format.as_ref().map(|nested| {
        let mut format = nested["json_schema"].clone();
        format["type"] = nested["type"].clone();
        json!({"format": format})
    });
    let tool_choice = match &request.tool_choice {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
    };
    let is_json_mode = chat_format.as_ref().is_some_and(|format| format["type"] == "json_object");
    let options = json!({
        "model": request.agent.model,
        "stream": true,
        "store": false,
        "include": (!include.is_empty()).then_some(include),
        "tool_choice": tools.as_ref().and(Some(tool_choice)),
        "parallel_tool_calls": tools.as_ref().and(settings.parallel_tool_calls),
        "max_tool_calls": request.agent.loop_settings.max_tool_calls.filter(|_| !settings.hosted_tools.is_empty()),
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_output_tokens": settings.max_output_tokens,
        "reasoning": reasoning,
        "text": text,
        "response_format": chat_format.filter(|_| quirks.has(Quirk::ChatFormat)),
    });
    let (mut instructions, mut turns) =
        (prepared.system(prepared.fallback_format_instruction()), prepared.turns(MEDIA));
    // OpenAI refuses an empty `input`, and looks only there for the word that JSON mode needs.
    if is_json_mode || turns.is_empty() {
        turns.splice(..0, instructions.take().map(Turn::System));
    }
    Body { options: without_nulls(options), tools, instructions, input: input(turns) }
}

fn input(turns: Vec<Turn<'_>>) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for turn in turns {
        match turn {
            Turn::System(text) => items.push(Item::Message { role: "system", content: Content::Text(text) }),
            Turn::User(pieces) => items.push(Item::Message { role: "user", content: pieces.into() }),
            Turn::Assistant(turn) => {
                add_reply(&mut items, &turn);
                let output = |AnsweredCall { id, result, .. }| Item::FunctionCallOutput {
                    call_id: id,
                    output: result.into(),
                };
                items.extend(turn.calls.into_iter().map(output));
            }
        }
    }
    items
}

/// The provider ties an item's id to the reasoning before it, so ids go back only with the state.
fn add_reply<'a>(items: &mut Vec<Item<'a>>, turn: &AssistantTurn<'a>) {
    let item = |call: &AnsweredCall<'a>, id| Item::FunctionCall {
        id,
        call_id: call.id.clone(),
        name: call.name.clone(),
        arguments: call.arguments.clone(),
    };
    let mut calls = turn.calls.iter();
    match turn.state.and_then(Value::as_array) {
        Some(kept) => items.extend(kept.iter().filter_map(|kept| match kept["type"].as_str() {
            Some("function_call") => calls.next().map(|call| item(call, kept["id"].as_str())),
            _ => Some(Item::Kept(kept)),
        })),
        None if turn.reply.text.is_empty() => {}
        None => items.push(Item::Message {
            role: "assistant",
            content: Content::Text(turn.reply.text.as_str().into()),
        }),
    }
    items.extend(calls.map(|call| item(call, None)));
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        #[serde(serialize_with = "as_json_text")]
        arguments: Cow<'a, Arguments>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum WirePart<'a> {
    #[serde(rename = "input_text")]
    Text { text: Cow<'a, str> },
    #[serde(rename = "input_image")]
    Image { image_url: &'a str, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: &'a str, file_data: Cow<'a, str> },
    #[serde(rename = "input_file")]
    Link { file_url: &'a str },
}

impl<'a> From<Piece<'a>> for WirePart<'a> {
    fn from(piece: Piece<'a>) -> Self {
        match piece {
            Piece::Text(text) => Self::Text { text },
            Piece::Image(image_url) => Self::Image { image_url, detail: "auto" },
            Piece::File { url, .. } if DataUrl::parse(url).is_none() => Self::Link { file_url: url },
            Piece::File { name, url } => Self::File { filename: name, file_data: labelled(url) },
        }
    }
}
