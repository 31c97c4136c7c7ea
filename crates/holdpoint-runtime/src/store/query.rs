//! What can be asked of a store's indexes.

use holdpoint_core::{CallId, Header, HoldId, HoldStatus, Status, ThreadId, Timestamp};

/// Whose threads something may touch.
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub(crate) tenant: String,
    /// `None` for all of the tenant's.
    pub(crate) owner: Option<String>,
}

impl Reach {
    pub(crate) fn covers(&self, tenant: &str, owner: &str) -> bool {
        self.tenant == tenant && self.owner.as_ref().is_none_or(|only| only == owner)
    }

    pub(crate) fn covers_thread(&self, header: &Header) -> bool {
        self.covers(&header.tenant, &header.owner)
    }
}

/// Which threads to list, newest first.
#[derive(Clone, Copy, Debug)]
pub struct ThreadQuery {
    pub status: Option<Status>,
    /// Only those older than this one, which need not exist any more.
    pub after: Option<ThreadId>,
    pub limit: u32,
}

/// Which holds to list.
#[derive(Clone, Debug, Default)]
pub struct HoldQuery {
    pub status: Option<HoldStatus>,
    pub thread: Option<ThreadId>,
    /// Only those of this kind, by its public name.
    pub kind: Option<String>,
    /// Only those raised in a turn of this agent or workflow.
    pub agent: Option<String>,
    /// As `server/tool`.
    pub tool: Option<String>,
    pub rule: Option<String>,
    pub order: HoldOrder,
    pub after: Option<HoldId>,
    pub limit: u32,
}

/// The order of a list of holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HoldOrder {
    /// The last that was raised comes first.
    #[default]
    Newest,
    /// The first that was raised comes first.
    Oldest,
    /// By deadline, and then those without one, oldest first.
    Urgent,
}

/// Which entries of the audit trail to list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AuditQuery {
    pub thread: Option<ThreadId>,
    pub hold: Option<HoldId>,
    pub call: Option<CallId>,
    /// Only those that have this in an argument, an id or a name, whatever the letter case.
    pub text: Option<String>,
    /// Only what this principal did. Letter case is ignored here, and in `tool` and `rule`.
    pub principal: Option<String>,
    pub action: Option<String>,
    /// As `server/tool`.
    pub tool: Option<String>,
    pub rule: Option<String>,
    /// Only those at or after this time.
    pub since: Option<Timestamp>,
    /// Only those before this time.
    pub until: Option<Timestamp>,
    pub is_oldest_first: bool,
    /// Only those that the list has after this number.
    pub after: Option<i64>,
    pub limit: u32,
}

/// What a periodic task looks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    /// Threads with a deadline at or before the time.
    Deadline,
    /// Unstored threads that have been at rest since before it.
    Unstored,
    /// Threads that have been idle or failed since before it. None has an open hold or work due.
    Finished,
}
