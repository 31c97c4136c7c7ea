//! The flags that say where the configuration comes from.

use std::error::Error;
use std::path::PathBuf;

use clap::Args;
use holdpoint_runtime::config::{Config, ConfigError, ConfigInputs};
use holdpoint_runtime::services::maintenance::StoreAdmin;

pub(crate) const DEFAULT_FILE: &str = "holdpoint.toml";

#[derive(Args)]
pub(crate) struct Settings {
    #[command(flatten)]
    location: StoreSettings,

    /// The address and port to serve on [default: 127.0.0.1:8321]
    #[arg(long, env = "HOLDPOINT_LISTEN", value_name = "ADDR")]
    listen: Option<String>,

    /// The base URL of a chat-completions provider, such as `http://127.0.0.1:11434/v1`
    #[arg(long, env = "HOLDPOINT_PROVIDER_URL", value_name = "URL")]
    provider_url: Option<String>,
}

/// As much as it takes to find the store.
#[derive(Args, Clone)]
pub(crate) struct StoreSettings {
    /// The configuration file [default: ./holdpoint.toml, if there is one]
    #[arg(long, env = "HOLDPOINT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// The SQLite file, or a `postgres://` URL that several nodes can share [default: holdpoint-data/holdpoint.db]
    #[arg(long, env = "HOLDPOINT_STORE", value_name = "PATH|URL")]
    store: Option<PathBuf>,
}

impl StoreSettings {
    /// With `--store` no file is read, so the variables that it names need not be set.
    pub(crate) fn locate(&self) -> Result<StoreAdmin, Box<dyn Error>> {
        Ok(match &self.store {
            Some(store) => StoreAdmin::at(store)?,
            None => {
                StoreAdmin::of(&Settings { location: self.clone(), listen: None, provider_url: None }.load()?)
            }
        })
    }
}

impl Settings {
    pub(crate) fn inputs(&self) -> ConfigInputs {
        ConfigInputs {
            file: self.location.config.clone(),
            default_file: Some(DEFAULT_FILE.into()),
            store: self.location.store.clone(),
            listen: self.listen.clone(),
            provider_url: self.provider_url.clone(),
            listening_on: None,
        }
    }

    pub(crate) fn load(&self) -> Result<Config, ConfigError> {
        self.inputs().load()
    }
}
