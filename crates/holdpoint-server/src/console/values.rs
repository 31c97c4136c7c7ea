//! JSON as a reviewer reads it: whole, with its types, and compared with an edit.

use holdpoint_runtime::base::text::escape_invisible;
use serde::Serialize;
use serde_json::Value;

use super::room::Room;
use super::text::shorten;

const GLANCE_ARGUMENTS: usize = 4;
const GLANCE_CHARACTERS: usize = 48;
const ABRIDGED_CHARACTERS: usize = 500;
/// The fields of holds, decisions and audit entries that have JSON from outside.
const BULK: [&str; 5] = ["arguments", "requested_arguments", "payload", "schema", "value"];

/// One line of a value's outline. The outline is flat, so that no depth can exhaust a template's stack.
#[derive(Serialize)]
pub(super) struct Row {
    key: Option<String>,
    kind: &'static str,
    text: String,
    /// How many members follow beneath it.
    members: usize,
    /// How many objects and lists end with it.
    closes: usize,
    is_bound: bool,
}

/// A place where an edit differs. A side that lacks it has no rows.
#[derive(Serialize)]
pub(super) struct Change {
    path: String,
    before: Vec<Row>,
    after: Vec<Row>,
}

/// The start of some arguments, for a list. It counts whatever it leaves out.
#[derive(Serialize)]
pub(super) struct Glance {
    rows: Vec<Row>,
    shortened: usize,
    omitted: usize,
}

pub(super) fn outline(value: &Value) -> Vec<Row> {
    outline_with(value, |_| false)
}

/// An object's members stand at the top level, where some may be bound.
pub(super) fn outline_with(value: &Value, is_bound: impl Fn(&str) -> bool) -> Vec<Row> {
    let mut rows = Vec::new();
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => {
            for (key, member) in members {
                let first = rows.len();
                add_rows(&mut rows, Some(spell_key(key)), member);
                rows[first].is_bound = is_bound(key);
            }
        }
        None => add_rows(&mut rows, None, value),
    }
    rows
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

pub(super) fn glance(arguments: &Value) -> Glance {
    let members = arguments.as_object().into_iter().flatten();
    let mut rows: Vec<_> = members
        .clone()
        .take(GLANCE_ARGUMENTS)
        .map(|(key, value)| Row::of(Some(spell_key(key)), value))
        .collect();
    let mut shortened = 0;
    for row in &mut rows {
        let has_long_key = row.key.as_mut().is_some_and(|key| shorten(key, ABRIDGED_CHARACTERS));
        shortened += usize::from(shorten(&mut row.text, GLANCE_CHARACTERS) || has_long_key);
    }
    Glance { omitted: members.count() - rows.len(), rows, shortened }
}

/// A hold or an audit entry without its bulk, for where it is only named. Long texts end in an ellipsis.
pub(super) fn abridged(mut value: Value) -> Value {
    abridge(&mut value);
    value
}

fn abridge(value: &mut Value) {
    match value {
        Value::String(text) => drop(shorten(text, ABRIDGED_CHARACTERS)),
        Value::Array(items) => items.iter_mut().for_each(abridge),
        Value::Object(members) => {
            for (key, member) in members {
                if BULK.contains(&key.as_str()) { *member = Value::Null } else { abridge(member) }
            }
        }
        _ => {}
    }
}

/// `None` if there is no room for them all.
pub(super) fn changes(before: &Value, after: &Value, room: &mut Room) -> Option<Vec<Change>> {
    let mut changes = Vec::new();
    compare(&mut changes, room, &String::new, Some(before), Some(after))?;
    Some(changes)
}

/// A path may be long, so it is spelled only where something differs.
fn compare(
    changes: &mut Vec<Change>,
    room: &mut Room,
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
                compare(
                    changes,
                    room,
                    &|| format!("{path}{dot}{}", spell_key(key)),
                    old.get(key),
                    new.get(key),
                )?;
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            let path = path();
            for index in 0..old.len().max(new.len()) {
                compare(changes, room, &|| format!("{path}[{index}]"), old.get(index), new.get(index))?;
            }
        }
        _ => {
            let (path, side) = (path(), |value: Option<&Value>| value.map(outline).unwrap_or_default());
            room.take(&(&path, before, after))?;
            changes.push(Change { path, before: side(before), after: side(after) });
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

    use super::{Room, changes, source};

    #[test]
    fn a_change_is_named_by_a_path_that_no_key_can_imitate() {
        let before = json!({ "a": { "b": 1, "c": [1, 2] }, "a.b": 1, "gone": null });
        let after = json!({ "a": { "b": "1", "c": [1] }, "a.b": 2, "new": {} });
        let found = changes(&before, &after, &mut Room::HOLDS.clone()).unwrap();
        let found: Vec<_> =
            found.iter().map(|each| (&*each.path, each.before.len(), each.after.len())).collect();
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
