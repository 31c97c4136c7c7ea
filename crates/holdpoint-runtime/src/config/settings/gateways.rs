//! What an MCP gateway offers.

use std::time::Duration;

use holdpoint_core::ToolPattern;

/// A `[gateways.NAME]` table.
#[derive(Clone, Debug)]
pub struct GatewaySettings {
    pub tools: Vec<ToolPattern>,
    /// How long a request for a held call waits before it is told so.
    pub wait: Duration,
}
