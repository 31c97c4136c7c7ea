//! The operator's configuration: a TOML file, the environment and a few overrides.
//!
//! `readers` turn each table into `settings`, with the help of `syntax`. Nothing is connected to or created.

mod readers;
mod reload;
mod settings;
mod syntax;
mod tables;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::readers::builders::explain;
pub use self::readers::builders::{BuilderInputs, DEMO_PROVIDER};
pub(crate) use self::readers::store::{AUDIT_KEY_VARIABLE, store_location};
pub use self::settings::Config;
pub(crate) use self::settings::HOOK_LABELS;
pub use self::settings::agents::{AgentEntry, ChatSettings};
pub(crate) use self::settings::allow_list::AllowList;
pub use self::settings::auth::{AuthSettings, OidcClient, OidcSettings, Person};
pub use self::settings::boot::{BootSettings, NodeSettings};
pub(crate) use self::settings::boot::{ClusterSettings, StoreLocation};
pub use self::settings::gateways::GatewaySettings;
pub use self::settings::hosted_tools::HostedTool;
pub use self::settings::inputs::ConfigInputs;
pub(crate) use self::settings::mcp::{AuthMethod, ClientCredentials, SignInSettings, Target};
#[cfg(feature = "postgres")]
pub(crate) use self::settings::postgres::{PostgresAddress, PostgresTls, Verification};
pub(crate) use self::settings::presets::{Api, KeyHeader, Preset, Quirk};
pub(crate) use self::settings::providers::{ContextWindows, ProviderSettings};
pub(crate) use self::settings::rule_set::ExpectedVerdict;
pub use self::settings::rule_set::{RuleCase, RuleSet};
pub(crate) use self::settings::slack::SlackApp;
pub(crate) use self::settings::webhooks;
pub use self::syntax::ConfigError;
pub(crate) use self::syntax::values::{duration, tool_pattern};
pub(crate) use self::syntax::{Diagnostic, Location, nearest, printable, suggest};
pub use self::tables::Tables;
