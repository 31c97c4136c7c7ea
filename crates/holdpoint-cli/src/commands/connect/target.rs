//! The agents that can be connected, and where each keeps its user's settings.

use std::path::PathBuf;

use clap::ValueEnum;

use crate::commands::coding_agent::{CodingAgent, folder_from, home};
use crate::exit::Result;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Target {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
    Vscode,
}

impl Target {
    pub(super) fn with_hooks(self) -> Option<CodingAgent> {
        match self {
            Self::ClaudeCode => Some(CodingAgent::ClaudeCode),
            Self::Codex => Some(CodingAgent::Codex),
            Self::Gemini => Some(CodingAgent::Gemini),
            Self::Cursor | Self::Vscode => None,
        }
    }

    pub(super) fn label(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
        }
    }

    /// The file that lists its MCP servers.
    pub(super) fn servers_file(self) -> Result<PathBuf> {
        let applications = || match std::env::consts::OS {
            "macos" => Ok(home()?.join("Library/Application Support")),
            "windows" => folder_from("APPDATA", "AppData/Roaming"),
            _ => folder_from("XDG_CONFIG_HOME", ".config"),
        };
        Ok(match self {
            Self::ClaudeCode => folder_from("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"),
            Self::Codex => folder_from("CODEX_HOME", ".codex")?.join("config.toml"),
            Self::Gemini => hooks_file(CodingAgent::Gemini)?,
            Self::Cursor => home()?.join(".cursor/mcp.json"),
            Self::Vscode => applications()?.join("Code/User/mcp.json"),
        })
    }
}

pub(super) fn hooks_file(agent: CodingAgent) -> Result<PathBuf> {
    Ok(match agent {
        CodingAgent::ClaudeCode => folder_from("CLAUDE_CONFIG_DIR", ".claude")?.join("settings.json"),
        CodingAgent::Codex => folder_from("CODEX_HOME", ".codex")?.join("hooks.json"),
        CodingAgent::Gemini => folder_from("GEMINI_CLI_HOME", "")?.join(".gemini/settings.json"),
    })
}
