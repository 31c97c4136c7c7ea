//! The operator's configuration: a TOML file, the environment and a few overrides.

mod additions;
mod agents;
mod auth;
mod check;
mod diagnostic;
mod mcp;
mod mcp_file;
mod operations;
mod providers;
mod reader;
mod rules;
mod server;
mod source;
mod store;
#[cfg(test)]
mod tests;
mod values;
pub(crate) mod webhooks;
mod workflows;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use holdpoint_core::{Policy, ToolPattern};

pub(crate) use self::additions::Additions;
pub use self::agents::{Interaction, Offering};
pub use self::check::{CheckReport, TrialCall, explain_call};
pub use self::diagnostic::ConfigError;
use self::reader::Table;
use self::source::{Location, Source};
pub(crate) use self::store::store_location;
use crate::identity::AuthSettings;
use crate::model::ProviderSettings;
use crate::tools::mcp::Target;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Providers, MCP servers, agents, workflows and rules, all validated.
///
/// ```no_run
/// let config = holdpoint::Config::builder().file("holdpoint.toml").load()?;
/// # Ok::<(), holdpoint::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Config {
    pub(crate) providers: BTreeMap<String, ProviderSettings>,
    pub(crate) servers: BTreeMap<String, Target>,
    /// Agents and workflows, which share one set of names.
    pub(crate) agents: BTreeMap<String, Offering>,
    /// Has an entry for each of `servers`, and for each set of Rust tools.
    pub(crate) policy: Policy,
    pub(crate) store: crate::store::Location,
    pub(crate) node: store::NodeSettings,
    /// How long an idle `store: false` thread is kept.
    pub(crate) unstored_retention: Duration,
    pub(crate) operations: operations::Operations,
    pub(crate) auth: AuthSettings,
    pub(crate) webhooks: Vec<webhooks::Webhook>,
    listen: SocketAddr,
    max_body_bytes: usize,
    cors_origins: Vec<String>,
    mentions: Mentions,
}

/// Where the file names servers and tools, which only a live server can confirm.
#[derive(Clone, Default)]
struct Mentions {
    /// The file's name, if it sets nothing at all.
    empty_file: Option<String>,
    servers: BTreeMap<String, Location>,
    /// The server and tool of each `[mcp.SERVER.tools.TOOL]`.
    tool_tables: Vec<(String, String, Location)>,
    /// The servers' tools that agents are offered and that nodes call.
    agent_tools: Vec<(ToolPattern, Location)>,
    /// Each `agents/…` pattern, with the agent that has it.
    delegates: Vec<(String, ToolPattern, Location)>,
    /// The Rust functions that nodes call.
    functions: Vec<(String, Location)>,
    /// In step with the policy's rules.
    rules: Vec<Location>,
}

impl Config {
    /// Starts from the defaults, with no file.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// The address to serve on.
    pub fn listen(&self) -> SocketAddr {
        self.listen
    }

    /// The longest that a stop may take. By default it is a day, so each call has until its own timeout.
    pub fn grace_period(&self) -> Duration {
        self.node.grace_period
    }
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
#[must_use]
pub struct ConfigBuilder {
    file: Option<PathBuf>,
    listen: Option<String>,
    store: Option<PathBuf>,
    provider_url: Option<String>,
}

impl ConfigBuilder {
    /// Reads this TOML file, which must exist.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Overrides `server.listen`.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self { listen: Some(address.into()), ..self }
    }

    /// Overrides `server.store` with a path or a `postgres://` URL. A relative path starts from the working directory.
    pub fn store(self, path: impl Into<PathBuf>) -> Self {
        Self { store: Some(path.into()), ..self }
    }

    /// Sets the URL of the file's only provider, or else of one named `default`, which is added if need be.
    pub fn provider_url(self, url: impl Into<String>) -> Self {
        Self { provider_url: Some(url.into()), ..self }
    }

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
            operations: operations::read(&root, environment)?,
            webhooks: webhooks::read(&root, &rules, &auth, environment)?,
            auth,
            providers,
            servers: servers.targets,
            agents,
            policy: Policy { rules, servers: servers.policies },
            store,
            node,
            unstored_retention: server.unstored_retention,
            listen: server.listen,
            max_body_bytes: server.max_body_bytes,
            cors_origins: server.cors_origins,
            mentions,
        })
    }
}

/// Leaves out the store and the provider's URL, either of which may hold a password.
impl fmt::Debug for ConfigBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigBuilder")
            .field("file", &self.file)
            .field("listen", &self.listen)
            .finish_non_exhaustive()
    }
}
