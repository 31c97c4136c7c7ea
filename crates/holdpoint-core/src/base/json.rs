//! The limits on JSON from outside: its depth, its weight and its integers.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// How deeply outside JSON may nest.
///
/// A record wraps such values in a few more levels, and the parser stops at 128. Without a lower
/// limit here, a value could be stored that could never be read back.
pub const MAX_DEPTH: usize = 64;

/// Whether a value nests more than [`MAX_DEPTH`] levels.
pub fn is_too_deep(value: &Value) -> bool {
    exceeds(value, MAX_DEPTH)
}

/// Whether a value nests more than this many levels.
pub(crate) fn exceeds(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| exceeds(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| exceeds(field, levels - 1)),
        _ => false,
    }
}

/// The most that a reply, or the JSON in one string, may [weigh](weight).
pub const MAX_WEIGHT: usize = 24 << 20;

/// A parsed value's place in its list or object, with the room that those keep spare.
pub(crate) const VALUE_WEIGHT: usize = 128;
/// The least that a list or an object allocates.
const CONTAINER_WEIGHT: usize = 256;

/// About how many bytes JSON takes once it is parsed. Many small values take a hundred times their size.
///
/// It allocates nothing and takes any bytes, so every door asks it before parsing.
pub fn weight(json: &[u8]) -> usize {
    let (mut weight, mut in_string, mut at) = (json.len(), false, 0);
    while at < json.len() {
        match json[at] {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            _ if in_string => {}
            b',' => weight = weight.saturating_add(VALUE_WEIGHT),
            b'[' | b'{' => weight = weight.saturating_add(VALUE_WEIGHT + CONTAINER_WEIGHT),
            _ => {}
        }
        at += 1;
    }
    weight
}

/// Whether JSON weighs more than [`MAX_WEIGHT`]. Short JSON cannot, and is not looked at.
pub fn is_too_heavy(json: impl AsRef<[u8]>) -> bool {
    let json = json.as_ref();
    json.len() > MAX_WEIGHT / (1 + VALUE_WEIGHT + CONTAINER_WEIGHT) && weight(json) > MAX_WEIGHT
}

/// About the [`weight`] of a value's JSON.
pub fn weight_of(value: &Value) -> usize {
    weigh(value, str::len)
}

/// What one field adds to an object's weight.
pub fn weight_of_field((key, value): (&String, &Value)) -> usize {
    VALUE_WEIGHT + key.len() + weight_of(value)
}

/// A value's weight, given that of a string.
pub(crate) fn weigh(value: &Value, of_text: fn(&str) -> usize) -> usize {
    match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => {
            CONTAINER_WEIGHT + items.iter().map(|item| VALUE_WEIGHT + weigh(item, of_text)).sum::<usize>()
        }
        Value::Object(fields) => weigh_fields(fields, of_text),
        _ => 0,
    }
}

pub(crate) fn weigh_fields(fields: &Map<String, Value>, of_text: fn(&str) -> usize) -> usize {
    let fields = fields.iter().map(|(key, value)| VALUE_WEIGHT + of_text(key) + weigh(value, of_text));
    CONTAINER_WEIGHT + fields.sum::<usize>()
}

/// Roughly the length of a value's JSON.
pub fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => 2 + text.len(),
        Value::Array(items) => 2 + items.iter().map(json_size).sum::<usize>(),
        Value::Object(fields) => {
            2 + fields.iter().map(|(key, field)| key.len() + json_size(field)).sum::<usize>()
        }
        _ => 4,
    }
}

/// An object with `5` for each `5.0`, since models and clients write one number in both ways.
pub fn comparable(fields: &Map<String, Value>) -> Value {
    fields.iter().map(|(key, value)| (key.clone(), with_integers(value))).collect()
}

fn with_integers(value: &Value) -> Value {
    // Below this, a float is exactly the integer that it shows.
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match (value, value.as_f64()) {
        (Value::Array(items), _) => items.iter().map(with_integers).collect(),
        (Value::Object(fields), _) => comparable(fields),
        (_, Some(number)) if number.fract() == 0.0 && number.abs() < EXACT => (number as i64).into(),
        _ => value.clone(),
    }
}

/// Whether parsing `text` turned an integer into a float, so that other digits would be sent.
pub fn rounds_an_integer(text: &str, value: &Value) -> bool {
    let words = text.split(|character: char| !character.is_ascii_digit() && !".-".contains(character));
    let is_wide =
        |word: &&str| !word.contains('.') && word.parse::<i64>().is_err() && word.parse::<u64>().is_err();
    let rounded: HashSet<_> =
        words.filter(is_wide).filter_map(|word| word.parse().ok().map(f64::to_bits)).collect();
    // Such digits may also be part of a string, where they are safe.
    !rounded.is_empty() && has_float(value, &rounded)
}

fn has_float(value: &Value, floats: &HashSet<u64>) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|float| floats.contains(&float.to_bits()))
        }
        Value::Array(items) => items.iter().any(|item| has_float(item, floats)),
        Value::Object(fields) => fields.values().any(|field| has_float(field, floats)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_add_weight_and_the_punctuation_in_strings_does_not() {
        let extra = |json: &str| weight(json.as_bytes()) - json.len();
        assert_eq!(extra(r#"[1,2,{"a":3}]"#), 4 * VALUE_WEIGHT + 2 * CONTAINER_WEIGHT);
        assert_eq!(extra(r#""[1,\",{""#), 0);
        assert_eq!(extra(r#""\\",1"#), VALUE_WEIGHT);
        assert_eq!(extra("\"cut off \\"), 0);
    }
}
