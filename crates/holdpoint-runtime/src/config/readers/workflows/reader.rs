//! What the readers of all kinds of workflow share.

use crate::config::readers::providers::Providers;
use crate::config::settings::References;
use crate::config::syntax::{ConfigError, Entry, Table, suggest};

pub(super) const COMMON_KEYS: &[&str] = &["kind", "description", "interrupts", "on_message"];

/// What one workflow's table may refer to.
pub(super) struct Reader<'a> {
    pub(super) name: &'a str,
    pub(super) agents: &'a [&'a str],
    pub(super) workflows: &'a [&'a str],
    pub(super) providers: &'a Providers,
    pub(super) references: &'a mut References,
}

impl Reader<'_> {
    pub(super) fn member(&self, entry: &Entry<'_>) -> Result<String, ConfigError> {
        one_of(entry, &[self.agents, self.workflows].concat(), "agent or workflow")
    }

    pub(super) fn participants(&self, table: &Table<'_>) -> Result<Vec<String>, ConfigError> {
        let names = r#"["writer", "critic"]"#;
        let elements = table.required("participants", names)?.elements(&format!("participants = {names}"))?;
        elements.iter().map(|element| self.member(element)).collect()
    }
}

pub(super) fn one_of(entry: &Entry<'_>, names: &[&str], what: &str) -> Result<String, ConfigError> {
    let name = entry.text()?;
    if names.contains(&name) {
        return Ok(name.into());
    }
    let fix = if names.is_empty() { format!("define that {what} first") } else { suggest(name, names) };
    Err(entry.public_error(format!("there is no {what} named `{name}`"), fix))
}
