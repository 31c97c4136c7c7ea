//! The `holdpoint` command.

mod client;
mod commands;
mod exit;
mod files;
mod input;
mod listener;
mod output;
mod settings;
mod signals;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, CommandFactory, FromArgMatches};
use holdpoint_server::standalone::{logging, spool};
use tracing::Level;

use crate::commands::{Cli, Command, LogFormat, LogLevel};
use crate::exit::Outcome;

fn main() -> ExitCode {
    let matches = sanitize_env(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Command::Hook(hook) = &cli.command {
        return hook.run();
    }
    let is_json = cli.log_format == LogFormat::Json;
    let outcome = run(cli).or_else(|error| {
        if is_json {
            tracing::error!("{error}");
            return Ok(ExitCode::FAILURE);
        }
        Err(error)
    });
    spool::flush();
    outcome.unwrap_or_else(|error| {
        // `eprintln!` would panic if stderr were closed.
        let _ = writeln!(io::stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}

fn run(Cli { command, log_level, log_format }: Cli) -> Outcome {
    let level = match log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    logging::start(level, log_format == LogFormat::Json).map_err(|error| format!("cannot start: {error}"))?;
    let runtime = tokio::runtime::Runtime::new().map_err(|error| format!("cannot start: {error}"))?;
    runtime.block_on(command.run())
}

/// Keeps the values of variables, which may hold passwords, out of `--help`. Ignores the empty
/// ones, since that is how container tools pass a variable that is not set.
fn sanitize_env(command: clap::Command) -> clap::Command {
    let tidy = |arg: Arg| match arg.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => arg.env(None),
        _ => arg.hide_env_values(true),
    };
    command.mut_args(tidy).mut_subcommands(sanitize_env)
}
