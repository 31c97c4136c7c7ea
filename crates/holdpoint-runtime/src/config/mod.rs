//! The operator's configuration: a TOML file, the environment and a few overrides.

pub(crate) mod additions;
mod agents;
pub(crate) mod allow_list;
mod auth;
pub(crate) mod auth_settings;
pub(crate) mod diagnostic;
mod mcp;
mod mcp_file;
mod operations;
mod providers;
mod reader;
mod rules;
mod server;
pub(crate) mod source;
mod store;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
mod values;
pub(crate) mod webhooks;
mod workflows;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use holdpoint_core::{Digest, Policy, ToolPattern};

pub use self::additions::{Additions, DEMO_PROVIDER};
pub use self::agents::{Interaction, Offering};
pub use self::auth_settings::{AuthSettings, OidcClient, OidcSettings, Person};
pub use self::diagnostic::ConfigError;
use self::reader::Table;
use self::source::{Location, Source};
pub use self::store::NodeSettings;
pub(crate) use self::store::store_location;
pub use self::tables::Tables;
use crate::base::limits::LimitSettings;
use crate::model::ProviderSettings;
use crate::tools::mcp::Target;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Providers, MCP servers, agents, workflows and rules, all validated.
#[derive(Clone)]
pub struct Config {
    /// What cannot change while a process runs.
    pub boot: BootSettings,
    pub(crate) providers: BTreeMap<String, ProviderSettings>,
    pub(crate) servers: BTreeMap<String, Target>,
    /// Agents and workflows, which share one set of names.
    pub(crate) agents: BTreeMap<String, Offering>,
    /// The rules. It has an entry for each MCP server, and for each set of Rust tools.
    pub policy: Policy,
    /// How callers sign in.
    pub auth: AuthSettings,
    pub(crate) webhooks: Vec<webhooks::Webhook>,
    pub(crate) mentions: Mentions,
}

/// The tables `[server]`, `[node]` and `[limits]`, which are read once, at the start.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "the store's address may hold a password")]
pub struct BootSettings {
    /// The address to serve on.
    pub listen: SocketAddr,
    /// The size of the largest request body to accept.
    pub max_body_bytes: usize,
    /// The origins of the pages that may use AG-UI, as browsers spell them.
    pub cors_origins: Vec<String>,
    /// The digest of the token that opens `/metrics`.
    pub metrics_token: Option<Digest>,
    /// How much the process takes on.
    pub limits: LimitSettings,
    /// How it shares its store, and how it stops.
    pub node: NodeSettings,
    pub(crate) store: crate::store::Location,
    /// How long a finished thread is kept, if not for good.
    pub(crate) retention: Option<Duration>,
    /// How long an idle `store: false` thread is kept.
    pub(crate) unstored_retention: Duration,
}

/// Where the file names servers and tools, which only a live server can confirm.
#[derive(Clone, Default)]
pub(crate) struct Mentions {
    /// The file's name, if it sets nothing at all.
    pub(crate) empty_file: Option<String>,
    pub(crate) servers: BTreeMap<String, Location>,
    /// The server and tool of each `[mcp.SERVER.tools.TOOL]`.
    pub(crate) tool_tables: Vec<(String, String, Location)>,
    /// The servers' tools that agents are offered and that nodes call.
    pub(crate) agent_tools: Vec<(ToolPattern, Location)>,
    /// Each `agents/…` pattern, with the agent that has it.
    pub(crate) delegates: Vec<(String, ToolPattern, Location)>,
    /// The Rust functions that nodes call.
    pub(crate) functions: Vec<(String, Location)>,
    /// In step with the policy's rules.
    pub(crate) rules: Vec<Location>,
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

/// Says which file a [`Config`] comes from, and what overrides it.
#[derive(Clone, Default)]
pub struct ConfigInputs {
    /// The TOML file, which must exist.
    pub file: Option<PathBuf>,
    /// Overrides `server.listen`.
    pub listen: Option<String>,
    /// Overrides `server.store`.
    pub store: Option<PathBuf>,
    /// The URL of the only provider, or else of one named `default`.
    pub provider_url: Option<String>,
}

impl ConfigInputs {
    /// Reads the file and the process's environment. Nothing is connected to or created.
    pub fn load(self) -> Result<Config, ConfigError> {
        let source = self.file.as_deref().map(Source::read).transpose()?.unwrap_or_default();
        self.resolve(&source, &|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    fn resolve(&self, source: &Source, environment: Environment<'_>) -> Result<Config, ConfigError> {
        let environment = &|name: &str| environment(name).and_then(values::unless_blank);
        let document = source.parse()?;
        let root = Table::root(source, &document);
        root.allow_only(&[
            "server",
            "node",
            "limits",
            "providers",
            "mcp",
            "mcp_files",
            "agents",
            "workflows",
            "rules",
            "auth",
            "webhooks",
        ])?;

        let empty_file = source.name().filter(|_| root.entries().is_empty());
        let mut mentions = Mentions { empty_file, ..Mentions::default() };
        let server = server::read(&root, self)?;
        let store = store::read(&root, source.folder(), self, environment)?;
        let node = store::read_node(&root, &store)?;
        let providers = providers::read(&root, self.provider_url.as_deref(), environment)?;
        let servers = mcp::read(&root, source.folder(), environment, &mut mentions)?;
        let mut agents = agents::read(&root, &providers, &mut mentions)?;
        agents.extend(workflows::read(&root, &providers, &agents, &mut mentions)?);
        let mut rules = Vec::new();
        rules::read(&root, &mut rules, &mut mentions)?;
        let auth = auth::read(&root, &server, environment)?;
        Ok(Config {
            boot: BootSettings {
                limits: operations::limits(&root)?,
                retention: operations::retention(&root)?,
                metrics_token: operations::metrics_token(&root, environment)?,
                store,
                node,
                unstored_retention: server.unstored_retention,
                listen: server.listen,
                max_body_bytes: server.max_body_bytes,
                cors_origins: server.cors_origins,
            },
            webhooks: webhooks::read(&root, &rules, &auth, environment)?,
            auth,
            providers,
            servers: servers.targets,
            agents,
            policy: Policy { rules, servers: servers.policies },
            mentions,
        })
    }
}

/// Leaves out the store and the provider's URL, either of which may hold a password.
impl fmt::Debug for ConfigInputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigInputs")
            .field("file", &self.file)
            .field("listen", &self.listen)
            .finish_non_exhaustive()
    }
}
