//! What each keyword takes, and what was meant by a value of another type.

use std::collections::HashSet;

use serde_json::{Number, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Schema,
    SchemaList,
    /// Schemas by name or by pattern.
    SchemaMap,
    Plain(Plain),
    /// It says which dialect this is, or what the schema is called. Neither is needed once it is read.
    Identity,
    Reference,
    /// It checks nothing, and takes any value.
    Free,
}

/// The kinds of value that hold no schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plain {
    Any,
    Count,
    Divisor,
    Flag,
    List,
    Names,
    NamesMap,
    Number,
    Text,
    Types,
}

impl Kind {
    pub(crate) fn of(keyword: &str) -> Self {
        Self::Plain(match keyword {
            "additionalItems"
            | "additionalProperties"
            | "contains"
            | "contentSchema"
            | "else"
            | "if"
            | "items"
            | "not"
            | "propertyNames"
            | "then"
            | "unevaluatedItems"
            | "unevaluatedProperties" => {
                return Self::Schema;
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => return Self::SchemaList,
            "$defs" | "definitions" | "dependencies" | "dependentSchemas" | "patternProperties"
            | "properties" => return Self::SchemaMap,
            "$anchor" | "$dynamicAnchor" | "$id" | "$recursiveAnchor" | "$schema" | "$vocabulary" | "id" => {
                return Self::Identity;
            }
            "$dynamicRef" | "$recursiveRef" | "$ref" => return Self::Reference,
            "const" => Plain::Any,
            "maxContains" | "maxItems" | "maxLength" | "maxProperties" | "minContains" | "minItems"
            | "minLength" | "minProperties" => Plain::Count,
            "multipleOf" => Plain::Divisor,
            "deprecated" | "readOnly" | "uniqueItems" | "writeOnly" => Plain::Flag,
            "enum" | "examples" => Plain::List,
            "required" => Plain::Names,
            "dependentRequired" => Plain::NamesMap,
            "exclusiveMaximum" | "exclusiveMinimum" | "maximum" | "minimum" => Plain::Number,
            "$comment" | "contentEncoding" | "contentMediaType" | "description" | "format" | "pattern"
            | "title" => Plain::Text,
            "type" => Plain::Types,
            _ => return Self::Free,
        })
    }
}

/// Whether a keyword leaves alone which values fit its schema.
pub(crate) fn only_describes(keyword: &str) -> bool {
    let notes = ["$comment", "$defs", "definitions", "deprecated", "description", "examples", "title"];
    notes.contains(&keyword) || matches!(Kind::of(keyword), Kind::Free | Kind::Identity)
}

impl Plain {
    /// The value in the form that the standard asks for, if it is clear what it means.
    pub(crate) fn read(self, value: &Value) -> Option<Value> {
        let number_if =
            |fits: fn(f64) -> bool| number(value).filter(|number| number.as_f64().is_some_and(fits));
        match self {
            Self::Any => Some(value.clone()),
            Self::Count => number_if(|count| count >= 0.0 && count.fract() == 0.0).map(Value::Number),
            Self::Divisor => number_if(|divisor| divisor > 0.0).map(Value::Number),
            Self::Flag => flag(value).map(Value::Bool),
            Self::List => value.is_array().then(|| value.clone()),
            Self::Names => distinct(value, Some),
            Self::NamesMap => {
                let lists = value.as_object()?.iter();
                lists.map(|(name, names)| Some((name.clone(), Self::Names.read(names)?))).collect()
            }
            Self::Number => number(value).map(Value::Number),
            Self::Text => value.is_string().then(|| value.clone()),
            Self::Types => match value {
                Value::String(name) => type_named(name).map(Value::from),
                Value::Array(names) if !names.is_empty() => {
                    // YAML reads an unquoted `null` as no name at all.
                    let names =
                        names.iter().map(|name| if name.is_null() { "null".into() } else { name.clone() });
                    distinct(&names.collect(), type_named)
                }
                _ => None,
            },
        }
    }
}

pub(crate) fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

fn number(value: &Value) -> Option<Number> {
    value.as_number().cloned().or_else(|| value.as_str()?.parse().ok())
}

/// One text or several, as a list without repeats.
fn distinct<'a>(value: &'a Value, read: impl Fn(&'a str) -> Option<&'a str>) -> Option<Value> {
    let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts: Vec<_> = texts.iter().map(|text| read(text.as_str()?)).collect::<Option<_>>()?;
    let mut seen = HashSet::new();
    Some(texts.into_iter().filter(|text| seen.insert(*text)).collect())
}

/// Also knows a type in Gemini's capitals, and by its name in Python.
pub(crate) fn type_named(name: &str) -> Option<&str> {
    Some(match name.to_ascii_lowercase().as_str() {
        "array" | "list" | "tuple" => "array",
        "boolean" | "bool" => "boolean",
        "integer" | "int" => "integer",
        "null" | "none" => "null",
        "number" | "float" | "double" => "number",
        "object" | "dict" => "object",
        "string" | "str" => "string",
        _ => return None,
    })
}
