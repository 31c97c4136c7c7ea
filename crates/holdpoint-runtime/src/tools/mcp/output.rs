//! Reads the result of a call, within limits of size.

use data_encoding::BASE64;
use holdpoint_core::{Part, Schema, ToolOutput, is_too_heavy, json_size, weight, weight_of};
use serde_json::Value;

use super::fault::Fault;
use super::large_messages::UNPARSED;
use super::secrets::Secrets;
use super::structured::{is_said_by, misfit};
use crate::tools::budget::{Allowance, ResultBudget};

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_MEDIA_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 1000;
const MAX_LABEL_BYTES: usize = 500;

/// The types that the major providers all take. Another would make them refuse the whole history.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/// Without a budget, the result is kept whole, and its caller holds it to the tool's output `schema`.
pub(super) fn read(
    result: Value,
    schema: Option<&Schema>,
    secrets: &Secrets,
    budget: Option<&ResultBudget>,
) -> Result<ToolOutput, Fault> {
    let is_unparsed = result["_meta"][UNPARSED] == true;
    let Value::Object(mut fields) = result else { return Err(Fault::malformed()) };
    let mut take = |key| fields.remove(key).filter(|value| !value.is_null());
    match take("resultType").as_ref().map(Value::as_str) {
        None | Some(Some("complete")) => {}
        Some(Some("task")) => {
            return Err(Fault::Lost(
                "the server made the call a task, and tasks are not supported yet".into(),
            ));
        }
        Some(_) => return Err(Fault::malformed()),
    }
    let (content, structured, is_error) = (take("content"), take("structuredContent"), take("isError"));
    let (meta, is_foreign) = (take("_meta"), !fields.is_empty());
    let mut blocks = match content {
        Some(Value::Array(blocks)) => blocks,
        None if structured.is_some() || is_error.is_some() || !is_foreign => Vec::new(),
        _ => return Err(Fault::malformed()),
    };
    let is_error = is_error.map_or(Some(false), |flag| flag.as_bool()).ok_or_else(Fault::malformed)?;

    if is_error {
        // A block's type must survive a secret such as `FORMAT=text`.
        let fields = blocks.iter_mut().filter_map(Value::as_object_mut).flatten();
        fields.filter(|(key, _)| *key != "type").for_each(|(_, value)| secrets.all.redact_json(value));
    }
    let redact = |value: &mut Value| match is_error {
        true => secrets.all.redact_json(value),
        false => secrets.redact_result(value),
    };

    let Some(budget) = budget else {
        let structured = structured.map(|structured| match structured {
            Value::String(json) if is_unparsed && !is_too_heavy(&json) => {
                serde_json::from_str(&json).unwrap_or(Value::String(json))
            }
            structured => structured,
        });
        let (parts, meta) = (blocks.into_iter().map(whole_part).collect(), meta.and_then(tools_own));
        let mut output = ToolOutput { parts, structured, is_error, meta };
        output.structured.iter_mut().chain(&mut output.meta).for_each(redact);
        return Ok(output);
    };
    let mut parts = Parts::new(budget);
    let mut structured = structured.map(|structured| parts.parse(structured, is_unparsed));
    let misfit = schema.filter(|_| !is_error).and_then(|schema| match &structured {
        Some(Structured { is_text: true, .. }) => None,
        structured => misfit(structured.as_ref().map(|structured| &structured.value), schema),
    });
    structured.iter_mut().for_each(|structured| redact(&mut structured.value));
    let needs_text = |structured: &Structured| match blocks.is_empty() {
        // A result that has no parts is shown as its structured content.
        true => misfit.is_some(),
        false => !is_said_by(&blocks, &structured.value),
    };
    let (needs_text, is_alone) = (structured.as_ref().is_some_and(needs_text), blocks.is_empty());
    blocks.into_iter().for_each(|block| parts.add_block(block));
    let structured = structured.and_then(|structured| {
        let (json, kept) = parts.fit(structured);
        if needs_text || (is_alone && kept.is_none()) {
            parts.add_text(json);
        }
        kept
    });
    let mut parts = parts.finish();
    parts.extend(misfit.map(|problem| misfit_note(&problem, secrets)));
    Ok(ToolOutput { parts, structured, is_error, meta: None })
}

/// The call has run, so its result stands, and the model must not take this for a failure.
fn misfit_note(problem: &str, secrets: &Secrets) -> Part {
    let problem = secrets.quote(problem);
    Part::Text(format!("[The call ran, but its result does not fit the tool's output schema: {problem}]"))
}

fn whole_part(mut block: Value) -> Part {
    let is_plain_text = block["type"] == "text" && block.as_object().is_some_and(|fields| fields.len() == 2);
    match block.get_mut("text") {
        Some(Value::String(text)) if is_plain_text => Part::Text(std::mem::take(text)),
        _ => Part::Other { placeholder: format!("[{}]", label(&block, block["data"].as_str())), data: block },
    }
}

/// A result's `_meta`, less what is only about the connection that it came on.
fn tools_own(meta: Value) -> Option<Value> {
    let Value::Object(mut fields) = meta else { return None };
    fields.retain(|key, _| key != UNPARSED && !key.starts_with("io.modelcontextprotocol/"));
    (!fields.is_empty()).then(|| fields.into())
}

/// A result's `structuredContent`.
struct Structured {
    value: Value,
    /// Whether it was too large to parse, so that the value is its JSON as a string.
    is_text: bool,
    /// Whether the budget has been charged for it.
    is_counted: bool,
}

/// The parts of one result, and how much of each limit they have used.
struct Parts<'a> {
    text_budget: Allowance<'a>,
    data_budget: Allowance<'a>,
    kept: Vec<Part>,
    text_bytes: usize,
    media_bytes: usize,
    text_bytes_cut: usize,
    parts_cut: usize,
}

impl<'a> Parts<'a> {
    fn new(budget: &'a ResultBudget) -> Self {
        let (text_budget, data_budget) = (budget.for_text(), budget.for_data());
        Self {
            text_budget,
            data_budget,
            kept: Vec::new(),
            text_bytes: 0,
            media_bytes: 0,
            text_bytes_cut: 0,
            parts_cut: 0,
        }
    }

    fn add_block(&mut self, mut block: Value) {
        if self.kept.len() >= MAX_PARTS {
            self.parts_cut += 1;
            return;
        }
        let text = match block["type"].as_str() {
            Some("text") => block.get_mut("text"),
            Some("resource") => block.pointer_mut("/resource/text"),
            _ => None,
        };
        match text {
            Some(Value::String(text)) => self.add_text(std::mem::take(text)),
            _ => self.add_media(block),
        }
    }

    fn add_text(&mut self, mut text: String) {
        let limit =
            self.text_budget.take_up_to(text.len().min(MAX_TEXT_BYTES.saturating_sub(self.text_bytes)));
        self.text_bytes += text.len();
        if text.len() > limit {
            let end = text.floor_char_boundary(limit);
            self.text_bytes_cut += text.len() - end;
            if end == 0 {
                return;
            }
            text = text[..end].into();
        }
        self.kept.push(Part::Text(text));
    }

    fn add_media(&mut self, block: Value) {
        let payload = block["data"].as_str().or(block["resource"]["blob"].as_str());
        let label = label(&block, payload);
        // Counted as if decoded, with whatever else the block carries.
        let size = json_size(&block) / 4 * 3;
        if self.media_bytes + size > MAX_MEDIA_BYTES {
            let limit = MAX_MEDIA_BYTES >> 20;
            return self.kept.push(Part::Text(format!("[{label}: left out, over the limit of {limit} MiB]")));
        }
        if !self.data_budget.take(weight_of(&block)) {
            return self
                .kept
                .push(Part::Text(format!("[{label}: left out, as this batch's results are too large]")));
        }
        self.media_bytes += size;
        self.kept.push(match (block["type"].as_str(), block["mimeType"].as_str(), payload) {
            (Some("image"), Some(mime), Some(data)) if IMAGE_TYPES.contains(&mime) && is_base64(data) => {
                Part::Image(format!("data:{mime};base64,{data}"))
            }
            _ => Part::Other { placeholder: format!("[{label}]"), data: block },
        });
    }

    /// Parses structured content that was left as JSON text, if there is room for it.
    fn parse(&mut self, value: Value, is_unparsed: bool) -> Structured {
        let json = value.as_str().filter(|_| is_unparsed);
        let parsed = json
            .filter(|json| json.len() <= MAX_TEXT_BYTES && self.data_budget.take(weight(json.as_bytes())))
            .and_then(|json| serde_json::from_str(json).ok());
        let (is_counted, is_text) = (parsed.is_some(), json.is_some() && parsed.is_none());
        Structured { value: parsed.unwrap_or(value), is_text, is_counted }
    }

    /// Gives structured content as text, and also as it is unless it is too large. It cannot be cut and stay JSON.
    fn fit(&mut self, Structured { value, is_text, is_counted }: Structured) -> (String, Option<Value>) {
        let json = match value {
            Value::String(json) if is_text => return (json, None),
            ref value => value.to_string(),
        };
        let fits = is_counted || (json.len() <= MAX_TEXT_BYTES && self.data_budget.take(weight_of(&value)));
        (json, fits.then_some(value))
    }

    fn finish(mut self) -> Vec<Part> {
        if self.text_bytes_cut > 0 {
            self.kept.push(Part::Text(format!("[cut: {} more bytes of text]", self.text_bytes_cut)));
        }
        if self.parts_cut > 0 {
            self.kept.push(Part::Text(format!("[cut: {} more parts]", self.parts_cut)));
        }
        self.kept
    }
}

/// What a model is told of a block, such as `audio/wav, 48 KiB`.
fn label(block: &Value, payload: Option<&str>) -> String {
    let described = block.get("resource").unwrap_or(block);
    let kind = match block["type"].as_str() {
        Some("resource_link") => Some("link"),
        kind if described["mimeType"].is_null() => kind.or(Some("unknown content")),
        _ => None,
    };
    let size = payload.map(|data| format!("{} KiB", (data.len() * 3 / 4).div_ceil(1024)));
    let facts = ["name", "uri", "mimeType"].into_iter().filter_map(|key| described[key].as_str());
    let mut label = kind.into_iter().chain(facts).chain(size.as_deref()).collect::<Vec<_>>().join(", ");
    label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
    label
}

fn is_base64(data: &str) -> bool {
    BASE64.decode(data.as_bytes()).is_ok_and(|bytes| !bytes.is_empty())
}
