//! The kinds of value that several tables share.

use std::time::Duration;

use holdpoint_core::{Expression, ToolPattern};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::diagnostic::{ConfigError, Diagnostic};
use super::table::Entry;
use crate::base::clock::parse_duration;

/// Looks up an environment variable.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn duration(text: &str) -> Result<Duration, Diagnostic> {
    parse_duration(text).ok_or_else(|| {
        let fix =
            r#"write a number and a unit, as in "500ms", "30s", "10m", "24h" or "2d" (the largest unit)"#;
        Diagnostic::new("expected a duration above zero, in whole lower-case units", fix)
    })
}

pub(crate) fn byte_size(text: &str) -> Result<usize, Diagnostic> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim_start().to_ascii_lowercase().as_str() {
        "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit.and_then(|unit| digits.parse::<usize>().ok()?.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| {
        let fix = r#"write a whole number and a unit, as in "512KiB" or "32MiB""#;
        Diagnostic::new("expected a size above zero", fix)
    })
}

pub(crate) fn http_url(text: &str) -> Result<Url, Diagnostic> {
    let problem = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "the URL must start with http:// or https://".into()
        }
        Err(error) => format!("the URL is malformed: {error}"),
    };
    Err(Diagnostic::new(problem, "write it in full, in the form http://HOST:PORT/PATH"))
}

pub(crate) fn tool_pattern(text: &str) -> Result<ToolPattern, Diagnostic> {
    // A stray space would make a deny rule match nothing.
    if text.split('/').any(|part| part != part.trim()) {
        return Err(Diagnostic::new("the pattern has a stray space", "remove the space"));
    }
    text.parse().map_err(|_| {
        let fix =
            "write `bank/pay` for one tool, `bank/*` for all of a server's, or `*/pay` for any server's";
        Diagnostic::new("expected a pattern of the form `server/tool`", fix)
    })
}

/// The value of the variable that a key ending in `_env` names.
pub(crate) fn variable(name: &str, environment: Environment<'_>) -> Result<String, Diagnostic> {
    environment(name).ok_or_else(|| {
        // Anything else may be the secret itself, pasted in place of its variable's name.
        let is_plainly_a_name =
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
                && name.split('_').all(|word| (1..16).contains(&word.len()));
        if is_plainly_a_name {
            let problem = format!("the environment variable {name} is empty or not set");
            Diagnostic::new(problem, "set it before starting Holdpoint")
        } else {
            let fix = "put the secret in a variable, and write only that variable's name here";
            Diagnostic::new("no environment variable of this name is set", fix)
        }
    })
}

/// Container tools pass a variable that is not set as an empty one.
pub(crate) fn unless_blank(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Compiles the CEL that an entry holds.
pub(crate) fn condition(entry: &Entry<'_>, variables: &[&str]) -> Result<Expression, ConfigError> {
    expression(entry, entry.text()?, variables)
}

/// Compiles CEL that was made from an entry.
pub(crate) fn expression(
    entry: &Entry<'_>,
    source: &str,
    variables: &[&str],
) -> Result<Expression, ConfigError> {
    Expression::new(source, variables).map_err(|problem| {
        entry.public_error(problem, r#"write a CEL expression, in which text has its own quotes: "'paid'""#)
    })
}

pub(crate) const NO_ADDRESS: &str = "an MCP server needs a `url` or a `command`";

/// Its errors must point at the value, because a key that is not a name may be a whole header.
pub(crate) fn add_header(headers: &mut HeaderMap, key: &str, value: &str) -> Result<(), Diagnostic> {
    let mut value = HeaderValue::from_str(value.trim()).map_err(|_| {
        Diagnostic::new("the header's value has a line break or another control character", "remove it")
    })?;
    value.set_sensitive(true);
    let name = HeaderName::try_from(key).map_err(|_| {
        Diagnostic::new("this header's name is not valid", "give only a name as the key, such as `X-Team`")
    })?;
    match headers.try_insert(name, value) {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err(Diagnostic::new(format!("the header `{key}` is set twice"), "remove one")),
        Err(_) => Err(Diagnostic::new("there are too many headers", "remove some")),
    }
}

pub(crate) fn program(command: &str) -> Result<String, Diagnostic> {
    if command.trim().is_empty() {
        return Err(Diagnostic::new("`command` is empty", "give the name or the path of a program"));
    }
    Ok(command.trim().into())
}

pub(crate) fn variable_name(key: &str) -> Result<String, Diagnostic> {
    if key.is_empty() || key.contains('=') {
        let fix = "give only a name as the key, such as `MODE`";
        return Err(Diagnostic::new("this variable's name is not valid", fix));
    }
    Ok(key.into())
}
