//! What a request weighs beyond its own JSON.

use holdpoint_core::{Host, Tool, json_size, weight, weight_of};
use serde_json::Value;

use super::{ids, provider_state};

/// A tool's own fields, apart from its schema.
const TOOL_WEIGHT: usize = 1 << 10;
/// A URL grows as it is escaped and redacted, and is kept in several forms.
const URL_COPIES: usize = 64;

/// Of all that can be told from a request to create a response.
pub(super) fn of_request(body: &Value) -> usize {
    // These are copied into the turn's definitions, and into the response too.
    let settings =
        ["instructions", "tools", "tool_choice", "text", "reasoning"].map(|key| json_size(&body[key]));
    let urls = list(&body["tools"]).map(|tool| URL_COPIES * weight_of(&tool["server_url"]));
    let parts = [of_items(&body["input"]), of_namespaces(&body["tools"]), settings.iter().sum::<usize>() / 2];
    parts.into_iter().chain(urls).fold(0, usize::saturating_add)
}

/// Of the JSON inside these items' strings, which is parsed in its turn.
pub(super) fn of_items(items: &Value) -> usize {
    let of_values = |json: &[u8]| weight(json) - json.len();
    let of_text = |text: &Value| text.as_str().map_or(0, |text| of_values(text.as_bytes()));
    let of_item = |item: &Value| {
        let state = item["encrypted_content"].as_str().and_then(provider_state::json_in).unwrap_or_default();
        let is_decision = item["call_id"].as_str().and_then(ids::parse_hold_id).is_some();
        let decision = if is_decision { 2 * weight(joined(&item["output"]).as_bytes()) } else { 0 };
        of_text(&item["arguments"]) + of_values(&state) + decision
    };
    list(items).map(of_item).sum()
}

/// Of the copies of each namespace's name and description, one for each of its functions.
fn of_namespaces(tools: &Value) -> usize {
    let shared = |tool: &Value| 2 * weight_of(&tool["name"]) + weight_of(&tool["description"]);
    list(tools)
        .map(|tool| shared(tool).saturating_mul(list(&tool["tools"]).count()))
        .fold(0, usize::saturating_add)
}

/// Of the tools of a server that the request named.
pub(super) fn of_listed(tools: &[Tool]) -> usize {
    let of_tool = |Tool { label, host, spec, .. }: &Tool| {
        let url = if let Host::Requested { url, .. } = host { url.len() } else { 0 };
        let texts =
            label.len() + url + 2 * spec.name.len() + spec.description.as_ref().map_or(0, String::len);
        TOOL_WEIGHT + texts + weight_of(spec.schema.json()) + spec.annotations.as_ref().map_or(0, weight_of)
    };
    tools.iter().map(of_tool).sum()
}

/// A text, or the texts of some parts.
fn joined(output: &Value) -> String {
    let parts =
        list(output).map(|part| if part["type"] == "refusal" { &part["refusal"] } else { &part["text"] });
    parts.chain([output]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
