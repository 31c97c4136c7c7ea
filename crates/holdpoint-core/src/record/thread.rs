//! The parts of the log's format that say whose a thread is, and where it came from.

use serde::{Deserialize, Serialize};

use super::continuity::Generation;
use crate::base::{Digest, Position, ThreadId};

/// Whose thread it is, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The thread.
    pub id: ThreadId,
    /// The tenant that it belongs to.
    pub tenant: String,
    /// The principal that started it.
    pub owner: String,
    /// How clients address it.
    pub kind: ThreadKind,
    /// The id that its client chose for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// The prefix that it shares, if it is a fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<ForkPoint>,
    /// The store's at the time. A fork carries its turn on in this one.
    #[serde(default, skip_serializing_if = "Generation::is_first")]
    pub generation: Generation,
}

impl Header {
    /// The name under which a store finds the thread that has this alias.
    pub fn name_of(alias: &str) -> Digest {
        Digest::of_bytes(format!("alias {alias}").as_bytes())
    }
}

/// How clients address a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadKind {
    /// By one of its runs.
    Chain,
    /// As a whole, so a message that names one of its runs forks it.
    Conversation,
    /// By its one call, which an agent made that runs elsewhere. It takes no messages.
    Call,
}

/// Where a fork leaves its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForkPoint {
    /// The parent.
    pub thread: ThreadId,
    /// How many of its records the fork shares.
    pub position: Position,
    /// Where the fork's conversation leaves off, if it is to go on with a new turn. Records past it
    /// only bring calls their results. Without it, the fork carries on with the turn in progress.
    pub history_end: Option<Position>,
}
