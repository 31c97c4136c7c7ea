//! Fits the schema of an answer to the part of JSON Schema that the Messages API enforces.

use serde_json::{Map, Value};

const KEPT: [&str; 7] = ["type", "enum", "const", "required", "title", "description", "$ref"];

const STRING_FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"];

/// The schema with its objects closed and without bounds, which the model is told in words.
///
/// Gives `None` if it leaves a value free or has a map or a tuple, since that would rule out good answers.
pub(super) fn enforceable(schema: &Value) -> Option<Value> {
    let mut fitted = Map::new();
    for (keyword, value) in schema.as_object()? {
        let value = match keyword.as_str() {
            "properties" | "$defs" | "definitions" => {
                let each =
                    value.as_object()?.iter().map(|(name, part)| Some((name.clone(), enforceable(part)?)));
                Value::Object(each.collect::<Option<_>>()?)
            }
            "anyOf" | "oneOf" | "allOf" => {
                value.as_array()?.iter().map(enforceable).collect::<Option<_>>()?
            }
            "items" => enforceable(value)?,
            "prefixItems" => return None,
            "additionalProperties" if *value != false => return None,
            "format" if STRING_FORMATS.iter().any(|format| value == format) => value.clone(),
            keyword if KEPT.contains(&keyword) => value.clone(),
            _ => continue,
        };
        fitted.insert(keyword.replace("oneOf", "anyOf"), value);
    }
    if crate::model::schema::has_type(schema, "object") {
        fitted.get("properties")?;
        fitted.insert("additionalProperties".into(), false.into());
    }
    let is_bound =
        ["type", "enum", "const", "$ref", "anyOf", "allOf"].iter().any(|key| fitted.contains_key(*key));
    is_bound.then_some(fitted.into())
}
