//! `holdpoint rules`.

use clap::{Subcommand, ValueEnum};

use super::coding_agent::CodingAgent;
use crate::exit::{Result, Status};
use crate::output;

#[derive(Subcommand)]
pub(crate) enum Rules {
    /// Print rules for coding agents, under which reading is free and changing asks
    Starter(Starter),
}

#[derive(clap::Args)]
pub(crate) struct Starter {
    /// The agents to print them for [default: all]
    #[arg(value_name = "AGENT")]
    agents: Vec<CodingAgent>,
}

pub(super) fn run(Rules::Starter(Starter { agents }): &Rules) -> Result {
    for agent in
        CodingAgent::value_variants().iter().filter(|each| agents.is_empty() || agents.contains(each))
    {
        output::write(starter(*agent))?;
    }
    Ok(Status::Done)
}

fn starter(agent: CodingAgent) -> String {
    let (shell, gateways, readers) = match agent {
        CodingAgent::ClaudeCode => (
            "Bash",
            "mcp__holdpoint-*",
            "'Read', 'Glob', 'Grep', 'ToolSearch', 'AskUserQuestion', 'EnterPlanMode', 'ExitPlanMode',\n  \
             'TodoWrite', 'TaskCreate', 'TaskGet', 'TaskList', 'TaskUpdate'",
        ),
        CodingAgent::Codex => {
            ("Bash", "mcp__holdpoint_*", "'view_image', 'request_user_input', 'update_plan'")
        }
        CodingAgent::Gemini => (
            "run_shell_command",
            "mcp_holdpoint-*",
            "'read_file', 'list_directory', 'glob', 'grep_search', 'ask_user', 'enter_plan_mode',\n  \
             'write_todos', 'update_topic'",
        ),
    };
    let is_secret = "(['.key', '.pem', '.env', '_history', 'environ', '/proc'].exists(end, text.endsWith(end))\n    \
        || ['/proc/', '.env.', '.ssh', 'state/holdpoint', 'hpk_'].exists(part, text.contains(part)))";
    include_str!("starter.toml.txt")
        .replace("{agent}", agent.label())
        .replace("{shell}", shell)
        .replace("{gateways}", gateways)
        .replace("{readers}", readers)
        .replace("{text is secret}", is_secret)
}
