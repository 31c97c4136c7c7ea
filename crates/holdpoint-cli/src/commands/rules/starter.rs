//! `holdpoint rules starter`.

use clap::ValueEnum;

use crate::commands::coding_agent::CodingAgent;
use crate::exit::{Result, Status};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Starter {
    /// The agents to print them for [default: all]
    #[arg(value_name = "AGENT")]
    agents: Vec<CodingAgent>,
}

pub(super) fn run(Starter { agents }: &Starter) -> Result {
    for agent in
        CodingAgent::value_variants().iter().filter(|each| agents.is_empty() || agents.contains(each))
    {
        output::write(starter(*agent))?;
    }
    Ok(Status::Done)
}

/// A CEL condition on `text`. It has no regular expression, since each evaluation would compile that.
const IS_SECRET: &str = "\
    (['.key', '.pem', '.env', '_history', '/environ', '/proc', '/credentials', '/auth.json', '.claude.json']
    .exists(end, text.endsWith(end))
    || ['/proc/', '.env.', '.ssh', 'state/holdpoint', 'hpk_'].exists(part, text.contains(part)))
  && (text.contains('/') || !['process.env', '.env.example'].exists(start, text.startsWith(start)))";

fn starter(agent: CodingAgent) -> String {
    let (shell, readers) = match agent {
        CodingAgent::ClaudeCode => (
            "Bash",
            "'Read', 'Glob', 'Grep', 'ToolSearch', 'AskUserQuestion', 'EnterPlanMode', 'ExitPlanMode',\n  \
             'TodoWrite', 'TaskCreate', 'TaskGet', 'TaskList', 'TaskOutput', 'TaskUpdate'",
        ),
        CodingAgent::Codex => ("Bash", "'view_image', 'request_user_input', 'update_plan'"),
        CodingAgent::Gemini => (
            "run_shell_command",
            "'read_file', 'list_directory', 'glob', 'grep_search', 'ask_user', 'enter_plan_mode',\n  \
             'write_todos', 'update_topic'",
        ),
    };
    // Gemini CLI names the folder apart from the command.
    let paths = match agent {
        CodingAgent::Gemini => "(c.args + [has(args.dir_path) ? args.dir_path : ''])",
        CodingAgent::ClaudeCode | CodingAgent::Codex => "c.args",
    };
    include_str!("starter.toml.txt")
        .replace("{agent}", agent.label())
        .replace("{shell}", shell)
        .replace("{readers}", readers)
        .replace("{paths}", paths)
        .replace("{text is secret}", IS_SECRET)
}
