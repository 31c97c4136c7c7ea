//! The part of a configuration that verdicts depend on.
//!
//! Nothing here reads a variable or opens a file that the text names, so the text may be anyone's.

use std::path::Path;

use holdpoint_core::Policy;

use super::{mcp, rules};
use crate::config::settings::References;
use crate::config::settings::rule_set::RuleSet;
use crate::config::syntax::{ConfigError, Source, Table};

pub(super) const ROOT_KEYS: &[&str] = &[
    "server",
    "node",
    "limits",
    "providers",
    "mcp",
    "mcp_files",
    "agents",
    "workflows",
    "gateways",
    "rules",
    "auth",
    "webhooks",
    "slack",
];

impl RuleSet {
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        Self::read(&Source::read(file)?)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::read(&Source::decode(Path::new("rules"), text.as_bytes())?)
    }

    fn read(source: &Source) -> Result<Self, ConfigError> {
        let document = source.parse()?;
        let root = Table::root(source, &document);
        root.allow_only(ROOT_KEYS)?;
        let (mut rules, mut references) = (Vec::new(), References::default());
        let servers = mcp::read_policies(&root)?;
        rules::read(&root, &mut rules, &mut references)?;
        Ok(Self::new(Policy { rules, servers }, &references.rules))
    }
}
