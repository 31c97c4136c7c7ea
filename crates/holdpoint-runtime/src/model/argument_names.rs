//! Aliases for the names of arguments that Anthropic refuses, such as `$top`.
//!
//! They exist only between here and the provider. An alias ends in a digest, so no key of a map is taken for one.

use std::borrow::Cow;
use std::collections::HashMap;

use holdpoint_core::{Arguments, Digest, parse_arguments};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::schema::for_each_schema;

const MAX_NAME_LEN: usize = 64;
const DIGEST_LEN: usize = 6;

/// The aliases in one tool's arguments, at any depth.
#[derive(Default)]
pub(super) struct ArgumentNames {
    aliases: HashMap<String, String>,
    real: HashMap<String, String>,
}

impl ArgumentNames {
    /// Renames the properties of a schema that need it, if any do.
    pub(super) fn apply_to(schema: &mut Value) -> Option<Self> {
        let mut names = Self::default();
        for_each_schema(schema, &mut |keywords| {
            let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
            for (name, property) in properties.into_iter().flatten().filter(|(name, _)| !is_legal(name)) {
                names.add(name);
                tell_real_name(property, name);
            }
        });
        if names.aliases.is_empty() {
            return None;
        }
        for_each_schema(schema, &mut |keywords| names.rename_in_schema(keywords));
        Some(names)
    }

    /// Stored arguments as the model knows them.
    pub(super) fn aliased<'a>(names: Option<&Self>, arguments: &'a Arguments) -> Cow<'a, Arguments> {
        names.map_or(Cow::Borrowed(arguments), |names| Cow::Owned(renamed(arguments.clone(), &names.aliases)))
    }

    /// Gives a model's arguments their real names. Malformed ones stay as they are, for the core to refuse.
    pub(super) fn restore(&self, text: &mut String) {
        if let Ok(arguments) = parse_arguments(text) {
            *text = Value::Object(renamed(arguments, &self.real)).to_string();
        }
    }

    pub(super) fn size(&self) -> usize {
        self.aliases
            .iter()
            .map(|(name, alias)| 2 * (name.len() + alias.len() + size_of::<[String; 2]>()))
            .sum()
    }

    fn add(&mut self, name: &str) {
        if self.aliases.contains_key(name) {
            return;
        }
        let stem: String = name.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
        let (stem, mut digest) = (stem.trim_matches('_'), Digest::of_bytes(name.as_bytes()).to_string());
        let stem = &stem[..stem.len().min(MAX_NAME_LEN - DIGEST_LEN - 1)];
        let alias = loop {
            let alias = format!("{stem}_{}", &digest[..DIGEST_LEN]);
            if !self.real.contains_key(&alias) {
                break alias;
            }
            digest = Digest::of_bytes(digest.as_bytes()).to_string();
        };
        self.real.insert(alias.clone(), name.into());
        self.aliases.insert(name.into(), alias);
    }

    fn rename_in_schema(&self, keywords: &mut Map<String, Value>) {
        let rename_all = |names: &mut Value| {
            for name in names.as_array_mut().into_iter().flatten() {
                if let Some(alias) = name.as_str().and_then(|name| self.aliases.get(name)) {
                    *name = alias.as_str().into();
                }
            }
        };
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("required", names) => rename_all(names),
                (
                    "properties" | "dependencies" | "dependentRequired" | "dependentSchemas",
                    Value::Object(by_name),
                ) => {
                    by_name.values_mut().for_each(rename_all);
                    rename_keys(by_name, &self.aliases);
                }
                ("$ref", Value::String(reference)) => *reference = self.renamed_reference(reference),
                _ => {}
            }
        }
    }

    fn renamed_reference(&self, reference: &str) -> String {
        let mut is_name = false;
        let steps = reference.split('/').map(|step| {
            let name = || percent_decode_str(step).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
            let alias = is_name.then(name).and_then(|name| self.aliases.get(&name));
            is_name = !is_name && step == "properties";
            alias.map_or(step, String::as_str)
        });
        steps.collect::<Vec<_>>().join("/")
    }
}

/// The tool's description and its errors will use the real name.
fn tell_real_name(property: &mut Value, name: &str) {
    if property.is_object() {
        let own = property["description"].as_str().unwrap_or_default();
        property["description"] = format!("Stands for `{name}`. {own}").trim_end().into();
    }
}

fn renamed(mut object: Arguments, names: &HashMap<String, String>) -> Arguments {
    fn descend(value: &mut Value, names: &HashMap<String, String>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| descend(item, names)),
            Value::Object(fields) => *fields = renamed(std::mem::take(fields), names),
            _ => {}
        }
    }
    object.values_mut().for_each(|value| descend(value, names));
    rename_keys(&mut object, names);
    object
}

/// Where an object has both names, both stay, since to choose one would lose a value.
fn rename_keys(object: &mut Map<String, Value>, names: &HashMap<String, String>) {
    let new_name = |key| names.get(key).filter(|name| !object.contains_key(*name)).unwrap_or(key).clone();
    let keys: Vec<String> = object.keys().map(new_name).collect();
    *object = keys.into_iter().zip(std::mem::take(object).into_values()).collect();
}

fn is_legal(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_plain)
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-')
}
