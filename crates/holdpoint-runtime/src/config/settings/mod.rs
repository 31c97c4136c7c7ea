//! Plain values, all validated. Nothing here reads a file or opens a connection.

pub(super) mod agents;
pub(super) mod allow_list;
pub(super) mod auth;
pub(super) mod boot;
pub(super) mod gateways;
pub(super) mod hosted_tools;
pub(super) mod inputs;
pub(super) mod mcp;
pub(super) mod outline;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
pub(super) mod presets;
pub(super) mod providers;
pub(super) mod rule_set;
pub(super) mod slack;
pub(crate) mod webhooks;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use holdpoint_core::{CLIENT_LABEL, Digest, OWN_LABELS, Policy, Rule, ToolPattern, public_url};

use self::agents::AgentEntry;
use self::auth::AuthSettings;
use self::boot::BootSettings;
use self::gateways::GatewaySettings;
use self::inputs::ConfigInputs;
use self::mcp::{SignInSettings, Target};
use self::outline::Outline;
use self::providers::ProviderSettings;
use self::rule_set::RuleSet;
use super::syntax::{ConfigError, Diagnostic, Location};
use crate::base::caller::Role;

/// The labels under which `holdpoint hook` proposes the calls of coding agents.
pub(crate) const HOOK_LABELS: [&str; 3] = ["claude-code", "codex", "gemini"];

/// Providers, MCP servers, agents, workflows and rules, all validated.
#[derive(Clone)]
pub struct Config {
    /// What cannot change while a process runs.
    pub boot: BootSettings,
    pub(crate) providers: BTreeMap<String, ProviderSettings>,
    pub(crate) servers: BTreeMap<String, Target>,
    /// Of the servers that could take a sign-in, by name.
    pub(crate) sign_ins: BTreeMap<String, Arc<SignInSettings>>,
    /// Agents and workflows, which share one set of names.
    pub(crate) agents: BTreeMap<String, AgentEntry>,
    pub gateways: BTreeMap<String, GatewaySettings>,
    /// The rules. It has an entry for each MCP server, and for each set of Rust tools.
    pub policy: Policy,
    pub auth: Arc<AuthSettings>,
    pub(crate) webhooks: Vec<webhooks::Webhook>,
    pub(crate) slack: Option<Arc<slack::SlackApp>>,
    /// The digest of the token that opens `/metrics`.
    pub metrics_token: Option<Digest>,
    pub(crate) references: References,
    /// What a reload reads again.
    pub(super) inputs: ConfigInputs,
    pub(super) outline: Outline,
}

/// Shows names only, since a URL or an argument may hold a secret.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("providers", &self.providers.keys())
            .field("servers", &self.servers.keys())
            .field("agents", &self.agents.keys())
            .finish_non_exhaustive()
    }
}

impl Config {
    /// Tells configurations apart, however their files are laid out. It covers no secret.
    pub(crate) fn digest(&self) -> Digest {
        // Other files and the environment can add these.
        let servers = self.servers.iter().map(|(name, target)| (name, target.to_string()));
        let providers = self.providers.iter().map(|(name, provider)| (name, public_url(&provider.base_url)));
        Digest::of_json(serde_json::json!([
            self.outline.public(),
            Vec::from_iter(servers),
            Vec::from_iter(providers)
        ]))
    }

    pub(crate) fn rule_set(&self) -> RuleSet {
        RuleSet::new(self.policy.clone(), &self.references.rules)
    }

    /// The label of tools here that a caller's own label would pose as, whatever its letter case.
    pub(crate) fn taken_label(&self, label: &str) -> Option<&str> {
        let mut labels =
            self.policy.servers.keys().map(String::as_str).chain(OWN_LABELS).chain([CLIENT_LABEL]);
        labels.find(|taken| taken.eq_ignore_ascii_case(label))
    }

    /// Whether it has nothing to run or to gate, and leaves this label free for tools.
    pub fn can_add_demo(&self, label: &str) -> bool {
        let is_for_hooks = |rule: &Rule| HOOK_LABELS.iter().any(|label| rule.tool.names_server(label));
        let is_gate = !self.gateways.is_empty()
            || self.policy.rules.iter().any(is_for_hooks)
            || self.auth.keys.iter().any(|key| key.caller.has(Role::Call));
        self.providers.is_empty() && self.agents.is_empty() && !is_gate && !self.servers.contains_key(label)
    }

    /// The SQLite file, unless the store is in PostgreSQL.
    pub fn store_file(&self) -> Option<&Path> {
        self.boot.store.file()
    }

    /// Refuses a node that names a Rust function which this program does not have.
    pub(crate) fn require_functions(&self, is_registered: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
        self.missing_functions(is_registered).next().map_or(Ok(()), |missing| Err(missing.into()))
    }

    pub(crate) fn missing_functions(
        &self,
        is_registered: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Diagnostic> {
        let report = |(name, location): &(String, Location)| {
            let fix = "register it in a program that embeds the `holdpoint` crate, or serve it over MCP \
                       and write `tool = \"SERVER/TOOL\"`";
            Diagnostic::new(format!("this program has no Rust function `{name}`"), fix).at(location.clone())
        };
        self.references.functions.iter().filter(move |(name, _)| !is_registered(name)).map(report)
    }
}

/// Where the file names servers and tools, which only a live server can confirm.
#[derive(Clone, Default)]
pub(crate) struct References {
    /// The file's name, if it sets nothing at all.
    pub(crate) empty_file: Option<String>,
    pub(crate) servers: BTreeMap<String, Location>,
    /// The server and tool of each `[mcp.SERVER.tools.TOOL]`.
    pub(crate) tool_tables: Vec<(String, String, Location)>,
    /// The servers' tools that agents and gateways offer, and that nodes call.
    pub(crate) agent_tools: Vec<(ToolPattern, Location)>,
    /// Each `agents/…` pattern, with the agent that has it.
    pub(crate) delegates: Vec<(String, ToolPattern, Location)>,
    /// The Rust functions that nodes call.
    pub(crate) functions: Vec<(String, Location)>,
    /// In step with the policy's rules.
    pub(crate) rules: Vec<Location>,
}
