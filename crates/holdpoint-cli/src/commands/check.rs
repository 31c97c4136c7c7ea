//! `holdpoint check`.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Args;
use holdpoint::Config;
use holdpoint::internal::{DEFAULT_TENANT, TrialCall, explain_call};

use super::Outcome;
use crate::settings::{DEFAULT_FILE, Settings};
use crate::signals::StopSignals;

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    settings: Settings,

    /// Fail on warnings too
    #[arg(long, conflicts_with = "call")]
    strict: bool,

    /// Explain which rule a call to this tool would meet, without making it
    #[arg(long, value_name = "SERVER/TOOL", help_heading = "Explaining a call")]
    call: Option<String>,

    /// Its arguments
    #[arg(
        long,
        value_name = "JSON",
        default_value = "{}",
        requires = "call",
        help_heading = "Explaining a call"
    )]
    arguments: String,

    /// The agent that makes it
    #[arg(
        long,
        value_name = "NAME",
        default_value = "default",
        requires = "call",
        help_heading = "Explaining a call"
    )]
    agent: String,

    /// Who began the turn
    #[arg(
        long,
        value_name = "PRINCIPAL",
        default_value = "local",
        requires = "call",
        help_heading = "Explaining a call"
    )]
    caller: String,

    /// A group of theirs; may be repeated
    #[arg(long = "group", value_name = "NAME", requires = "call", help_heading = "Explaining a call")]
    groups: Vec<String>,

    /// Their tenant
    #[arg(long, value_name = "NAME", default_value = DEFAULT_TENANT, requires = "call", help_heading = "Explaining a call")]
    tenant: String,
}

impl Check {
    /// What to print, and whether the check has failed.
    async fn report(&self, config: &Config) -> Result<(String, bool), String> {
        let Some(tool) = self.call.clone() else {
            let report = config.check().await;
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
    if settings.file().is_none() {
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
