//! One module for each command.

mod audit;
mod budgets;
mod chat;
mod check;
mod coding_agent;
mod completions;
mod connect;
mod freezes;
mod grants;
mod holds;
mod hook;
mod init;
mod keys;
mod mcp;
mod nodes;
mod rules;
mod serve;
mod store;
mod threads;
mod usage;

use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::client::Connection;
use crate::exit::{Outcome, Status};
use crate::output::{self, Format};
use crate::settings::Settings;

/// Runs tool-calling agents that stop for a person, and carry on after any restart.
#[derive(Parser)]
#[command(name = "holdpoint", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// How much to log to stderr; `debug` adds what stdio MCP servers print
    #[arg(long, env = "HOLDPOINT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    #[arg(global = true, ignore_case = true, display_order = 100)]
    pub(crate) log_level: LogLevel,

    /// How to write the log; `json` is one object on each line
    #[arg(long, env = "HOLDPOINT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(global = true, ignore_case = true, display_order = 101)]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a commented configuration to start from
    Init(init::Init),
    /// Serve agents over HTTP, until SIGINT or SIGTERM
    Serve(Settings),
    /// Check the configuration against the tools that its MCP servers really have
    Check(check::Check),
    /// Talk to an agent, and decide its holds as they come
    Chat(chat::Chat),
    /// See and decide what waits for a person
    Holds(ClientArgs<holds::Verb>),
    /// See and revoke the approvals that also cover later calls
    Grants(ClientArgs<grants::Verb>),
    /// See what is left of each budget
    Budgets(ClientFlags<budgets::Budgets>),
    /// Stop calls from being sent: all of them, or those of a tool, an agent or a caller
    Freeze(ClientFlags<freezes::Freeze>),
    /// Lift a freeze, so that its calls go on
    Unfreeze(ClientFlags<freezes::Unfreeze>),
    /// See the freezes in force, and cancel the turns that one matches
    Freezes(ClientArgs<freezes::Verb>),
    /// See, export, move, fork, cancel and delete threads
    Threads(ClientArgs<threads::Verb>),
    /// See every call and who decided it, and verify that record
    Audit(audit::Audit),
    /// See the tokens that models have used
    Usage(usage::Usage),
    /// Manage API keys
    Keys(ClientArgs<keys::Verb>),
    /// Sign in to MCP servers that need a browser, and out of them
    Mcp(ClientArgs<mcp::Verb>),
    /// Have every node of a running server read its configuration again
    Reload(nodes::Target),
    /// List a server's nodes, and the configuration that each runs on
    Nodes(nodes::Target),
    /// Set up a coding agent to ask this server before it uses a tool
    Connect(connect::Connect),
    /// Check a coding agent's tool call; the agent runs this, with the call on stdin
    Hook(hook::Hook),
    /// Test rules, replay them on past calls, or get some to start from
    #[command(subcommand)]
    Rules(rules::Rules),
    /// Copy, back up or verify a whole store
    #[command(subcommand)]
    Store(store::Store),
    /// Print a script that completes these commands in a shell
    Completions(completions::Completions),
}

#[derive(Args)]
pub(crate) struct ClientArgs<V: Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(crate) struct ClientFlags<A: Args> {
    #[command(flatten)]
    flags: A,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub(crate) async fn run(self) -> Outcome {
        let result = match self {
            Self::Serve(settings) => return serve::run(&settings).await,
            Self::Check(check) => return check::run(&check).await,
            Self::Store(command) => return store::run(command).await,
            Self::Init(command) => init::run(&command),
            Self::Chat(command) => chat::run(command).await,
            Self::Holds(args) => holds::run(&args.connection, args.format, args.verb).await,
            Self::Threads(args) => threads::run(&args.connection, args.format, args.verb).await,
            Self::Grants(args) => grants::run(&args.connection, args.format, args.verb).await,
            Self::Budgets(args) => budgets::run(&args.connection, args.format, args.flags).await,
            Self::Freeze(args) => freezes::freeze(&args.connection, args.format, args.flags).await,
            Self::Unfreeze(args) => freezes::unfreeze(&args.connection, args.format, args.flags).await,
            Self::Freezes(args) => freezes::run(&args.connection, args.format, args.verb).await,
            Self::Audit(command) => audit::run(command).await,
            Self::Usage(command) => usage::run(command).await,
            Self::Keys(args) => keys::run(&args.connection, args.format, args.verb).await,
            Self::Mcp(args) => mcp::run(&args.connection, args.format, args.verb).await,
            Self::Reload(target) => nodes::reload(&target).await,
            Self::Nodes(target) => nodes::list(&target).await,
            Self::Connect(command) => connect::run(&command).await,
            Self::Hook(_) => unreachable!("`main` runs a hook, on a runtime of its own"),
            Self::Rules(command) => rules::run(&command).await,
            Self::Completions(command) => completions::run(&command, Cli::command()),
        };
        let status = result.unwrap_or_else(|failure| {
            // A reader that has had enough stops the command, and is no error.
            if failure.status != Status::Done {
                output::report(&failure);
            }
            failure.status
        });
        Ok(ExitCode::from(status as u8))
    }
}
