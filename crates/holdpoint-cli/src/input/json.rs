//! JSON that a person typed. What is sent must be what they wrote, digit for digit.

use serde_json::{Map, Value};

use crate::exit::{Failure, Result};

pub(crate) type Arguments = Map<String, Value>;

pub(crate) fn arguments(text: &str) -> Result<Arguments> {
    match exact(text).map_err(|failure| failure.or_fix("the arguments are the whole object, as JSON"))? {
        Value::Object(arguments) => Ok(arguments),
        _ => Err(Failure::invalid("the arguments must be a JSON object").fix(r#"as in {"amount": 30}"#)),
    }
}

/// JSON if it is JSON, and otherwise text. What begins like JSON is taken for a slip.
pub(crate) fn value(text: &str) -> Result<Value> {
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if is_json || text.trim_start().starts_with(['{', '[']) {
        exact(text).map_err(|failure| failure.or_fix("to send it as text, write it as a JSON string"))
    } else {
        Ok(text.into())
    }
}

/// Like [`value`], but `42` is text where the schema takes only text.
pub(crate) fn answer(text: &str, schema: &Value) -> Result<Value> {
    let is_option = schema["enum"].as_array().is_some_and(|options| options.iter().any(|each| each == text));
    match (schema["type"].as_str(), text) {
        (Some("string"), _) => Ok(text.into()),
        _ if is_option => Ok(text.into()),
        (Some("boolean"), "yes" | "y") => Ok(true.into()),
        (Some("boolean"), "no" | "n") => Ok(false.into()),
        _ => value(text),
    }
}

/// Applies `NAME=VALUE`. An argument that is text stays text.
pub(crate) fn set(arguments: &mut Arguments, assignment: &str) -> Result<()> {
    let Some((name, text)) = assignment.split_once('=').filter(|(name, _)| !name.is_empty()) else {
        return Err(Failure::invalid(format_args!("expected NAME=VALUE, found {assignment:?}")));
    };
    let new = match arguments.get(name) {
        Some(Value::String(_)) => text.into(),
        Some(_) => value(text)?,
        // After a slip in the name, the call would run with the very value that was to be changed.
        None => return Err(no_argument(arguments, name).fix("to add one, give all the arguments as JSON")),
    };
    arguments.insert(name.into(), new);
    Ok(())
}

pub(crate) fn unset(arguments: &mut Arguments, name: &str) -> Result<()> {
    arguments.shift_remove(name).map(drop).ok_or_else(|| no_argument(arguments, name))
}

fn no_argument(arguments: &Arguments, name: &str) -> Failure {
    let names: Vec<_> = arguments.keys().collect();
    Failure::invalid(format_args!("the call has no argument {name:?}, only {names:?}"))
}

fn exact(text: &str) -> Result<Value> {
    let value = serde_json::from_str(text)
        .map_err(|error| Failure::invalid(format_args!("that is not valid JSON: {error}")))?;
    match numbers(text).find(|number| would_change(number)) {
        Some(number) => {
            Err(Failure::invalid(format_args!("{number} does not fit in 64 bits, and would be rounded"))
                .fix("write it as a JSON string, or with fewer digits"))
        }
        None => Ok(value),
    }
}

/// The numbers of a valid JSON text, as they are spelled.
fn numbers(json: &str) -> impl Iterator<Item = &str> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let tokens = json.split(move |character: char| {
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_in_string || !(character.is_ascii_alphanumeric() || "+-.".contains(character))
    });
    tokens.filter(|token| token.starts_with(|first: char| first == '-' || first.is_ascii_digit()))
}

fn would_change(number: &str) -> bool {
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_err() && number.parse::<u64>().is_err();
    }
    let significant = |number: &str| {
        let digits = number.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
        digits.trim_matches('0').to_owned()
    };
    number.parse::<f64>().is_ok_and(|float| significant(&format!("{float:e}")) != significant(number))
}
