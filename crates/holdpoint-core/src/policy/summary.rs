//! The one line that says what a call does, as in "Refund 480 EUR for order B2".

use std::fmt;

use serde_json::Value;

use crate::model::Arguments;

/// A model chooses the values, and a long one must not push the operator's words out of sight.
const MAX_VALUE_CHARACTERS: usize = 60;

/// Text in which `{name}` or `{name.field}` stands for an argument. `{{` and `}}` are braces.
#[derive(Clone, Debug)]
pub struct SummaryTemplate(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(char),
    /// An argument's name, and the keys or indexes that lead into it.
    Argument(String, Vec<String>),
}

/// The summary of one call. It keeps the model's values apart from the operator's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary(pub Vec<SummaryPart>);

/// A stretch of a [`Summary`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SummaryPart {
    /// The operator's.
    Words(String),
    /// An argument, in quotes unless it is clear where it ends.
    Value(String),
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(SummaryPart::Words(text) | SummaryPart::Value(text))| f.write_str(text))
    }
}

impl SummaryTemplate {
    /// Reads a template, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.trim().is_empty() || text.trim().contains('\n') {
            return Err("a summary is one line of text");
        }
        let (mut pieces, mut rest) = (Vec::new(), text.trim());
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match character {
                '{' | '}' if rest.starts_with(character) => {
                    pieces.push(Piece::Text(character));
                    rest = &rest[1..];
                }
                '{' => {
                    let (path, after) = rest.split_once('}').ok_or("a `{` is never closed")?;
                    let mut keys: Vec<_> = path.trim().split('.').map(String::from).collect();
                    if keys.iter().any(|key| key.is_empty() || key.contains('{')) {
                        return Err("a pair of braces names no argument");
                    }
                    pieces.push(Piece::Argument(keys.remove(0), keys));
                    rest = after;
                }
                '}' => return Err("a `}` closes nothing"),
                _ => pieces.push(Piece::Text(character)),
            }
        }
        Ok(Self(pieces))
    }

    /// The names of the arguments that it reads.
    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Argument(name, _) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    /// The summary of a call, unless it lacks a value.
    pub fn fill(&self, arguments: &Arguments) -> Option<Summary> {
        let mut parts = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(character) => match parts.last_mut() {
                    Some(SummaryPart::Words(words)) => words.push(*character),
                    _ => parts.push(SummaryPart::Words(character.to_string())),
                },
                Piece::Argument(name, keys) => {
                    let value = keys.iter().try_fold(arguments.get(name)?, |value, key| match value {
                        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
                        _ => value.get(key),
                    })?;
                    parts.push(SummaryPart::Value(spell(value)?));
                }
            }
        }
        Some(Summary(parts))
    }
}

fn spell(value: &Value) -> Option<String> {
    let is_in_word = |character: char| character.is_alphanumeric() || "-_.@/+".contains(character);
    let (whole, is_delimited) = match value {
        Value::Null => return None,
        Value::String(text) => (text.clone(), !text.is_empty() && text.chars().all(is_in_word)),
        _ => (value.to_string(), true),
    };
    let mut characters = whole.chars().filter(|character| *character != '\r');
    let kept = characters.by_ref().take(MAX_VALUE_CHARACTERS).collect::<String>().replace('\n', "↵");
    let ellipsis = if characters.next().is_some() { "…" } else { "" };
    if is_delimited && ellipsis.is_empty() {
        return Some(kept);
    }
    Some(format!("\"{}{ellipsis}\"", kept.replace('\\', "\\\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SummaryTemplate;

    #[test]
    fn a_value_is_quoted_unless_it_is_clear_where_it_ends() {
        let template = SummaryTemplate::parse("Move from {from} to bob").unwrap();
        for (value, shown) in [
            (json!("B2"), "B2"),
            (json!("ann@example.com"), "ann@example.com"),
            (json!(-4.5), "-4.5"),
            (json!(["a b"]), r#"["a b"]"#),
            (json!(""), r#""""#),
            (json!("cash to ann (not"), r#""cash to ann (not""#),
            (json!(r#"a" to "b\"#), r#""a\" to \"b\\""#),
        ] {
            let arguments = serde_json::from_value(json!({ "from": value })).unwrap();
            assert_eq!(template.fill(&arguments).unwrap().to_string(), format!("Move from {shown} to bob"));
        }
    }
}
