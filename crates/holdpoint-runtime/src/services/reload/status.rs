//! What a node says of its configuration.

use holdpoint_core::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::views::Time;

/// As it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) name: String,
    pub(super) digest: String,
    pub(super) started_at: Timestamp,
    pub(super) loaded_at: Timestamp,
    pub(super) needs_restart: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) refusal: Option<String>,
}

/// One running process.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Node {
    /// New at each start.
    pub id: String,
    /// Its machine's name, and the port that it is set to listen on.
    pub name: String,
    /// Of the configuration that it runs on. It covers no secret.
    pub digest: String,
    /// Whether it is the node that answered this request.
    pub is_self: bool,
    /// Whether it has reported within ten seconds. Otherwise it has died, or cannot reach the store.
    pub is_live: bool,
    /// Whether it is live, and its digest is not that of the node that answered.
    pub differs: bool,
    pub started_at: Time,
    /// When it last took on a configuration.
    pub loaded_at: Time,
    /// The settings that have changed in its file, and that only a restart applies.
    pub needs_restart: Vec<String>,
    /// What `holdpoint check` would say of the file that it last reloaded.
    pub warnings: Vec<String>,
    /// Why its last reload changed nothing, if that is so.
    pub refusal: Option<String>,
}

/// What came of asking every node to read its file again.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Reload {
    /// Of the configuration of the node that answered.
    pub digest: String,
    /// Whether every live node has reloaded, and has that digest.
    pub is_complete: bool,
    pub nodes: Vec<NodeReload>,
}

/// A node, and what it did when it was asked to reload.
#[derive(Debug, Serialize, JsonSchema)]
pub struct NodeReload {
    pub result: ReloadResult,
    #[serde(flatten)]
    pub node: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReloadResult {
    /// It runs on what its file says now.
    Reloaded,
    /// It runs on as before, and `refusal` says why.
    Refused,
    /// It did not answer in time. It reloads when it next reaches the store.
    Pending,
}

impl Status {
    /// As the node of `own` sees it.
    pub(super) fn view(self, id: String, is_live: bool, (own_id, own): (&str, &Self)) -> Node {
        Node {
            is_self: id == own_id,
            id,
            is_live,
            differs: is_live && self.digest != own.digest,
            name: self.name,
            digest: self.digest,
            started_at: Time::of(self.started_at),
            loaded_at: Time::of(self.loaded_at),
            needs_restart: self.needs_restart,
            warnings: self.warnings,
            refusal: self.refusal,
        }
    }
}
