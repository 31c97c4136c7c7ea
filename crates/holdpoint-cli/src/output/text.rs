//! Other people's text, in forms that can neither steer a terminal nor pass for ours.

use holdpoint_runtime::base::text::{escape_invisible, marks_and_padding, reveal, reveal_marks, reveal_only};
use jiff::Timestamp;
use serde_json::Value;

/// Begins each line of a quotation, so that none of them can look like a row or a prompt.
pub(crate) const MARGIN: &str = "  │ ";

/// No-break spaces, and the joiners of emoji and of some scripts. They matter in arguments, but not in prose.
const TYPOGRAPHY: [char; 5] = ['\u{a0}', '\u{202f}', '\u{200c}', '\u{200d}', '\u{fe0f}'];

pub(crate) fn prose(text: &str) -> String {
    reveal_only(text, |mark| !TYPOGRAPHY.contains(&mark.character))
}

/// On one line, with everything invisible spelled out.
pub(crate) fn line(text: &str) -> String {
    reveal(text).replace('\n', "⟦U+000A⟧").replace('\t', "⟦U+0009⟧")
}

/// Behind a margin, with long runs of blanks counted.
pub(crate) fn quote(text: &str) -> String {
    let text = text.trim_end();
    let marks = marks_and_padding(text).into_iter().filter(|mark| !TYPOGRAPHY.contains(&mark.character));
    let lines: Vec<_> = reveal_marks(text, marks).lines().map(|each| format!("{MARGIN}{each}")).collect();
    lines.join("\n")
}

/// A string as a [`line`], a list as its elements, and null as nothing.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => line(text),
        Value::Array(_) => joined(value, ", "),
        _ => json(value),
    }
}

pub(crate) fn joined(list: &Value, separator: &str) -> String {
    elements(list).iter().map(plain).collect::<Vec<_>>().join(separator)
}

pub(crate) fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn json(value: &Value) -> String {
    escape_json(&value.to_string())
}

pub(crate) fn pretty_json(value: &Value) -> String {
    escape_json(&format!("{value:#}"))
}

/// The same JSON, with invisible characters as `\u` escapes. A bare carriage return in it is only spacing.
pub(crate) fn escape_json(json: &str) -> String {
    escape_invisible(&json.replace('\r', ""))
}

/// To the second, in UTC.
pub(crate) fn time(value: &Value) -> String {
    timestamp(value).map(|time| format!("{time:.0}")).unwrap_or_default()
}

/// As in `5m ago` or `in 2d`.
pub(crate) fn relative_time(value: &Value) -> String {
    let Some(time) = timestamp(value) else { return String::new() };
    let ahead = time.as_second() - Timestamp::now().as_second();
    let span = match ahead.abs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if ahead > 0 { format!("in {span}") } else { format!("{span} ago") }
}

pub(crate) fn time_and_age(value: &Value) -> String {
    if value.is_null() { String::new() } else { format!("{} ({})", time(value), relative_time(value)) }
}

fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// The key behind a vote or an audit entry, as in `key_1, made by ann`. It is empty if there was none.
pub(crate) fn key(entry: &Value) -> String {
    match &entry["key_made_by"] {
        Value::Null => plain(&entry["key_id"]),
        maker => format!("{}, made by {}", plain(&entry["key_id"]), plain(maker)),
    }
}
