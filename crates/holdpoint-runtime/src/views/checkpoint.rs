//! A checkpoint as an application and the wire see it.

use std::time::SystemTime;

use holdpoint_core as core;
use schemars::JsonSchema;
use serde::Serialize;

use super::time::Time;

/// A point in a thread's history, to inspect or to fork from. Nobody needs one to resume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Checkpoint {
    position: u64,
    created_at: Time,
    kind: &'static str,
    description: String,
    can_fork: bool,
}

impl Checkpoint {
    /// How many records lead up to it, which names it within its thread.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// When the thread reached it.
    pub fn created_at(&self) -> SystemTime {
        self.created_at.system()
    }

    /// What had just happened, such as `turn_started`, `hold_opened` or `call_settled`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// The same in a few words, for a person.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Whether a fork can start here, which it cannot while a call to a tool has no result.
    pub fn can_fork(&self) -> bool {
        self.can_fork
    }
}

impl From<core::Checkpoint> for Checkpoint {
    fn from(core::Checkpoint { position, time, kind, description, can_fork }: core::Checkpoint) -> Self {
        Self { position, created_at: Time::of(time), kind, description, can_fork }
    }
}
