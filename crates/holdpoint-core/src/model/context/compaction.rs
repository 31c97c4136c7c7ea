//! What the log keeps of a compaction.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::account::CallAccount;
use super::recap::Recap;
use crate::base::Position;
use crate::model::message::Message;
use crate::model::request::Usage;

/// All that a model needs of the start of a frame's history, earlier compactions included. Its size is bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// It stands for every entry whose `at` is at most this.
    pub through: Position,
    /// The messages that go before the recap: the application's, the task, and a team's plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pinned: Vec<PinnedMessage>,
    /// What stands for the others.
    pub recap: Recap,
    /// The messages that go after it. A client can add more in one record than the window holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) recent: Vec<Message>,
    /// The root's has the calls that were sent, and that had gone out of the conversation by then.
    #[serde(default, skip_serializing_if = "CallAccount::is_empty")]
    pub(crate) hidden: CallAccount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PinnedMessage {
    pub(crate) message: Message,
    /// Where a workflow told it to its team, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instructed_at: Option<Position>,
}

/// A compaction that a driver has made.
#[derive(Clone, Debug)]
pub struct Compacted {
    /// How many frames lie above the one whose history it covers.
    pub(crate) depth: usize,
    /// The compaction.
    pub compaction: Arc<Compaction>,
    /// The tokens that its summary took.
    pub usage: Option<Usage>,
    /// Why it has excerpts in place of a summary, if it has.
    pub failure: Option<String>,
}

impl Compaction {
    /// The messages that it keeps word for word.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.pinned.iter().map(|pinned| &pinned.message).chain(&self.recent)
    }
}
