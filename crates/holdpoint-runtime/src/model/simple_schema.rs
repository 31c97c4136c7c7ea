//! Reduces a tool's schema to the few keywords that every provider takes. Arguments are still checked against the whole.

use holdpoint_core::{json_size, weight_of};
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 8;
/// Azure's limit on a description.
const MAX_DESCRIPTION_CHARS: usize = 1024;
/// What it costs to look at one part. References can fan out without end.
const PART_WEIGHT: usize = 64;

/// These are kept as words in the description.
const TOLD: [&str; 13] = [
    "const",
    "default",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
];

/// Each value gets one `type`, with its `description`, `properties`, `required`, `items` and a textual `enum`.
pub(super) fn simplify(root: &Value) -> Value {
    Simplifier { root, budget: (64 << 10) + 2 * weight_of(root) }.choice(vec![root], 0)
}

pub(super) fn shorten(description: &str) -> &str {
    description.char_indices().nth(MAX_DESCRIPTION_CHARS).map_or(description, |(end, _)| &description[..end])
}

struct Simplifier<'a> {
    root: &'a Value,
    budget: usize,
}

/// A schema, and whether it applies for certain, unlike one branch of a union.
type Part<'a> = (&'a Value, bool);

impl<'a> Simplifier<'a> {
    /// One schema for a value that fits any of these. Where their types differ, the first counts.
    fn choice(&mut self, schemas: Vec<&'a Value>, depth: usize) -> Value {
        let mut parts = self.parts(schemas);
        let kind = parts.iter().find_map(|(part, _)| type_of(part)).unwrap_or("string");
        parts.retain(|(part, _)| type_of(part).is_none_or(|other| other == kind));
        let mut simple = json!({ "type": kind });
        let options = text_options(&parts);
        if let Some(description) = describe(&parts, options.is_some()) {
            simple["description"] = description.into();
        }
        if let Some(options) = options {
            simple["enum"] = options;
        }
        self.budget = self.budget.saturating_sub(json_size(&simple));
        if depth >= MAX_DEPTH {
            parts.clear();
        }
        match kind {
            "array" => {
                let items =
                    parts.iter().flat_map(|(part, _)| list(&part["prefixItems"]).chain(part.get("items")));
                simple["items"] = self.choice(items.collect(), depth + 1);
            }
            "object" => self.add_properties(&mut simple, &parts, depth),
            _ => {}
        }
        simple
    }

    fn add_properties(&mut self, simple: &mut Value, parts: &[Part<'a>], depth: usize) {
        let mut properties = Map::new();
        for name in parts.iter().filter_map(|(part, _)| part["properties"].as_object()).flat_map(Map::keys) {
            self.budget = self.budget.saturating_sub(name.len() + parts.len());
            if self.budget == 0 && depth > 0 {
                break;
            }
            if !properties.contains_key(name) {
                let schemas = parts.iter().filter_map(|(part, _)| part["properties"].get(name));
                properties.insert(name.clone(), self.choice(schemas.collect(), depth + 1));
            }
        }
        let certain = parts.iter().filter(|(_, is_certain)| *is_certain);
        let mut required: Vec<_> =
            certain.flat_map(|(part, _)| list(&part["required"])).filter_map(Value::as_str).collect();
        self.budget = self.budget.saturating_sub(required.len());
        required.retain(|name| properties.contains_key(*name));
        required.sort_unstable();
        required.dedup();
        if !required.is_empty() {
            simple["required"] = required.into();
        }
        simple["properties"] = properties.into();
    }

    /// These schemas with all that they refer to or combine, less those that allow only null.
    fn parts(&mut self, schemas: Vec<&'a Value>) -> Vec<Part<'a>> {
        let is_alone = schemas.len() == 1;
        let mut parts: Vec<Part<'a>> = schemas.into_iter().map(|schema| (schema, is_alone)).collect();
        let mut next = 0;
        while let Some(&(schema, is_certain)) = parts.get(next).filter(|_| self.budget > 0) {
            let target = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
            let branches: Vec<_> = list(&schema["anyOf"])
                .chain(list(&schema["oneOf"]))
                .filter(|branch| branch["type"] != "null")
                .collect();
            let (before, is_only) = (parts.len(), branches.len() == 1);
            parts.extend(target.into_iter().chain(list(&schema["allOf"])).map(|part| (part, is_certain)));
            parts.extend(branches.into_iter().map(|branch| (branch, is_certain && is_only)));
            self.budget = self.budget.saturating_sub(PART_WEIGHT * (1 + parts.len() - before));
            next += 1;
        }
        parts
    }
}

fn type_of(schema: &Value) -> Option<&str> {
    let named =
        list(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str).find(|name| *name != "null");
    named.or_else(|| match schema.get("const").unwrap_or(&schema["enum"][0]) {
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        _ if schema.get("properties").is_some() => Some("object"),
        _ => schema.get("items").map(|_| "array"),
    })
}

/// The texts that the parts allow, if they allow nothing else. Gemini takes no other `enum`.
fn text_options(parts: &[Part<'_>]) -> Option<Value> {
    let mut options = Vec::new();
    for (part, _) in parts.iter().filter(|(part, _)| type_of(part).is_some()) {
        let allowed =
            part.get("const").map(std::slice::from_ref).or(part["enum"].as_array().map(Vec::as_slice))?;
        for option in allowed.iter().filter(|option| !option.is_null()) {
            options.push(option.as_str()?);
        }
    }
    options.sort_unstable();
    options.dedup();
    (!options.is_empty()).then(|| options.into())
}

fn describe(parts: &[Part<'_>], has_options: bool) -> Option<String> {
    let own =
        parts.iter().find_map(|(part, _)| part["description"].as_str()).map(|text| shorten(text).to_owned());
    let told = TOLD.iter().filter(|keyword| !has_options || !["const", "enum"].contains(keyword)).filter_map(
        |keyword| {
            let value =
                parts.iter().filter(|(_, is_certain)| *is_certain).find_map(|(part, _)| part.get(keyword))?;
            Some(format!("({keyword}: {value})"))
        },
    );
    let whole = own.into_iter().chain(told).reduce(|all, next| format!("{all} {next}"))?;
    Some(shorten(&whole).into())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
