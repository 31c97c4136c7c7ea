//! Rewrites a schema of any dialect in draft 2020-12, as its author meant it.
//!
//! What cannot be understood is skipped, in such a way that no value is refused for it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::rc::Rc;

use jsonschema::Draft;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::cost::CopyBudget;
use crate::keywords::{Kind, Plain, flag, only_describes, type_named};
use crate::patterns;
use crate::references::{Index, Scope, escaped};

const SENSELESS: &str = "has a value that it cannot take";
const NO_PATTERN: &str = "is not a regular expression that can be used";
const DANGLING: &str = "refers to nothing in the schema";
const TOO_MANY_COPIES: &str = "is one of too many references to parts that overlap";
const DEPENDENT: &str = "may depend on a keyword that is skipped";

const BOUNDS: [(&str, &str); 2] = [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")];

const NOT_IN_FRAGMENT: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Why each keyword was skipped, by its JSON pointer.
pub(crate) type Skipped = BTreeMap<String, &'static str>;

pub(crate) struct Reading {
    pub(crate) schema: Value,
    pub(crate) skipped: Skipped,
}

/// `unusable` has the patterns, as they are read, that cannot be compiled.
pub(crate) fn read(root: &Value, unusable: &HashSet<&str>) -> Reading {
    let first = Reader::read(root, unusable, Skipped::new());
    if first.skipped.is_empty() {
        return first;
    }
    // Under `not`, `if` or `oneOf`, a check that is gone would refuse more values, so those must go too.
    let Reading { schema, skipped } = first;
    drop(schema);
    Reader::read(root, unusable, skipped)
}

/// Where such a reference leads depends on the way to it, so no reading is as exact as the schema itself.
pub(crate) fn has_dynamic_reference(root: &Value) -> bool {
    has_key(root, |key| matches!(key, "$dynamicRef" | "$recursiveRef"))
}

/// The draft that a schema says it is of, if that is one from before 2019.
pub(crate) fn old_draft(root: &Value) -> Option<Draft> {
    Some(Draft::default().detect(root))
        .filter(|draft| matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7))
}

/// Where a schema was written, and where it goes, as JSON pointers.
#[derive(Clone)]
struct Place<'a> {
    from: String,
    to: String,
    scope: Rc<Scope<'a>>,
}

impl Place<'_> {
    fn step(&self, from: &str, to: &str) -> Self {
        let (from, to) = (below(&self.from, from), below(&self.to, to));
        Self { from, to, scope: self.scope.clone() }
    }
}

struct Reader<'a> {
    unusable: &'a HashSet<&'a str>,
    is_old: bool,
    /// What the reading before this one skipped.
    skipped_before: Skipped,
    skipped: Skipped,
    index: Index<'a>,
    /// Where each schema has gone.
    moved: HashMap<String, String>,
    /// Each `$ref` that is still to be followed.
    references: Vec<(Place<'a>, &'a str)>,
    /// How each pattern was read.
    patterns: HashMap<&'a str, Option<String>>,
}

impl<'a> Reader<'a> {
    fn read(root: &'a Value, unusable: &'a HashSet<&'a str>, skipped_before: Skipped) -> Reading {
        let (index, scope) = Index::new(root);
        let mut reader = Self {
            unusable,
            is_old: old_draft(root).is_some(),
            skipped_before,
            skipped: Skipped::new(),
            index,
            moved: HashMap::new(),
            references: Vec::new(),
            patterns: HashMap::new(),
        };
        let mut schema = reader.schema(root, &Place { from: String::new(), to: String::new(), scope });
        reader.follow_references(&mut schema, CopyBudget::of(root));
        reader.skipped.append(&mut reader.skipped_before);
        Reading { schema, skipped: reader.skipped }
    }

    /// Makes each reference a pointer from the root, and gives a place under `$defs` to what has none.
    fn follow_references(&mut self, root: &mut Value, mut copies: CopyBudget) {
        let mut names = (1..).map(|number| format!("part{number}"));
        while let Some((at, reference)) = self.references.pop() {
            let target = self.index.find(&at.scope, reference).ok_or(DANGLING).and_then(|part| {
                if let Some(moved) = self.moved.get(&part.pointer) {
                    return Ok(moved.clone());
                }
                copies.spend(part.schema).ok_or(TOO_MANY_COPIES)?;
                let name = names.find(|name| root["$defs"].get(name).is_none()).unwrap_or_default();
                let (from, to) = (part.pointer, below("/$defs", &name));
                let place = Place { from, to, scope: at.scope.clone() };
                root["$defs"][name] = self.schema(part.schema, &place);
                Ok(place.to)
            });
            let Some((Value::Object(keywords), holder)) =
                at.to.strip_suffix("/$ref").and_then(|holder| Some((root.pointer_mut(holder)?, at.from)))
            else {
                continue;
            };
            match target {
                Ok(target) => drop(keywords.insert("$ref".into(), reference_to(&target))),
                Err(reason) => {
                    keywords.retain(|keyword, _| keyword != "$ref");
                    self.skipped.insert(holder, reason);
                }
            }
        }
    }

    fn schema(&mut self, source: &'a Value, at: &Place<'a>) -> Value {
        if let Some(earlier) = self.moved.get(&at.from) {
            return json!({ "$ref": reference_to(earlier) });
        }
        self.moved.insert(at.from.clone(), at.to.clone());
        match (source, flag(source), source.as_str().and_then(type_named)) {
            (Value::Object(keywords), ..) => {
                let has_id = at.from.is_empty() || !self.is_only_reference(source);
                let id = source["$id"].as_str().or(source["id"].as_str()).filter(|_| has_id);
                let scope = self.index.enter(&at.scope, &at.from, source, id.unwrap_or_default());
                self.object(source, keywords, Place { scope, ..at.clone() })
            }
            (_, Some(flag), _) => flag.into(),
            (_, _, Some(name)) => json!({ "type": name }),
            _ if is_nothing(source) => json!({}),
            _ => self.skip(at, SENSELESS).unwrap_or_else(|| json!({})),
        }
    }

    fn object(&mut self, source: &'a Value, keywords: &'a Map<String, Value>, outer: Place<'a>) -> Value {
        let is_nullable = ["nullable", "x-nullable"].iter().any(|key| flag(&source[key]) == Some(true));
        // No `type` could let null past one of these.
        let is_wrapped = is_nullable
            && ["$ref", "allOf", "anyOf", "const", "if", "not", "oneOf"]
                .iter()
                .any(|key| keywords.contains_key(*key));
        let inner =
            Place { to: outer.to.clone() + if is_wrapped { "/anyOf/0" } else { "" }, ..outer.clone() };
        let is_only_reference = self.is_only_reference(source);
        let (mut read, mut notes) = (Map::new(), Map::new());
        for (keyword, value) in keywords {
            let is_note = only_describes(keyword);
            let is_unset =
                value.is_null() && !matches!(Kind::of(keyword), Kind::Free | Kind::Plain(Plain::Any));
            if is_unset || (is_only_reference && !is_note && keyword != "$ref") {
                continue;
            }
            let Some(name) = self.name_for(keyword, source, &inner) else { continue };
            let (into, at) = if is_note && is_wrapped { (&mut notes, &outer) } else { (&mut read, &inner) };
            into.extend(self.value(name, value, &at.step(keyword, name)).map(|value| (name.into(), value)));
        }
        if !is_only_reference {
            require_marked_properties(source, &mut read);
        }
        if is_wrapped {
            notes.insert("anyOf".into(), json!([read, { "type": "null" }]));
            return notes.into();
        }
        if is_nullable {
            allow_null(&mut read);
        }
        read.into()
    }

    /// What draft 2020-12 calls a keyword, or `None` if it has no place there.
    fn name_for(&mut self, keyword: &'a str, schema: &Value, at: &Place<'a>) -> Option<&'a str> {
        let value = &schema[keyword];
        let is_tuple = schema["items"].is_array() && schema["prefixItems"].is_null();
        // In draft 4 these are flags, which say how the bound beside them is meant.
        for (bound, exclusive) in BOUNDS {
            match flag(&schema[exclusive]) {
                Some(true) if keyword == bound => return Some(exclusive),
                Some(is_set) if keyword == exclusive && !(is_set && schema[bound].is_null()) => return None,
                _ => {}
            }
        }
        let is_inexact = |keyword| self.is_inexact(&below(&at.from, keyword), &schema[keyword]);
        let is_skipped = |keyword| self.skipped_before.contains_key(&below(&at.from, keyword));
        let is_unsafe = match keyword {
            "nullable" | "x-nullable" => return None,
            "$schema" if Draft::default().detect(schema) == Draft::Draft202012 && value.is_string() => {
                return at.from.is_empty().then_some(keyword);
            }
            _ if Kind::of(keyword) == Kind::Identity => return None,
            "$dynamicRef" | "$recursiveRef" => return schema["$ref"].is_null().then_some("$ref"),
            "required" if flag(value).is_some() || *value == json!({}) => return None,
            "type" if value == "any" => return None,
            "items" if is_tuple => return (!is_nothing(value)).then_some("prefixItems"),
            "additionalItems" => return is_tuple.then_some("items"),
            "oneOf" if is_inexact(keyword) && schema["anyOf"].is_null() => return Some("anyOf"),
            "if" | "not" | "oneOf" => is_inexact(keyword),
            "maxContains" => is_inexact("contains"),
            "additionalProperties" => is_skipped("properties") || is_inexact("patternProperties"),
            "items" => is_skipped("prefixItems"),
            "unevaluatedItems" | "unevaluatedProperties" => self.is_inexact(&at.from, schema),
            _ => false,
        };
        if is_unsafe {
            self.skip(&at.step(keyword, keyword), DEPENDENT);
            return None;
        }
        Some(keyword)
    }

    fn value(&mut self, keyword: &str, value: &'a Value, at: &Place<'a>) -> Option<Value> {
        let read = match (Kind::of(keyword), value) {
            (Kind::Free | Kind::Identity, _) => Some(value.clone()),
            (Kind::Reference, Value::String(reference)) => {
                // The validator has the standard's own schemas.
                if !reference.contains("://json-schema.org/") {
                    self.references.push((at.clone(), reference));
                }
                Some(value.clone())
            }
            (Kind::Schema, _) => Some(self.schema(value, at)),
            (Kind::SchemaList, Value::Array(schemas)) if !schemas.is_empty() => {
                let numbered = schemas.iter().enumerate().map(|(index, schema)| (index.to_string(), schema));
                Some(numbered.map(|(index, schema)| self.schema(schema, &at.step(&index, &index))).collect())
            }
            (Kind::SchemaMap, Value::Object(schemas)) => Some(
                schemas.iter().filter_map(|(name, schema)| self.entry(keyword, name, schema, at)).collect(),
            ),
            (Kind::SchemaMap, _) if is_nothing(value) => Some(json!({})),
            (_, Value::String(pattern)) if keyword == "pattern" => {
                return self.pattern(pattern).map(Value::String).or_else(|| self.skip(at, NO_PATTERN));
            }
            (Kind::Plain(_), _) if keyword == "examples" && !value.is_array() => Some(json!([value])),
            (Kind::Plain(plain), _) => plain.read(value),
            (Kind::Reference | Kind::SchemaList | Kind::SchemaMap, _) => None,
        };
        read.or_else(|| self.skip(at, SENSELESS))
    }

    fn entry(
        &mut self,
        keyword: &str,
        name: &'a str,
        value: &'a Value,
        at: &Place<'a>,
    ) -> Option<(String, Value)> {
        let key = if keyword == "patternProperties" { self.pattern(name) } else { Some(name.into()) };
        let at = at.step(name, key.as_deref().unwrap_or(name));
        let value = match value {
            _ if key.is_none() => self.skip(&at, NO_PATTERN),
            Value::Array(_) | Value::String(_) if keyword == "dependencies" => {
                Plain::Names.read(value).or_else(|| self.skip(&at, SENSELESS))
            }
            _ => Some(self.schema(value, &at)),
        };
        key.zip(value)
    }

    /// The older drafts ignore what stands beside a `$ref`.
    fn is_only_reference(&self, schema: &Value) -> bool {
        self.is_old && schema["$ref"].is_string()
    }

    fn pattern(&mut self, pattern: &'a str) -> Option<String> {
        let unusable = self.unusable;
        let read =
            || patterns::standard(pattern).filter(|read| !unusable.contains(&**read)).map(String::from);
        self.patterns.entry(pattern).or_insert_with(read).clone()
    }

    fn skip(&mut self, at: &Place<'_>, reason: &'static str) -> Option<Value> {
        self.skipped.insert(at.from.clone(), reason);
        None
    }

    /// Whether a keyword is skipped in this part, or in one that it may refer to.
    fn is_inexact(&self, pointer: &str, part: &Value) -> bool {
        let (skipped, inside) = (&self.skipped_before, format!("{pointer}/"));
        let mut later = skipped.range::<str, _>((Bound::Included(inside.as_str()), Bound::Unbounded));
        skipped.contains_key(pointer)
            || later.next().is_some_and(|(other, _)| other.starts_with(&inside))
            || (!skipped.is_empty() && has_key(part, |key| Kind::of(key) == Kind::Reference))
    }
}

/// Draft 3 has `"required": true` on the property itself, and many people still write that.
fn require_marked_properties(source: &Value, read: &mut Map<String, Value>) {
    let properties = source["properties"].as_object().into_iter().flatten();
    let marked = properties.filter(|(_, property)| flag(&property["required"]) == Some(true));
    let mut names: Vec<Value> = marked.map(|(name, _)| name.as_str().into()).collect();
    if !names.is_empty() {
        names.splice(..0, read.get("required").and_then(Value::as_array).into_iter().flatten().cloned());
        read.extend(Plain::Names.read(&names.into()).map(|names| ("required".into(), names)));
    }
}

fn allow_null(keywords: &mut Map<String, Value>) {
    for (keyword, added) in [("type", "null".into()), ("enum", Value::Null)] {
        match keywords.get_mut(keyword) {
            Some(Value::Array(allowed)) if !allowed.contains(&added) => allowed.push(added),
            Some(name) if name.is_string() && *name != added => *name = json!([name.take(), added]),
            _ => {}
        }
    }
}

/// PHP and Lua write an empty object as an empty list.
fn is_nothing(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn has_key(value: &Value, is_wanted: fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| has_key(item, is_wanted)),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| is_wanted(key) || has_key(field, is_wanted))
        }
        _ => false,
    }
}

fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", escaped(key))
}

fn reference_to(pointer: &str) -> Value {
    format!("#{}", utf8_percent_encode(pointer, NOT_IN_FRAGMENT)).into()
}
