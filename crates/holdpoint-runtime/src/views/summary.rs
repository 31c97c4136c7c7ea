//! A thread as a list shows it.

use std::fmt;
use std::time::SystemTime;

use holdpoint_core as core;
use holdpoint_core::{Status, Thread};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::id::ThreadId;
use super::time::Time;

/// A thread in a list. It serialises to an element of `GET /api/v1/threads`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(description = "A thread in a list.")]
pub struct ThreadSummary {
    id: ThreadId,
    status: ThreadStatus,
    agent: Option<String>,
    owner: String,
    /// The id that its AG-UI client chose for it.
    alias: Option<String>,
    /// The number of its latest turn, counted from 1, or 0 before the first.
    turn: u32,
    /// How many records its log has.
    position: u64,
    created_at: Time,
    updated_at: Time,
    forked_from: Option<Origin>,
    moved_to: Option<String>,
    metadata: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
struct Origin {
    thread_id: ThreadId,
    position: u64,
}

/// A thread in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadStatus {
    /// It is asking a model or running a call.
    Running,
    /// It waits for a person, or for its client to run a function.
    Waiting,
    /// A call waits for a request that names its MCP server.
    NeedsCredentials,
    /// It is from before a doubt about the store, and waits for the operator.
    Suspended,
    /// A call is due, and waits for a freeze to be lifted.
    Frozen,
    /// A model request failed, and waits to be tried again.
    Failed,
    /// Its last turn is over.
    Idle,
    /// It has left for another store, and cannot change here.
    Moved,
}

impl ThreadSummary {
    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// Where it stands.
    pub fn status(&self) -> ThreadStatus {
        self.status
    }

    /// The agent or workflow of its latest turn.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The principal that started it.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// The id that its AG-UI client chose for it.
    pub fn alias(&self) -> Option<&str> {
        self.alias.as_deref()
    }

    /// The number of its latest turn, counted from 1, or 0 before the first.
    pub fn turn(&self) -> u32 {
        self.turn
    }

    /// How many records its log has.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// When it was created or forked.
    pub fn created_at(&self) -> SystemTime {
        self.created_at.system()
    }

    /// When it last changed.
    pub fn updated_at(&self) -> SystemTime {
        self.updated_at.system()
    }

    /// For a fork: its parent, which may have been deleted since, and the position at which it left.
    pub fn forked_from(&self) -> Option<(ThreadId, u64)> {
        self.forked_from.map(|origin| (origin.thread_id, origin.position))
    }

    /// For a thread that was moved: where to, if whoever moved it said.
    pub fn moved_to(&self) -> Option<&str> {
        self.moved_to.as_deref()
    }

    /// Its client's own data about it.
    pub fn metadata(&self) -> Option<&Value> {
        self.metadata.as_ref()
    }

    pub(crate) fn of(thread: &Thread) -> Self {
        let header = thread.header();
        let origin = |parent: core::ForkPoint| Origin {
            thread_id: ThreadId(parent.thread),
            position: parent.position,
        };
        Self {
            id: ThreadId(header.id),
            status: ThreadStatus::from(thread.status()),
            agent: thread.root().member.as_ref().map(|member| member.name.to_string()),
            owner: header.owner.clone(),
            alias: header.alias.clone(),
            turn: thread.turn(),
            position: thread.position(),
            created_at: Time::of(thread.created()),
            updated_at: Time::of(thread.updated()),
            forked_from: header.parent.map(origin),
            moved_to: thread.moved_to().map(String::from),
            metadata: thread.metadata().cloned(),
        }
    }
}

impl From<Status> for ThreadStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Running => Self::Running,
            Status::Waiting => Self::Waiting,
            Status::NeedsCredentials => Self::NeedsCredentials,
            Status::Suspended => Self::Suspended,
            Status::Frozen => Self::Frozen,
            Status::Failed => Self::Failed,
            Status::Idle => Self::Idle,
            Status::Moved => Self::Moved,
        }
    }
}

impl fmt::Display for ThreadStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
