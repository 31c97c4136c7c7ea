//! Reads the regular expressions that only JavaScript's lenient syntax allows.

use std::borrow::Cow;

use jsonschema_regex::{is_valid_ecma_regex, to_rust_regex};

/// The pattern in the syntax that JSON Schema prescribes, or `None` if it is no regular expression.
pub(crate) fn standard(pattern: &str) -> Option<Cow<'_, str>> {
    let pattern = without_slashes(pattern);
    // The engine would take these two for the edges of a word.
    let is_standard = is_valid_ecma_regex(&pattern) && !pattern.contains(r"\<") && !pattern.contains(r"\>");
    if is_standard && to_rust_regex(&pattern).is_ok() {
        return Some(pattern);
    }
    Some(respell(&pattern).into()).filter(|pattern: &Cow<'_, str>| to_rust_regex(pattern).is_ok())
}

/// Unwraps a literal such as `/^a$/i`. Only an anchor inside its slashes tells it from a path.
fn without_slashes(pattern: &str) -> Cow<'_, str> {
    let Some((body, flags)) = pattern.strip_prefix('/').and_then(|rest| rest.rsplit_once('/')) else {
        return pattern.into();
    };
    let is_anchored = body.starts_with('^') || (body.ends_with('$') && !body.ends_with(r"\$"));
    if !is_anchored || !flags.chars().all(|flag| "gimu".contains(flag)) {
        return pattern.into();
    }
    match flags.replace(['g', 'u'], "").as_str() {
        "" => body.into(),
        flags => format!("(?{flags}){body}").into(),
    }
}

fn respell(pattern: &str) -> String {
    let (mut respelt, mut rest, mut in_class) = (String::new(), pattern, false);
    let mut follows_set = false;
    while let Some(first) = rest.chars().next() {
        let (length, replacement): (usize, Option<Cow<'_, str>>) = match first {
            '\\' => escape(rest),
            '[' if !in_class && rest.starts_with("[^]") => (3, Some(r"[\s\S]".into())),
            '[' | ']' => {
                in_class = first == '[';
                (1, None)
            }
            // A set such as `\w` cannot begin or end a range.
            '-' if in_class && (follows_set || starts_with_set(&rest[1..])) => (1, Some(r"\-".into())),
            '{' if !in_class && !starts_with_count(rest) => (1, Some(r"\{".into())),
            other => (other.len_utf8(), None),
        };
        respelt.push_str(replacement.as_deref().unwrap_or(&rest[..length]));
        follows_set = starts_with_set(rest);
        rest = &rest[length..];
    }
    respelt
}

/// The length of the escape that begins a text, and what replaces it.
fn escape(text: &str) -> (usize, Option<Cow<'_, str>>) {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let pair = unit(0).zip(unit(6)).and_then(|pair| char::decode_utf16([pair.0, pair.1]).next()?.ok());
    if let Some(character) = pair.filter(|character| character.len_utf16() == 2) {
        return (12, Some(character.to_string().into()));
    }
    match text[1..].chars().next() {
        None => (1, None),
        Some('p' | 'P' | 'u' | 'x') if text[2..].starts_with('{') => {
            (text.find('}').map_or(text.len(), |end| end + 1), None)
        }
        // Python's end of the text.
        Some('Z') => (2, Some("$".into())),
        Some(plain) if matches!(plain, '<' | '>') || !plain.is_ascii() => {
            (1 + plain.len_utf8(), Some(plain.to_string().into()))
        }
        Some(_) => (2, None),
    }
}

fn starts_with_set(text: &str) -> bool {
    text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']))
}

fn starts_with_count(text: &str) -> bool {
    let rest = text[1..].trim_start_matches(|character: char| character.is_ascii_digit() || character == ',');
    rest.starts_with('}') && rest.len() + 1 < text.len()
}
