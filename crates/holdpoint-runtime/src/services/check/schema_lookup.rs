//! Finds what a tool's schema says about one of its arguments.

use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

/// How many schemas are read in search of a floor. References may go round in circles.
const MAX_VISITS: u32 = 256;

/// What a schema says about one value.
pub(super) enum Found<'a> {
    /// These schemas describe it.
    Declared(Vec<&'a Value>),
    /// The step at `depth` is none of the `known` properties. Unless the schema forbids others, a model
    /// could still send it.
    Undeclared { depth: usize, known: Vec<&'a str>, is_forbidden: bool },
    /// Anything may be there.
    Unspecified,
}

/// In `path`, `None` stands for any element.
pub(super) fn find<'a>(root: &'a Value, path: &[Option<&str>]) -> Found<'a> {
    let mut schemas = vec![root];
    for (depth, step) in path.iter().enumerate() {
        let outer = with_branches(root, schemas);
        let inner = outer.iter().filter_map(|schema| match step {
            Some(name) => schema["properties"].get(name),
            None => schema.get("items"),
        });
        schemas = inner.collect();
        if schemas.is_empty() {
            let known = step.and_then(|_| all_properties(&outer));
            let mut objects = outer.iter().filter(|schema| schema["properties"].is_object());
            let is_forbidden = objects.all(|schema| schema["additionalProperties"] == false);
            return known.map_or(Found::Unspecified, |known| Found::Undeclared {
                depth,
                known,
                is_forbidden,
            });
        }
    }
    Found::Declared(schemas)
}

/// Whether a schema within `root` rules out a negative number.
pub(super) fn has_floor(root: &Value, schema: &Value) -> bool {
    search_floor(root, schema, &mut 0)
}

fn search_floor(root: &Value, schema: &Value, visits: &mut u32) -> bool {
    *visits += 1;
    if *visits > MAX_VISITS {
        return false;
    }
    let is_floor = |key| schema[key].as_f64().is_some_and(|bound| bound >= 0.0);
    let mut search = |inner| search_floor(root, inner, visits);
    let mut unions = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    ["minimum", "exclusiveMinimum"].into_iter().any(is_floor)
        || ["enum", "const"].into_iter().any(|key| schema.get(key).is_some())
        || schema["type"] == "null"
        || referent(root, schema)
            .into_iter()
            .chain(schema["allOf"].as_array().into_iter().flatten())
            .any(&mut search)
        || unions.any(|branches| branches.iter().all(&mut search))
}

fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// These schemas, and all that they refer to or combine.
fn with_branches<'a>(root: &'a Value, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    while let Some(schema) = pending.pop() {
        if seen.insert(ptr::from_ref(schema)) {
            all.push(schema);
            pending.extend(referent(root, schema));
            pending.extend(
                ["allOf", "anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten(),
            );
            pending.extend(["then", "else"].iter().filter_map(|key| schema.get(key)));
        }
    }
    all
}

/// Gives `None` if there may be others. Most schemas allow more without meaning to, so that must be said.
fn all_properties<'a>(schemas: &[&'a Value]) -> Option<Vec<&'a str>> {
    let invites_more = |schema: &&Value| {
        schema.get("patternProperties").is_some()
            || schema.get("additionalProperties").is_some_and(|more| *more != false)
    };
    let tables: Vec<_> = schemas.iter().filter_map(|schema| schema["properties"].as_object()).collect();
    let is_closed = !tables.is_empty() && !schemas.iter().any(invites_more);
    is_closed.then(|| tables.into_iter().flat_map(|table| table.keys().map(String::as_str)).collect())
}
