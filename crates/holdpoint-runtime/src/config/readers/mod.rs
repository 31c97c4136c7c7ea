//! A reader for each table of the file, and the order in which they run.

mod agents;
mod approvers;
mod auth;
pub(super) mod builders;
mod gateways;
mod limits;
mod mcp;
mod mcp_file;
mod mcp_sign_in;
mod providers;
mod rule_cases;
mod rule_set;
mod rules;
mod server;
mod slack;
pub(super) mod store;
mod webhooks;
mod workflows;

use std::sync::Arc;

use holdpoint_core::Policy;

use self::rule_set::ROOT_KEYS;
use super::settings::inputs::ConfigInputs;
use super::settings::outline::Outline;
use super::settings::{Config, References};
use super::syntax::{ConfigError, Environment, Source, Table, values};

impl ConfigInputs {
    /// Reads the file and the process's environment. Nothing is connected to or created.
    pub fn load(self) -> Result<Config, ConfigError> {
        self.load_from(&self.file().map(Source::read).transpose()?.unwrap_or_default())
    }

    pub(super) fn load_from(&self, source: &Source) -> Result<Config, ConfigError> {
        self.resolve(source, &|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    pub(super) fn resolve(
        &self,
        source: &Source,
        environment: Environment<'_>,
    ) -> Result<Config, ConfigError> {
        let environment = &|name: &str| environment(name).and_then(values::unless_blank);
        let document = source.parse()?;
        let root = Table::root(source, &document);
        root.allow_only(ROOT_KEYS)?;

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
        let listen = self.listening_on.filter(|address| !address.ip().is_loopback()).unwrap_or(boot.listen);
        let auth = auth::read(&root, listen, !gateways.is_empty(), environment)?;
        let slack = root.optional("slack", |entry| slack::read(entry, &auth, environment))?.map(Arc::new);
        let mut outline = Outline::default();
        outline.add(&root);
        Ok(Config {
            metrics_token: server::metrics_token(&root, environment)?,
            outline,
            inputs: Self { file: self.file().map(Into::into), ..self.clone() },
            boot,
            webhooks: webhooks::read(&root, &rules, &auth, slack.as_ref(), environment)?,
            slack,
            auth: auth.into(),
            providers,
            servers: servers.targets,
            sign_ins: servers.sign_ins,
            agents,
            gateways,
            policy: Policy { rules, servers: servers.policies },
            references,
        })
    }
}

impl Config {
    /// The defaults, with nothing taken from the environment.
    pub fn empty() -> Self {
        ConfigInputs::default().resolve(&Source::default(), &|_| None).expect("the defaults are valid")
    }
}
