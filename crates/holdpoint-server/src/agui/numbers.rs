//! Numbers that JavaScript rounds. An AG-UI client parses every event, so a page never sees their digits.

use serde_json::{Number, Value};

/// The largest integer that a double tells from its neighbours.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// A number in `given` that may have been rounded: it is too large to trust, and `known` does not
/// have that very number in the same place.
pub(super) fn find_unsafe<'a>(given: &'a Value, known: &Value) -> Option<&'a Number> {
    match given {
        Value::Number(number) => (is_large(number) && given != known).then_some(number),
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| find_unsafe(item, &known[index]))
        }
        Value::Object(fields) => fields.iter().find_map(|(key, field)| find_unsafe(field, &known[key])),
        _ => None,
    }
}

/// Puts back the digits of each number in `known` that `given` has in the same place, but rounded.
pub(super) fn restore(given: &mut Value, known: &Value) {
    match given {
        Value::Number(number) if is_large(number) && number.as_f64() == known.as_f64() => {
            given.clone_from(known)
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| restore(item, &known[index]))
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| restore(field, &known[key])),
        _ => {}
    }
}

fn is_large(number: &Number) -> bool {
    number.as_f64().is_some_and(|number| number.abs() > MAX_SAFE_INTEGER)
}
