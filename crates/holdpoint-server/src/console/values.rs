//! JSON as a reviewer reads it: whole, with its types, and compared with an edit.

use askama::Template;
use holdpoint_core::{Arguments, Call, Decision};
use holdpoint_runtime::base::code::{Language, MAX_COMPARED_LINES, Replacement};
pub(super) use holdpoint_runtime::base::table::spell_key;
use holdpoint_runtime::base::text::escape_invisible;
use serde_json::{Map, Value};

use super::budget::Budget;
use super::text::{self, Markup};
use super::{code, icon};

const GLANCE_ARGUMENTS: usize = 4;
const GLANCE_CHARACTERS: usize = 48;

#[derive(Template)]
#[template(path = "outline.html")]
struct Outline {
    rows: Vec<Row>,
    /// How many more lines may be laid out as code. Beyond that, code is plain text.
    lines_left: usize,
}

/// One line of a value's outline. The outline is flat, so that no depth can exhaust a template's stack.
struct Row {
    key: Option<String>,
    kind: &'static str,
    text: String,
    /// What stands for `text`, if that is code or an edit.
    code: Option<Markup>,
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
    let mut outline = Outline { rows: Vec::new(), lines_left: MAX_COMPARED_LINES };
    match value.as_object().filter(|members| !members.is_empty()) {
        Some(members) => outline.add_members(members, call),
        None => outline.add(None, value),
    }
    text::render(outline)
}

impl Outline {
    fn add(&mut self, key: Option<String>, value: &Value) {
        let own = self.rows.len();
        self.rows.push(Row::of(key, value));
        match value {
            Value::Object(members) => self.add_members(members, None),
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, each)| self.add(Some(format!("[{index}]")), each));
            }
            _ => {}
        }
        if let Some(last) = self.rows[own + 1..].last_mut() {
            last.closes += 1;
        }
    }

    /// A text and its replacement share one row.
    fn add_members(&mut self, members: &Map<String, Value>, call: Option<&Call>) {
        let is_bound = |key: &str| call.is_some_and(|call| call.is_bound(key));
        let edit =
            Replacement::among(members).filter(|edit| !is_bound(edit.names.0) && !is_bound(edit.names.1));
        let edit = edit.filter(|edit| self.take_lines(edit.before) && self.take_lines(edit.after));
        let edit = edit.and_then(|edit| Some((edit.names, code::comparison(edit.before, edit.after)?)));
        for (key, member) in members {
            if edit.as_ref().is_some_and(|((old, new), _)| key == old || key == new) {
                continue;
            }
            let own = self.rows.len();
            self.add(Some(spell_key(key)), member);
            self.rows[own].is_bound = is_bound(key);
            if let Some(text) = member.as_str()
                && let Some(language) = Language::of(key, text).filter(|_| self.take_lines(text))
            {
                (self.rows[own].kind, self.rows[own].code) =
                    (language.name(), Some(code::listing(language, text)));
            }
        }
        if let Some(((old, new), lines)) = edit {
            let row = Row::of(Some(format!("{old} → {new}")), &Value::Null);
            self.rows.push(Row { kind: "edit", code: Some(lines), ..row });
        }
    }

    fn take_lines(&mut self, text: &str) -> bool {
        self.lines_left
            .checked_sub(text.split('\n').count())
            .inspect(|left| self.lines_left = *left)
            .is_some()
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
        Self { key, kind, text, code: None, members, closes: 0, is_bound: false }
    }
}

pub(super) fn glance(arguments: &Map<String, Value>) -> Markup {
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
