//! Draws a form from a JSON Schema. It only chooses controls: the core checks whatever is sent.

use askama::Template;
use holdpoint_core::Arguments;
use holdpoint_runtime::base::text::marks;
use serde::Serialize;
use serde_json::Value;

use super::budget::Budget;
use super::text::{self, Markup};
use super::values::source;

/// How many references and wrappers are followed to a field's schema. They may form a loop.
const MAX_HOPS: usize = 8;

#[derive(Template)]
#[template(path = "form.html")]
struct Form<'a> {
    id: String,
    fields: &'a [Field],
}

#[derive(Serialize)]
pub(super) struct Field {
    /// Its key as JSON, or `None` if it is the whole value.
    key: Option<String>,
    label: String,
    hints: Vec<String>,
    control: Control,
    /// Plain text for [`Control::Text`], and otherwise JSON.
    value: String,
    choices: Vec<Choice>,
    is_required: bool,
    /// Whether it is sent even if it is empty, as text that was there before is.
    is_kept: bool,
    /// Whether its lines end in CRLF, which a text area turns into LF.
    has_crlf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Control {
    Text,
    Number,
    One,
    Several,
    Json,
}

#[derive(Serialize)]
struct Choice {
    label: String,
    source: String,
    is_chosen: bool,
}

/// The ids of its controls begin with `id`.
pub(super) fn render(id: impl ToString, fields: &[Field]) -> Markup {
    text::render(Form { id: id.to_string(), fields })
}

/// The form that answers a question, if it is within the budget.
pub(super) fn answer(root: &Value, budget: &mut Budget) -> Option<Vec<Field>> {
    let schema = resolve(root, root);
    match schema["properties"].as_object().filter(|properties| !properties.is_empty()) {
        Some(properties) => {
            let fields = properties.iter().map(|(name, property)| {
                let title = property["title"].as_str().unwrap_or(name);
                let initial = property.get("default");
                Field::of(root, property, initial).named(name, title, schema).within(budget)
            });
            fields.collect()
        }
        None => Some(vec![Field::of(root, root, root.get("default")).within(budget)?]),
    }
}

/// The form that edits a call: its arguments, then those that it could have, but none that is bound.
pub(super) fn edit(
    root: &Value,
    arguments: &Arguments,
    is_bound: impl Fn(&str) -> bool,
    budget: &mut Budget,
) -> Option<Vec<Field>> {
    let schema = resolve(root, root);
    let known = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
    let names = arguments.keys().chain(known.filter(|name| !arguments.contains_key(*name)));
    let fields = names.filter(|name| !is_bound(name)).map(|name| {
        Field::of(root, &schema["properties"][name], arguments.get(name))
            .named(name, name, schema)
            .within(budget)
    });
    fields.collect()
}

impl Field {
    fn of(root: &Value, declared: &Value, value: Option<&Value>) -> Self {
        let schema = resolve(root, declared);
        let (control, options) = match (options(schema), type_of(schema)) {
            (Some(options), _) => (Control::One, options),
            (_, Some("string")) => (Control::Text, Vec::new()),
            (_, Some("integer" | "number")) => (Control::Number, Vec::new()),
            _ => match options(resolve(root, &schema["items"])) {
                Some(options) => (Control::Several, options),
                None => (Control::Json, Vec::new()),
            },
        };
        let is_chosen = |option: &Value| match (control, value) {
            (Control::Several, Some(Value::Array(items))) => items.contains(option),
            _ => value == Some(option),
        };
        let chosen = || options.iter().map(|(_, option)| option).filter(|option| is_chosen(option));
        // An untouched control must give back the very value that it was given.
        let control = match (control, value) {
            (_, None) => control,
            (Control::One, _) if chosen().next().is_some() => control,
            (Control::Several, Some(Value::Array(items))) if chosen().eq(items) => control,
            (_, Some(Value::String(text))) if survives_a_text_area(text) => Control::Text,
            (_, Some(Value::Number(_))) => Control::Number,
            _ => Control::Json,
        };
        let choices = options.iter().map(|(label, option)| Choice {
            label: label.clone(),
            source: source(option),
            is_chosen: is_chosen(option),
        });
        Self {
            key: None,
            label: "Your answer".into(),
            hints: hints(declared, schema),
            control,
            value: match value {
                Some(Value::String(text)) if control == Control::Text => text.clone(),
                _ => value.map(source).unwrap_or_default(),
            },
            choices: choices.collect(),
            is_required: true,
            is_kept: value.is_some(),
            has_crlf: value.and_then(Value::as_str).is_some_and(|text| text.contains("\r\n")),
        }
    }

    /// Each is counted as it is drawn, since references let a small schema give a huge form.
    fn within(self, budget: &mut Budget) -> Option<Self> {
        budget.take(&self).map(|()| self)
    }

    fn named(self, name: &str, label: &str, parent: &Value) -> Self {
        let is_required =
            parent["required"].as_array().is_some_and(|all| all.iter().any(|each| each == name));
        Self { key: Some(source(&name.into())), label: label.into(), is_required, ..self }
    }
}

/// A text area shows no marks, and gives all its lines one kind of end.
fn survives_a_text_area(text: &str) -> bool {
    let crlf = text.matches("\r\n").count();
    marks(text).next().is_none() && (crlf == 0 || crlf == text.matches('\n').count())
}

/// Looks through local references, and through a choice between one schema and null.
fn resolve<'a>(root: &'a Value, mut schema: &'a Value) -> &'a Value {
    for _ in 0..MAX_HOPS {
        let referred = || root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
        let wrapped = || {
            let branches = schema.get("anyOf").or(schema.get("allOf"))?.as_array()?;
            only(branches.iter().filter(|branch| branch["type"] != "null"))
        };
        let Some(inner) = referred().or_else(wrapped) else { break };
        schema = inner;
    }
    schema
}

fn type_of(schema: &Value) -> Option<&str> {
    match &schema["type"] {
        Value::Array(types) => only(types.iter().filter(|each| *each != "null"))?.as_str(),
        other => other.as_str(),
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Every value that a schema allows, with its label, if it allows only a few.
fn options(schema: &Value) -> Option<Vec<(String, Value)>> {
    let labelled = |value: &Value, title: &Value| {
        let label = match (title.as_str(), value) {
            (Some(title), _) => title.into(),
            (_, Value::Bool(true)) => "Yes".into(),
            (_, Value::Bool(false)) => "No".into(),
            (_, Value::String(text)) => text.clone(),
            _ => value.to_string(),
        };
        (label, value.clone())
    };
    let plain = |values: &[Value]| values.iter().map(|value| labelled(value, &Value::Null)).collect();
    match (schema.get("const"), schema["enum"].as_array()) {
        (Some(value), _) => Some(plain(std::slice::from_ref(value))),
        (_, Some(values)) => Some(plain(values)),
        _ if type_of(schema) == Some("boolean") => Some(plain(&[true.into(), false.into()])),
        _ => {
            let branches = schema.get("oneOf").or(schema.get("anyOf"))?.as_array()?;
            branches.iter().map(|branch| Some(labelled(branch.get("const")?, &branch["title"]))).collect()
        }
    }
}

fn hints(declared: &Value, schema: &Value) -> Vec<String> {
    let description = declared["description"].as_str().or(schema["description"].as_str());
    let kind = match type_of(schema) {
        Some("integer") => Some("A whole number"),
        Some("number") => Some("A number"),
        _ => None,
    };
    let limits = [
        ("minimum", "At least", ""),
        ("maximum", "At most", ""),
        ("minLength", "At least", " characters"),
        ("maxLength", "At most", " characters"),
        ("format", "Format:", ""),
    ];
    let limits = limits.into_iter().filter_map(|(keyword, before, after)| {
        let limit = schema.get(keyword)?;
        Some(format!("{before} {}{after}", limit.as_str().map_or_else(|| limit.to_string(), String::from)))
    });
    description.into_iter().chain(kind).map(String::from).chain(limits).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn control(schema: Value, value: Option<Value>) -> Value {
        let root = json!({ "properties": { "a": schema }, "$defs": { "flag": { "type": "boolean" } } });
        let arguments = value.map(|value| ("a".into(), value)).into_iter().collect();
        json!(super::edit(&root, &arguments, |_| false, &mut super::Budget::HOLDS.clone()))[0]["control"]
            .take()
    }

    #[test]
    fn a_control_follows_the_schema() {
        assert_eq!(
            control(json!({ "anyOf": [{ "$ref": "#/$defs/flag" }, { "type": "null" }] }), None),
            "one"
        );
        assert_eq!(control(json!({ "type": ["integer", "null"] }), None), "number");
        assert_eq!(control(json!({ "type": "array", "items": { "enum": ["x"] } }), None), "several");
        assert_eq!(control(json!({ "$ref": "#/properties/a" }), None), "json");
    }

    #[test]
    fn a_value_that_its_control_would_alter_is_edited_as_json() {
        assert_eq!(control(json!({ "type": "string" }), Some(json!("a\r\nb\nc"))), "json");
        assert_eq!(control(json!({ "type": ["string", "null"] }), Some(Value::Null)), "json");
        assert_eq!(control(json!({ "items": { "enum": [1, 2] } }), Some(json!([2, 1]))), "json");
    }
}
