//! What a request weighs beyond its own JSON.

use holdpoint_core::{Host, Tool, weight, weight_of};
use serde_json::Value;

use super::{carried, ids};

/// A tool's own fields, apart from its schema.
const TOOL_WEIGHT: usize = 1 << 10;

/// Of the JSON inside these items' strings, which is parsed in its turn.
pub(super) fn of_items(items: &Value) -> usize {
    let of_values = |json: &[u8]| weight(json) - json.len();
    let of_text = |text: &Value| text.as_str().map_or(0, |text| of_values(text.as_bytes()));
    let of_item = |item: &Value| {
        let state = item["encrypted_content"].as_str().and_then(carried::json_in).unwrap_or_default();
        let is_decision = item["call_id"].as_str().and_then(ids::parse_hold_id).is_some();
        // Parts are joined, so a quote in one could hide the values of the next.
        let parts = list(&item["output"])
            .filter(|_| is_decision)
            .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
        let decision = if is_decision {
            of_text(&item["output"]) + of_values(parts.collect::<String>().as_bytes())
        } else {
            0
        };
        of_text(&item["arguments"]) + of_values(&state) + decision
    };
    list(items).map(of_item).sum()
}

/// Of the copies of each namespace's name and description, one for each of its functions.
pub(super) fn of_namespaces(tools: &Value) -> usize {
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

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
