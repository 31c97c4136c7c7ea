//! Agents and workflows.

use holdpoint_core::{Role, ToolPattern};

/// An agent or a workflow as the operator set it up.
#[derive(Clone, Debug)]
pub struct AgentEntry {
    pub role: Role,
    /// What it is good for, which clients, managers and other agents are told.
    pub description: Option<String>,
    pub tools: Vec<ToolPattern>,
    pub chat: ChatSettings,
}

/// How an agent or a workflow behaves over AG-UI.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChatSettings {
    /// Whether a run shows every open hold, and not only the first.
    pub shows_all_holds: bool,
    /// Whether a new message closes the open holds, and is not refused.
    pub supersedes: bool,
}
