//! What a Rust program adds to a configuration. It comes as tables, and goes through the file's readers.

use std::collections::BTreeMap;
use std::path::Path;

use holdpoint_core::{FUNCTIONS_LABEL, ServerPolicy};
use secrecy::{ExposeSecret, SecretString};
use toml::de::{DeTable, DeValue};

use super::{agents, mcp, providers, rules, store, workflows};
use crate::config::settings::Config;
use crate::config::settings::providers::ProviderSettings;
use crate::config::syntax::{ConfigError, Diagnostic, Location, Source, Table, values};
use crate::config::tables::Tables;

/// Stands where a file's name would.
const ORIGIN: &str = "Holdpoint::builder";

/// The provider of the scripted demo. No configured one can have this name.
pub const DEMO_PROVIDER: &str = "(scripted)";

/// What builders have set.
#[derive(Clone, Debug, Default)]
pub struct BuilderInputs {
    /// A file's tables, and `scripts.NAME`, `tools.SET.TOOL` and `functions.NAME`.
    pub tables: Tables,
    /// API keys by provider, which the tables name as if they were variables.
    pub keys: BTreeMap<String, SecretString>,
}

impl Config {
    /// Takes a path or a `postgres://` URL.
    pub fn set_store(&mut self, store: &Path) -> Result<(), String> {
        self.boot.store = store::store_location(store)?;
        Ok(())
    }

    /// Gives the whole, or says in one line what is wrong with it.
    pub fn with(mut self, inputs: &BuilderInputs) -> Result<Self, String> {
        let text = inputs.tables.to_toml();
        let source = Source::generated(ORIGIN, text.clone());
        let document = source.parse().map_err(|error| explain(&error.0))?;
        self.read_builders(&Table::root(&source, &document), inputs).map_err(
            |ConfigError(error)| match error.location.as_ref().filter(|location| location.is_in_rust()) {
                Some(location) => {
                    let line: usize = text.split_inclusive('\n').take(location.line - 1).map(str::len).sum();
                    let end = line + location.span.end;
                    format!("{}: {}", last_key(&document, end).unwrap_or_default().1, explain(&error))
                }
                None => explain(&error),
            },
        )?;
        Ok(self)
    }

    fn read_builders(&mut self, root: &Table<'_>, inputs: &BuilderInputs) -> Result<(), ConfigError> {
        let environment = &|name: &str| match inputs.keys.get(name) {
            Some(key) => Some(key.expose_secret().to_owned()),
            None => std::env::var(name).ok().and_then(values::unless_blank),
        };
        refuse_taken(root, &["providers", "scripts"], self.providers.keys())?;
        refuse_taken(root, &["mcp", "tools"], self.servers.keys())?;
        refuse_taken(root, &["agents", "workflows"], self.agents.keys())?;

        for entry in root.table("providers")?.entries() {
            self.providers
                .insert(entry.name()?, providers::provider(entry.key, &entry.table()?, environment)?);
        }
        // The readers only look up a provider's name, so a script needs no real address.
        let mut known = self.providers.clone();
        for entry in root.table("scripts")?.entries() {
            let name = if entry.key == DEMO_PROVIDER { entry.key.into() } else { entry.name()? };
            known.insert(name, ProviderSettings::new("about:blank".parse().expect("it is a URL")));
        }

        let servers = mcp::read(root, Path::new(""), environment, &mut self.references)?;
        self.servers.extend(servers.targets);
        self.policy.servers.extend(servers.policies);
        for entry in root.table("tools")?.entries() {
            let name = entry.name()?;
            mcp::claim(&name, entry.key_location(), &mut self.references)?;
            self.policy.servers.insert(name.clone(), rust_policy(&name, &entry.table()?)?);
        }
        let functions = root.table(FUNCTIONS_LABEL)?;
        self.policy.servers.insert(FUNCTIONS_LABEL.into(), rust_policy(FUNCTIONS_LABEL, &functions)?);

        self.agents.extend(agents::read(root, &known, &mut self.references)?);
        self.agents.extend(workflows::read(root, &known, &self.agents, &mut self.references)?);
        rules::read(root, &mut self.policy.rules, &mut self.references)?;
        self.outline.add(root);
        self.require_functions(|name| functions.get(name).is_some())
    }
}

impl Location {
    /// Whether it is in text that was made from builders, whose lines mean nothing to their author.
    pub(crate) fn is_in_rust(&self) -> bool {
        self.file == ORIGIN
    }
}

/// One line. Advice on how to write TOML is kept only for what came from a file.
pub(crate) fn explain(diagnostic: &Diagnostic) -> String {
    let Diagnostic { problem, fix, location } = diagnostic;
    match location {
        Some(location)
            if location.is_in_rust() && ["`[", " = ", "table"].iter().any(|sign| fix.contains(sign)) =>
        {
            problem.clone()
        }
        Some(location) if location.is_in_rust() => format!("{problem} ({fix})"),
        _ => diagnostic.to_string(),
    }
}

/// The tables of `sections` share one set of names with what the configuration has.
fn refuse_taken<'a>(
    root: &Table<'a>,
    sections: &[&str],
    configured: impl Iterator<Item = &'a String>,
) -> Result<(), ConfigError> {
    let mut taken: Vec<_> = configured.map(String::as_str).collect();
    for section in sections {
        for entry in root.table(section)?.entries() {
            if taken.contains(&entry.key) {
                return Err(entry.key_error("this name is taken", "choose another"));
            }
            taken.push(entry.key);
        }
    }
    Ok(())
}

fn rust_policy(set: &str, tools: &Table<'_>) -> Result<ServerPolicy, ConfigError> {
    let tools =
        tools.entries().iter().map(|tool| Ok((tool.name()?, mcp::tool_options(set, &tool.table()?)?)));
    Ok(ServerPolicy { tools: tools.collect::<Result<_, ConfigError>>()?, ..ServerPolicy::default() })
}

/// The offset and the dotted name of the last key that begins before `end`.
fn last_key(table: &DeTable<'_>, end: usize) -> Option<(usize, String)> {
    let candidates = table.iter().filter(|(key, _)| key.span().start < end).map(|(key, value)| {
        let inner = match value.get_ref() {
            DeValue::Table(table) => last_key(table, end),
            DeValue::Array(items) => {
                items.iter().filter_map(|item| last_key(item.get_ref().as_table()?, end)).max()
            }
            _ => None,
        };
        let name = key.get_ref().escape_debug();
        inner.map_or_else(
            || (key.span().start, name.to_string()),
            |(offset, rest)| (offset, format!("{name}.{rest}")),
        )
    });
    candidates.max()
}
