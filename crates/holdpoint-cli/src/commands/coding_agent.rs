//! The coding agents that have hooks, and what `hook` and `connect` must agree on about each.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use crate::exit::{Failure, Result};

/// How long a hook may go on after its wait is over, to finish a request.
pub(super) const OVERTIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum CodingAgent {
    ClaudeCode,
    Codex,
    Gemini,
}

impl CodingAgent {
    /// Its name on the command line, and the label of its tools.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub(super) fn before_event(self) -> &'static str {
        if self == Self::Gemini { "BeforeTool" } else { "PreToolUse" }
    }

    pub(super) fn after_events(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &["PostToolUse", "PostToolUseFailure"],
            Self::Codex => &["PostToolUse"],
            Self::Gemini => &["AfterTool"],
        }
    }

    /// By default Gemini CLI gives up on a hook after one minute and the others after ten. They then run the tool.
    pub(super) fn wait(self, chosen_seconds: Option<u32>) -> Duration {
        Duration::from_secs(chosen_seconds.unwrap_or(if self == Self::Gemini { 45 } else { 540 }).into())
    }
}

/// Where keys and receipts are kept. People commit `~/.config`, but not this.
pub(super) fn state_folder() -> Result<PathBuf> {
    Ok(folder_from("XDG_STATE_HOME", ".local/state")?.join("holdpoint"))
}

/// The folder that a variable names, or else this one in the home folder.
pub(super) fn folder_from(variable: &str, in_home: &str) -> Result<PathBuf> {
    match std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute()) {
        Some(folder) => Ok(folder),
        None => Ok(home()?.join(in_home)),
    }
}

pub(super) fn home() -> Result<PathBuf> {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.ok_or_else(|| Failure::invalid("there is no home folder").fix("set HOME"))
}
