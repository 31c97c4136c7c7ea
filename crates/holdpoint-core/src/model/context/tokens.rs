//! Estimates tokens without a tokenizer, since each model has its own. It errs on the high side.

use serde_json::Value;

use crate::definition::OutputFormat;
use crate::model::data_url::DataUrl;
use crate::model::message::{Arguments, Exchange, Message, Part, ToolOutput};
use crate::model::request::ModelRequest;

/// Costs are in these parts of a token.
const PARTS: usize = 20;

/// Many tokenizers give each digit a token, so ids and tables cost several times what prose does.
const COSTS: [u8; 256] = {
    let (mut costs, mut byte) = ([0; 256], 0);
    while byte < costs.len() {
        costs[byte] = match byte as u8 {
            b'a'..=b'z' | b' ' => 5,
            b'A'..=b'Z' => 12,
            b'0'..=b'9' => 20,
            0x80.. => 7,
            _ => 10,
        };
        byte += 1;
    }
    costs
};

/// The markup around a message, a call or a tool.
const ENVELOPE: usize = 8;

/// An image, or a page of a document.
const PICTURE: usize = 1600;

/// How much base64 makes one page of a document.
const PAGE_BYTES: usize = 64 << 10;

impl ModelRequest {
    /// About how many tokens its model would read.
    pub fn estimated_tokens(&self) -> usize {
        of_preamble(self) + self.history.iter().map(of_message).sum::<usize>()
    }

    /// Whether it has no images or documents, for which the estimate is only a guess.
    pub fn is_all_text(&self) -> bool {
        let are_text =
            |parts: &[Part]| parts.iter().all(|part| !matches!(part, Part::Image(_) | Part::File { .. }));
        self.history.iter().all(|message| match message {
            Message::System(prompt) | Message::User(prompt) => are_text(&prompt.parts),
            Message::Assistant { exchanges, .. } => exchanges.iter().all(|each| are_text(&each.result.parts)),
        })
    }
}

/// All of a request but its history.
pub(super) fn of_preamble(request: &ModelRequest) -> usize {
    let tools = request.toolbox.tools().iter().map(|tool| {
        let description = tool.spec.description.as_deref().unwrap_or_default();
        ENVELOPE + of_text(&tool.alias) + of_text(description) + of_value(tool.spec.schema.json())
    });
    let format = match &request.agent.settings.format {
        Some(OutputFormat::JsonSchema { schema, .. }) => of_value(schema),
        _ => 0,
    };
    of_text(request.agent.instructions.as_deref().unwrap_or_default()) + format + tools.sum::<usize>()
}

pub(super) fn of_message(message: &Message) -> usize {
    let content = match message {
        Message::System(prompt) | Message::User(prompt) => prompt.parts.iter().map(of_part).sum(),
        Message::Assistant { reply, exchanges } => {
            let calls = exchanges.iter().map(|Exchange { call, result }| {
                2 * ENVELOPE + of_text(&call.name) + of_fields(&call.arguments) + of_result(result)
            });
            // Reasoning goes back either as it reads or sealed, and then it is read as what it stands for.
            let sealed = reply.native.as_ref().filter(|_| reply.provider.is_some());
            let reasoning = of_text(&reply.reasoning).max(sealed.map_or(0, of_value) / 3);
            of_text(&reply.text) + reasoning + calls.sum::<usize>()
        }
    };
    ENVELOPE + content
}

pub(super) fn of_result(result: &ToolOutput) -> usize {
    let structured = result.structured.as_ref().filter(|_| result.parts.is_empty());
    structured.map_or_else(|| result.parts.iter().map(of_part).sum(), of_value)
}

pub(super) fn of_text(text: &str) -> usize {
    text.bytes().map(cost).sum::<usize>().div_ceil(PARTS)
}

/// As much of a text's start as these tokens cover.
pub(super) fn prefix(text: &str, tokens: usize) -> &str {
    let (limit, mut spent) = (tokens.saturating_mul(PARTS), 0);
    let end = text.bytes().position(|byte| {
        spent += cost(byte);
        spent > limit
    });
    end.map_or(text, |end| &text[..text.floor_char_boundary(end)])
}

/// A text of at most about these tokens, with a mark if it was longer.
pub(super) fn clip(text: &str, tokens: usize) -> String {
    let start = prefix(text, tokens);
    if start.len() < text.len() { format!("{start}…") } else { text.into() }
}

fn cost(byte: u8) -> usize {
    COSTS[usize::from(byte)].into()
}

fn of_part(part: &Part) -> usize {
    match part {
        Part::Image(_) => PICTURE,
        Part::File { url, .. } => DataUrl::parse(url)
            .and_then(|data| data.text())
            .map_or_else(|| url.len().div_ceil(PAGE_BYTES) * PICTURE, |text| ENVELOPE + of_text(&text)),
        part => of_text(&part.as_text()),
    }
}

fn of_value(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => of_text(text),
        Value::Number(number) => number.to_string().len(),
        Value::Array(items) => items.iter().map(of_value).sum(),
        Value::Object(fields) => of_fields(fields),
        Value::Null | Value::Bool(_) => 1,
    }
}

fn of_fields(fields: &Arguments) -> usize {
    fields.iter().map(|(name, value)| of_text(name) + of_value(value)).sum()
}
