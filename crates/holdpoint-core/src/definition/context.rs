//! What a client asks to be done about a long conversation.

use serde::{Deserialize, Serialize};

/// It holds for every agent of a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextOptions {
    /// What happens to old messages that do not fit.
    #[serde(default)]
    pub truncation: Truncation,
    /// The tokens past which a request is compacted, even if it would fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compact_threshold: Option<u32>,
}

/// What happens to the old messages of a conversation that outgrows its model's window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Truncation {
    /// They are summarised.
    #[default]
    Summary,
    /// They are dropped.
    Auto,
    /// They stay, and the request fails. An agent's own budget still holds.
    Disabled,
}

impl ContextOptions {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
