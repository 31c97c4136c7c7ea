//! What a model must be told of a result's `structuredContent`.

use holdpoint_core::decoding::decode;
use holdpoint_core::{Schema, is_too_heavy};
use serde_json::Value;

/// Whether the blocks of a result already say all of its structured content.
///
/// SDKs send the same value twice, and wrap it in an object with one field if it is text or a list.
pub(super) fn is_said_by(blocks: &[Value], structured: &Value) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|it| it.values().next());
    wrapped.into_iter().chain([structured]).any(|value| {
        let is_one_each = |items: &Vec<Value>| {
            items.len() == blocks.len() && blocks.iter().zip(items).all(|(block, item)| says(block, item))
        };
        value.as_array().is_some_and(is_one_each) || blocks.iter().any(|block| says(block, value))
    })
}

fn says(block: &Value, value: &Value) -> bool {
    let spells = |text: &str| {
        value == text
            || (!is_too_heavy(text)
                && serde_json::from_str(&decode(text.as_bytes())).is_ok_and(|own: Value| own == *value))
    };
    block == value || block["text"].as_str().is_some_and(spells)
}

/// How a successful result breaks its tool's output schema. One that we cannot use promises nothing.
pub(super) fn misfit(structured: Option<&Value>, schema: &Schema) -> Option<String> {
    match structured {
        _ if schema.defect().is_some() => None,
        Some(structured) => schema.check(structured).err(),
        None => Some("it has no structured content".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_copies_that_sdks_make_are_recognised() {
        let text = |text: &str| json!({ "type": "text", "text": text });
        let image = json!({ "type": "image", "mimeType": "image/png", "data": "AAAA" });
        let cases = [
            (vec![text("{\n  \"b\": 2,\n  \"a\": 1\n}")], json!({ "a": 1, "b": 2 }), true),
            (vec![text("Found."), text(r#"{"a":1}"#)], json!({ "a": 1 }), true),
            (vec![text("paid")], json!({ "result": "paid" }), true),
            (vec![text("a"), text("2")], json!({ "result": ["a", 2] }), true),
            (vec![image.clone()], json!({ "content": [image] }), true),
            (vec![text("Found 1 project.")], json!({ "projects": [{ "id": "p-417" }] }), false),
            (vec![text("paid")], json!({ "result": "paid", "id": 7 }), false),
            (vec![text("a")], json!({ "result": ["a", "b"] }), false),
        ];
        for (blocks, structured, expected) in cases {
            assert_eq!(is_said_by(&blocks, &structured), expected, "{structured}");
        }
    }
}
