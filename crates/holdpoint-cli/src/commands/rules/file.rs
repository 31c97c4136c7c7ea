//! The configuration whose rules a command tries.

use std::path::PathBuf;

use clap::Args;
use holdpoint_runtime::config::{ConfigError, RuleSet};

use crate::exit::{Failure, Result};
use crate::settings::DEFAULT_FILE;

#[derive(Args)]
pub(super) struct RulesFile {
    /// The configuration with the rules; the secrets and files that it names are not read
    #[arg(long, env = "HOLDPOINT_CONFIG", value_name = "FILE", default_value = DEFAULT_FILE)]
    config: PathBuf,
}

impl RulesFile {
    pub(super) fn load(&self) -> Result<RuleSet> {
        RuleSet::load(&self.config).map_err(refusal)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
pub(super) fn refusal(error: ConfigError) -> Failure {
    Failure::invalid(error.problem()).fix(error.fix())
}
