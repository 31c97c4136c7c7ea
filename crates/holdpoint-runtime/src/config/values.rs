//! The kinds of value that several tables share.

use std::time::Duration;

use holdpoint_core::{Expression, ToolPattern};
use jiff::{Span, SpanRelativeTo};
use url::Url;

use super::Environment;
use super::diagnostic::{ConfigError, Diagnostic};
use super::reader::Entry;

pub(super) fn duration(text: &str) -> Result<Duration, Diagnostic> {
    let span = text.trim().parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| {
            let fix =
                r#"write a number and a unit, as in "500ms", "30s", "10m", "24h" or "2d" (the largest unit)"#;
            Diagnostic::new("expected a duration above zero, in whole lower-case units", fix)
        })
}

pub(super) fn byte_size(text: &str) -> Result<usize, Diagnostic> {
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

pub(super) fn http_url(text: &str) -> Result<Url, Diagnostic> {
    let problem = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "the URL must start with http:// or https://".into()
        }
        Err(error) => format!("the URL is malformed: {error}"),
    };
    Err(Diagnostic::new(problem, "write it in full, in the form http://HOST:PORT/PATH"))
}

pub(super) fn tool_pattern(text: &str) -> Result<ToolPattern, Diagnostic> {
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
pub(super) fn variable(name: &str, environment: Environment<'_>) -> Result<String, Diagnostic> {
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
pub(super) fn unless_blank(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Compiles the CEL that an entry holds.
pub(super) fn expression(
    entry: &Entry<'_>,
    source: &str,
    variables: &[&str],
) -> Result<Expression, ConfigError> {
    Expression::new(source, variables).map_err(|problem| {
        entry.public_error(problem, r#"write a CEL expression, in which text has its own quotes: "'paid'""#)
    })
}
