//! A reader for each table of the file, and the order in which they run.

mod agents;
mod auth;
pub(super) mod builders;
mod gateways;
mod limits;
mod mcp;
mod mcp_file;
mod providers;
mod rules;
mod server;
pub(super) mod store;
mod webhooks;
mod workflows;

use std::fmt;
use std::path::PathBuf;

use holdpoint_core::Policy;

use super::settings::{Config, References};
use super::syntax::{ConfigError, Environment, Source, Table, values};

/// Says which file a [`Config`] comes from, and what overrides it.
#[derive(Clone, Default)]
pub struct ConfigInputs {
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

    pub(super) fn resolve(
        &self,
        source: &Source,
        environment: Environment<'_>,
    ) -> Result<Config, ConfigError> {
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
            "gateways",
            "rules",
            "auth",
            "webhooks",
        ])?;

        let empty_file = source.name().filter(|_| root.entries().is_empty());
        let mut references = References { empty_file, ..References::default() };
        let (listen, store) = (self.listen.as_deref(), self.store.as_deref());
        let boot = server::read(&root, source.folder(), listen, store, environment)?;
        let providers = providers::read(&root, self.provider_url.as_deref(), environment)?;
        let servers = mcp::read(&root, source.folder(), environment, &mut references)?;
        let mut agents = agents::read(&root, &providers, &mut references)?;
        agents.extend(workflows::read(&root, &providers, &agents, &mut references)?);
        let gateways = gateways::read(&root, &agents, &mut references)?;
        let mut rules = Vec::new();
        rules::read(&root, &mut rules, &mut references)?;
        let auth = auth::read(&root, boot.listen, !gateways.is_empty(), environment)?;
        Ok(Config {
            boot,
            webhooks: webhooks::read(&root, &rules, &auth, environment)?,
            auth,
            providers,
            servers: servers.targets,
            agents,
            gateways,
            policy: Policy { rules, servers: servers.policies },
            references,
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

impl Config {
    /// The defaults, with nothing taken from the environment.
    pub fn empty() -> Self {
        ConfigInputs::default().resolve(&Source::default(), &|_| None).expect("the defaults are valid")
    }
}
