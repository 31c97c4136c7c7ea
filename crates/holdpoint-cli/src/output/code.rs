//! The arguments that are code or edits once more, without JSON's escapes.

use holdpoint_runtime::base::code::{Language, Line, Replacement, compare_lines, list_lines};
use holdpoint_runtime::base::text::reveal_marks;
use serde_json::Value;

use super::layout::Details;
use super::text;

pub(super) fn add(details: &mut Details, arguments: &Value) {
    match arguments {
        Value::Array(items) => items.iter().for_each(|item| add(details, item)),
        Value::Object(members) => {
            if let Some(Replacement { names: (old, new), before, after }) = Replacement::among(members)
                && let Some(lines) = compare_lines(before, after)
            {
                details.quote(&format!("From {old} to {new}"), &signed(&lines));
            }
            for (name, value) in members {
                match value.as_str().and_then(|code| Some((Language::of(name, code)?, code))) {
                    Some((language, code)) => {
                        details.quote(
                            &format!("The argument {}, as {}", text::line(name), language.name()),
                            &list_lines(language, code).iter().map(spell).collect::<Vec<_>>().join("\n"),
                        );
                    }
                    None => add(details, value),
                }
            }
        }
        _ => {}
    }
}

/// Each line after its `-`, `+` or space.
pub(super) fn signed(lines: &[Line<'_>]) -> String {
    lines.iter().map(|line| format!("{} {}\n", line.difference.sign(), spell(line))).collect()
}

fn spell(line: &Line<'_>) -> String {
    reveal_marks(line.text, line.marks.iter().copied())
}
