//! `holdpoint check`.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Args;
use holdpoint_runtime::base::caller::DEFAULT_TENANT;
use holdpoint_runtime::config::Config;
use holdpoint_runtime::services::check::{TrialCall, check, explain_call};

use crate::exit::Outcome;
use crate::settings::{DEFAULT_FILE, Settings};
use crate::signals::StopSignals;

const EXPLAINING: &str = "Explaining a call";

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    settings: Settings,

    /// Fail on warnings too
    #[arg(long, conflicts_with = "call")]
    strict: bool,

    /// Explain which rule a call to this tool would meet, without making it
    #[arg(long, value_name = "SERVER/TOOL", help_heading = EXPLAINING)]
    call: Option<String>,

    /// Its arguments
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "call", help_heading = EXPLAINING)]
    arguments: String,

    /// The agent that makes it
    #[arg(long, value_name = "NAME", default_value = "default", requires = "call", help_heading = EXPLAINING)]
    agent: String,

    /// Who began the turn
    #[arg(long, value_name = "PRINCIPAL", default_value = "local", requires = "call", help_heading = EXPLAINING)]
    caller: String,

    /// A group of theirs; may be repeated
    #[arg(long = "group", value_name = "NAME", requires = "call", help_heading = EXPLAINING)]
    groups: Vec<String>,

    /// Their tenant
    #[arg(long, value_name = "NAME", default_value = DEFAULT_TENANT, requires = "call", help_heading = EXPLAINING)]
    tenant: String,
}

impl Check {
    /// What to print, and whether the check has failed.
    async fn report(&self, config: &Config) -> Result<(String, bool), String> {
        let Some(tool) = self.call.clone() else {
            let report = check(config).await;
            return Ok((report.to_string(), report.has_errors() || (self.strict && report.has_warnings())));
        };
        let Self { arguments, agent, caller, groups, tenant, .. } = self;
        let [arguments, agent, caller, tenant] = [arguments, agent, caller, tenant].map(String::clone);
        let trial = TrialCall { tool, arguments, agent, caller, groups: groups.clone(), tenant };
        Ok((explain_call(config, trial).await?, false))
    }
}

pub(super) async fn run(check: &Check) -> Outcome {
    let settings = &check.settings;
    // Otherwise a script that runs in the wrong folder would always pass.
    if settings.inputs().file().is_none() {
        return Err(format!("there is no {DEFAULT_FILE} in this folder: name the file with --config").into());
    }
    let config = settings.load()?;
    // Stdio servers are in process groups of their own, which Ctrl-C does not reach.
    let mut signals = StopSignals::catch()?;
    let (report, has_failed) = tokio::select! {
        report = check.report(&config) => report?,
        () = signals.next() => return Err("the check was interrupted".into()),
    };
    if let Err(error) = writeln!(io::stdout(), "{report}")
        && error.kind() != ErrorKind::BrokenPipe
    {
        return Err(format!("cannot print the report: {error}").into());
    }
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
