//! A configuration as it was written, for telling one from another.

use std::collections::{BTreeMap, BTreeSet};

use holdpoint_core::public_url;
use serde_json::{Map, Value};

use crate::config::syntax::{Table, values};

/// The tables that are read once, at the start.
const BOOT_TABLES: [&str; 3] = ["server", "node", "limits"];
/// The keys of those that a reload applies all the same.
const RELOADED_KEYS: [&str; 3] =
    ["server.public_url", "server.metrics_token_env", "server.metrics_token_file"];
/// Nodes that agree may differ in these, and the store's may hold a password.
const OWN_KEYS: [&str; 3] = ["server.audit_key_file", "server.listen", "server.store"];
/// The tables in which an operator may have written a secret.
const SENSITIVE_TABLES: [&str; 5] = ["auth", "mcp", "providers", "slack", "webhooks"];

/// It has no `Debug`, since the store's address may hold a password.
#[derive(Clone, Default)]
pub(crate) struct Outline {
    /// The keys that need a restart, by dotted name.
    pub(crate) boot: BTreeMap<String, Value>,
    /// The rest of the file and of a program's builders, without anything that could be a secret.
    sources: Vec<Map<String, Value>>,
}

impl Outline {
    /// Takes in tables that their readers have accepted.
    pub(crate) fn add(&mut self, root: &Table<'_>) {
        let mut rest = Map::new();
        for entry in root.entries() {
            let mut value = entry.json().unwrap_or_default();
            if SENSITIVE_TABLES.contains(&entry.key) {
                hide_secrets(&mut value);
            }
            match value {
                Value::Object(table) if BOOT_TABLES.contains(&entry.key) => {
                    let keys = table.into_iter().map(|(key, value)| (format!("{}.{key}", entry.key), value));
                    for (key, mut value) in keys {
                        if RELOADED_KEYS.contains(&key.as_str()) {
                            hide_secrets(&mut value);
                            rest.insert(key, value);
                        } else {
                            self.boot.insert(key, value);
                        }
                    }
                }
                value => drop(rest.insert(entry.key.into(), value)),
            }
        }
        self.sources.extend(Some(rest).filter(|rest| !rest.is_empty()));
    }

    /// The keys that need a restart and that the two do not share.
    pub(crate) fn boot_changes(&self, other: &Self) -> Vec<String> {
        let keys: BTreeSet<_> = self.boot.keys().chain(other.boot.keys()).collect();
        keys.into_iter().filter(|key| self.boot.get(*key) != other.boot.get(*key)).cloned().collect()
    }

    /// What a digest may cover.
    pub(super) fn public(&self) -> Value {
        let boot = self.boot.iter().filter(|(key, _)| !OWN_KEYS.contains(&key.as_str()));
        serde_json::json!([boot.collect::<BTreeMap<_, _>>(), self.sources])
    }
}

/// Otherwise whoever knows the rest of the file could try passwords against its digest.
fn hide_secrets(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Ok(url) = values::http_url(text) {
                *text = public_url(&url);
            }
        }
        Value::Array(elements) => elements.iter_mut().for_each(hide_secrets),
        Value::Object(table) => {
            for (key, value) in table {
                match (key.as_str(), value) {
                    ("args", Value::Array(arguments)) => arguments.fill(Value::Null),
                    ("env" | "headers", Value::Object(named)) if named.values().all(Value::is_string) => {
                        named.values_mut().for_each(|value| *value = Value::Null);
                    }
                    (_, value) => hide_secrets(value),
                }
            }
        }
        _ => {}
    }
}
