//! What a server may ask for in the middle of a call, and the answers that go back to it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Schema;

/// What a server wants before it goes on with a call. The call is then sent again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputRound {
    /// They are put to a person one at a time. There may be none.
    pub requests: Vec<InputRequest>,
    /// Goes back to the server unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ServerState>,
}

/// One thing that a server asks of a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputRequest {
    /// The server's name for it.
    pub key: String,
    /// Its words.
    pub message: String,
    /// What the person is to do.
    pub mode: InputMode,
}

/// How a person meets an [`InputRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputMode {
    /// By giving an object that fits this schema.
    Form(Arc<Schema>),
    /// By visiting this page.
    Url(String),
}

/// A server's own note of how far a call has come. It may hold anything, so it is never shown.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ServerState(pub String);

impl fmt::Debug for ServerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ServerState(..)")
    }
}

/// A call's latest round, and what has been answered of it.
#[derive(Clone, Debug)]
pub struct Input {
    /// What the server asked.
    pub round: Arc<InputRound>,
    /// In step with the round's requests. `None` is a request that was declined.
    pub answers: Vec<Option<Value>>,
}

impl Input {
    /// The first request that has no answer yet.
    pub(crate) fn unanswered(&self) -> Option<&InputRequest> {
        self.round.requests.get(self.answers.len())
    }
}
