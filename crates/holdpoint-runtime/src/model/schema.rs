//! Fits a tool's schema to what providers accept. Arguments are still checked against the whole.

use std::collections::HashSet;

use holdpoint_core::weight_of;
use serde_json::{Map, Value, json};

/// How many parts of one root are merged. References can form a cycle, or fan out without end.
const MAX_PARTS: usize = 128;
/// Merging copies a part, so a heavy one counts once more for each this much.
const PART_WEIGHT: usize = 128 << 10;

const REFUSED_AT_ROOT: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"];

/// The schema as a plain object with `properties`, or `None` if no object can satisfy it.
pub(super) fn adapt(original: &Value) -> Option<Value> {
    let shape = Shape::of(original, original, &mut { MAX_PARTS })?;
    let mut root = original.as_object().cloned().unwrap_or_default();
    for keyword in REFUSED_AT_ROOT {
        root.remove(keyword);
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), shape.properties.into());
    if !shape.required.is_empty() {
        root.insert("required".into(), shape.required.into());
    }
    let mut root = Value::Object(root);
    for_each_schema(&mut root, &mut mend);
    Some(root)
}

/// The fields of the objects that a schema allows.
#[derive(Default)]
struct Shape<'a> {
    properties: Map<String, Value>,
    required: Vec<&'a str>,
}

impl<'a> Shape<'a> {
    fn of(schema: &'a Value, root: &'a Value, budget: &mut usize) -> Option<Self> {
        if *schema == false || !(schema["type"].is_null() || has_type(schema, "object")) {
            return None;
        }
        let mut shape = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list(&schema["required"]).filter_map(Value::as_str).collect(),
        };
        let mut shape_of = |part: &'a Value| {
            let copied = || weight_of(&part["properties"]) + weight_of(&part["required"]);
            let left = budget.checked_sub(1).and_then(|left| left.checked_sub(copied() / PART_WEIGHT));
            *budget = left.unwrap_or(0);
            if left.is_none() {
                return Some(Self::default());
            }
            Self::of(part, root, budget)
        };
        let target = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
        for part in target.into_iter().chain(list(&schema["allOf"])) {
            shape.and(shape_of(part)?);
        }
        for branches in [&schema["anyOf"], &schema["oneOf"]].into_iter().filter_map(Value::as_array) {
            shape.and(branches.iter().filter_map(&mut shape_of).reduce(Self::or)?);
        }
        let mut seen = HashSet::new();
        shape.required.retain(|name| seen.insert(*name));
        Some(shape)
    }

    fn and(&mut self, other: Self) {
        for (name, schema) in other.properties {
            self.properties.entry(name).or_insert(schema);
        }
        self.required.extend(other.required);
    }

    fn or(mut self, other: Self) -> Self {
        for (name, theirs) in other.properties {
            match self.properties.get_mut(&name) {
                None => drop(self.properties.insert(name, theirs)),
                Some(ours) if *ours == theirs => {}
                Some(ours) => match ours.get_mut("anyOf") {
                    Some(Value::Array(options)) if options.contains(&theirs) => {}
                    Some(Value::Array(options)) => options.push(theirs),
                    _ => *ours = json!({"anyOf": [ours.take(), theirs]}),
                },
            }
        }
        let theirs: HashSet<_> = other.required.into_iter().collect();
        self.required.retain(|name| theirs.contains(name));
        self
    }
}

/// Mends what providers refuse at any depth: an array without `items`, and a reference to a removed part.
fn mend(keywords: &mut Map<String, Value>) {
    if keywords.get("type").is_some_and(|types| includes(types, "array")) {
        keywords.entry("items").or_insert_with(|| json!({}));
    }
    let target = keywords.get("$ref").and_then(|path| path.as_str()?.strip_prefix("#/")?.split('/').next());
    if target.is_some_and(|keyword| REFUSED_AT_ROOT.contains(&keyword)) {
        keywords.remove("$ref");
    }
}

/// Visits a schema of draft 2020-12, and then those inside it.
pub(super) fn for_each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    visit(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependencies"
                | "dependentSchemas",
                Value::Object(schemas),
            ) => schemas.values_mut().for_each(|schema| for_each_schema(schema, visit)),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(|schema| for_each_schema(schema, visit));
            }
            ("items" | "additionalProperties" | "contains" | "not" | "if" | "then" | "else", schema) => {
                for_each_schema(schema, visit);
            }
            _ => {}
        }
    }
}

pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    includes(&schema["type"], name)
}

fn includes(types: &Value, name: &str) -> bool {
    types == name || list(types).any(|each| each == name)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
