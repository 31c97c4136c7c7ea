//! JSON as a reviewer reads it: whole, with its types, and compared with an edit.

use askama::Template;
use holdpoint_core::{Arguments, Call, Decision};
use holdpoint_runtime::base::text::escape_invisible;
use serde_json::Value;

use super::budget::Budget;
use super::icon;
use super::text::{self, Markup};

const GLANCE_ARGUMENTS: usize = 4;
const GLANCE_CHARACTERS: usize = 48;

#[derive(Template)]
#[template(path = "outline.html")]
struct Outline {
    rows: Vec<Row>,
}

/// One line of a value's outline. The outline is flat, so that no depth can exhaust a template's stack.
struct Row {
    key: Option<String>,
    kind: &'static str,
    text: String,
    /// How many members follow beneath it.
    members: usize,
    /// How many objects and lists end with it.
    closes: usize,
    is_bound: bool,
}

/// A place where an edit differs, with the outline of each side that has it.
pub(super) struct Change {
    pub(super) path: String,
    pub(super) before: Option<Markup>,
    pub(super) after: Option<Markup>,
}

/// The start of some arguments, for a list. It counts whatever it leaves out.
#[derive(Template)]
#[template(path = "glance.html")]
struct Glance {
    rows: Vec<Row>,
    shortened: usize,
    omitted: usize,
}

pub(super) fn outline(value: &Value) -> Markup {
    outline_of_call(value, None)
}

/// Marks those that are bound in `call`.
pub(super) fn arguments(arguments: &Arguments, call: Option<&Call>) -> Markup {
    outline_of_call(&arguments.clone().into(), call)
}

/// An object's members stand at the top level.
fn outline_of_call(value: &Value, call: Option<&Call>) -> Markup {
    let mut rows = Vec::new();
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => {
            for (key, member) in members {
                let first = rows.len();
                add_rows(&mut rows, Some(spell_key(key)), member);
                rows[first].is_bound = call.is_some_and(|call| call.is_bound(key));
            }
        }
        None => add_rows(&mut rows, None, value),
    }
    text::render(Outline { rows })
}

fn add_rows(rows: &mut Vec<Row>, key: Option<String>, value: &Value) {
    let own = rows.len();
    rows.push(Row::of(key, value));
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, each)| add_rows(rows, Some(spell_key(key)), each))
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, each)| add_rows(rows, Some(format!("[{index}]")), each));
        }
        _ => {}
    }
    if let Some(last) = rows[own + 1..].last_mut() {
        last.closes += 1;
    }
}

impl Row {
    fn of(key: Option<String>, value: &Value) -> Self {
        let (kind, members) = match value {
            Value::Null => ("null", 0),
            Value::Bool(_) => ("boolean", 0),
            Value::Number(_) => ("number", 0),
            Value::String(_) => ("text", 0),
            Value::Array(items) => ("list", items.len()),
            Value::Object(members) => ("object", members.len()),
        };
        let text = match value {
            Value::String(text) => text.clone(),
            _ if members > 0 => String::new(),
            _ => value.to_string(),
        };
        Self { key, kind, text, members, closes: 0, is_bound: false }
    }
}

/// Quotes a key that could pass for another, for an index or for a path.
fn spell_key(key: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-$@".contains(character);
    if !key.is_empty() && key.chars().all(is_plain) { key.into() } else { Value::from(key).to_string() }
}

pub(super) fn glance(arguments: &Arguments) -> Markup {
    let mut shortened = 0;
    let rows = arguments.iter().take(GLANCE_ARGUMENTS).map(|(key, value)| {
        let (key, row) = (spell_key(key), Row::of(None, value));
        let (short_key, text) = (text::abridge(&key), text::shorten(&row.text, GLANCE_CHARACTERS));
        shortened += usize::from(short_key != key || text != row.text);
        Row { key: Some(short_key), text, ..row }
    });
    let rows: Vec<_> = rows.collect();
    text::render(Glance { omitted: arguments.len() - rows.len(), rows, shortened })
}

/// The [`changes`] that a decision makes to the arguments that it was `asked` about.
pub(super) fn edits(
    asked: &Arguments,
    decision: Option<&Decision>,
    budget: &mut Budget,
) -> Option<Vec<Change>> {
    let Some(edited) = decision.and_then(Decision::edit) else { return Some(Vec::new()) };
    changes(&asked.clone().into(), &edited.clone().into(), budget)
}

/// `None` if they exceed the budget.
pub(super) fn changes(before: &Value, after: &Value, budget: &mut Budget) -> Option<Vec<Change>> {
    let mut changes = Vec::new();
    compare(&mut changes, budget, &String::new, Some(before), Some(after))?;
    Some(changes)
}

/// A path may be long, so it is spelled only where something differs.
fn compare(
    changes: &mut Vec<Change>,
    budget: &mut Budget,
    path: &dyn Fn() -> String,
    before: Option<&Value>,
    after: Option<&Value>,
) -> Option<()> {
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let path = path();
            let dot = if path.is_empty() { "" } else { "." };
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let inner = || format!("{path}{dot}{}", spell_key(key));
                compare(changes, budget, &inner, old.get(key), new.get(key))?;
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let path = path();
            for index in 0..old.len().max(new.len()) {
                compare(changes, budget, &|| format!("{path}[{index}]"), old.get(index), new.get(index))?;
            }
        }
        _ => {
            let path = path();
            budget.take(&(&path, before, after))?;
            changes.push(Change { path, before: before.map(outline), after: after.map(outline) });
        }
    }
    Some(())
}

/// JSON text that comes back unchanged from an attribute or a text area, since nothing in it is invisible.
pub(super) fn source(value: &Value) -> String {
    escape_invisible(&format!("{value:#}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Budget, changes, source};

    #[test]
    fn a_change_is_named_by_a_path_that_no_key_can_imitate() {
        let before = json!({ "a": { "b": 1, "c": [1, 2] }, "a.b": 1, "gone": null });
        let after = json!({ "a": { "b": "1", "c": [1] }, "a.b": 2, "new": {} });
        let found = changes(&before, &after, &mut Budget::HOLDS.clone()).unwrap();
        let found: Vec<_> = found
            .iter()
            .map(|each| (&*each.path, u8::from(each.before.is_some()), u8::from(each.after.is_some())))
            .collect();
        assert_eq!(
            found,
            [("a.b", 1, 1), ("a.c[1]", 1, 0), ("\"a.b\"", 1, 1), ("gone", 1, 0), ("new", 0, 1)]
        );
    }

    #[test]
    fn source_reads_back_as_the_same_value() {
        let value = json!({ "k\u{200b}": ["\u{202e}\r\u{7f}\u{e0041}", u64::MAX] });
        assert!(source(&value).is_ascii());
        assert_eq!(serde_json::from_str::<Value>(&source(&value)).unwrap(), value);
    }
}
