//! A configuration file, as a program loads it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use holdpoint_runtime::config::{self, ConfigError, ConfigInputs};
use holdpoint_runtime::services::check::{CheckReport, check};

/// Providers, MCP servers, agents, workflows and rules, all validated.
///
/// ```no_run
/// let config = holdpoint::Config::builder().file("holdpoint.toml").load()?;
/// # Ok::<(), holdpoint::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config(pub(crate) config::Config);

impl Config {
    /// Starts from the defaults, with no file.
    pub fn builder() -> ConfigBuilder {
        ConfigBuilder::default()
    }

    /// The address to serve on.
    pub fn listen(&self) -> SocketAddr {
        self.0.boot.listen
    }

    /// The longest that a stop may take. By default it is a day, so each call has until its own timeout.
    pub fn grace_period(&self) -> Duration {
        self.0.boot.node.grace_period
    }

    /// Lists the tools of every MCP server, and reports what the configuration gets wrong about them.
    ///
    /// It starts the stdio servers and ends them again. No tool is called. It knows of no Rust function,
    /// so a program that registers some uses [`Holdpoint::check`](crate::Holdpoint::check).
    pub async fn check(&self) -> CheckReport {
        check(&self.0).await
    }
}

impl From<config::Config> for Config {
    fn from(config: config::Config) -> Self {
        Self(config)
    }
}

/// Says which file a [`Config`] comes from, and what overrides it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigBuilder(ConfigInputs);

impl ConfigBuilder {
    /// Reads this TOML file, which must exist.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self(ConfigInputs { file: Some(path.into()), ..self.0 })
    }

    /// Overrides `server.listen`.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self(ConfigInputs { listen: Some(address.into()), ..self.0 })
    }

    /// Overrides `server.store` with a path or a `postgres://` URL. A relative path starts from the working directory.
    pub fn store(self, path: impl Into<PathBuf>) -> Self {
        Self(ConfigInputs { store: Some(path.into()), ..self.0 })
    }

    /// Sets the URL of the file's only provider, or else of one named `default`, which is added if need be.
    pub fn provider_url(self, url: impl Into<String>) -> Self {
        Self(ConfigInputs { provider_url: Some(url.into()), ..self.0 })
    }

    /// Reads the file and the process's environment. Nothing is connected to or created.
    pub fn load(self) -> Result<Config, ConfigError> {
        self.0.load().map(Config)
    }
}
