//! Reads JSON as models write it: fenced, among prose, with loose types.

use serde_json::{Deserializer, Value};

use super::decoding::decode;
use super::json::{is_too_deep, is_too_heavy};

/// Bounds the search in a text that is full of brackets.
const MAX_CANDIDATES: usize = 64;

/// The one value that a text gives: all of it, or all between its outermost brackets or in its fence.
///
/// It never picks a part out of a larger value, or one of several: either might say something else.
pub(crate) fn only_value(text: &str) -> Option<Value> {
    let bracketed = || {
        let start = text.find(['{', '['])?;
        text.get(start..=text.rfind(if text[start..].starts_with('{') { '}' } else { ']' })?)
    };
    let fenced = || match text.splitn(4, "```").collect::<Vec<_>>()[..] {
        [_, code, _] => Some(code.strip_prefix("json").unwrap_or(code)),
        _ => None,
    };
    let mut candidates =
        [Some(text), fenced(), bracketed()].into_iter().flatten().filter(|json| !is_too_heavy(json));
    candidates
        .find_map(|json| serde_json::from_str(&decode(json.as_bytes())).ok())
        .filter(|value| !is_too_deep(value))
}

/// The fullest object that has this key, since prose may quote a part of another. Python's literals are taken too.
pub(crate) fn object_with(key: &str, text: &str) -> Result<Value, String> {
    let find = |text: &str| {
        let starts = text.match_indices('{').take(MAX_CANDIDATES);
        starts
            .take_while(|&(start, _)| !is_too_heavy(&text[start..]))
            .filter_map(|(start, _)| Deserializer::from_str(&text[start..]).into_iter().next()?.ok())
            .filter(|value: &Value| value.get(key).is_some() && !is_too_deep(value))
            .max_by_key(|value| value.as_object().map(serde_json::Map::len))
    };
    let from_python = |text: &str| {
        let literals = [(": True", ": true"), (": False", ": false"), (": None", ": null")];
        literals.iter().fold(text.to_owned(), |text, (python, json)| text.replace(python, json))
    };
    let text = &*decode(text.as_bytes());
    find(text)
        .or_else(|| find(&from_python(text)))
        .ok_or_else(|| format!("it has no JSON object with `{key}`"))
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| match value.as_str()?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    })
}

pub(crate) fn choice<'a>(value: &Value, names: &'a [String]) -> Option<&'a String> {
    let given = value.as_str()?.trim();
    names
        .iter()
        .find(|name| *name == given)
        .or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(given)))
}

/// Text that is wholly an object or a list becomes one. Any other stays text.
pub(crate) fn structure(text: String) -> Value {
    let is_structure = |value: &Value| (value.is_object() || value.is_array()) && !is_too_deep(value);
    let parsed = Some(&text)
        .filter(|text| !is_too_heavy(text))
        .and_then(|text| serde_json::from_str(&decode(text.as_bytes())).ok());
    parsed.filter(is_structure).unwrap_or(Value::String(text))
}

/// The reverse of [`structure`].
pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn half_a_character_does_not_cost_json_its_structure() {
        let (text, expected) = (r#"{"snippet": "cut \ud83d"}"#, json!({ "snippet": "cut \u{fffd}" }));
        assert_eq!(structure(text.into()), expected);
        assert_eq!(only_value(text), Some(expected.clone()));
        assert_eq!(object_with("snippet", text), Ok(expected));
    }
}
