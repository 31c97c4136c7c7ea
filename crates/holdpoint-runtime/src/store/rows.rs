//! The rows of the tables. Those of the indexes are derived from a thread's records.

use holdpoint_core::{
    ApprovalTopic, Author, Awaited, Call, CallId, Hold, HoldId, HoldStatus, Outcome, Position, Thread,
    ThreadId, Timestamp,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What lists of holds filter and sort by. Only its status and whom it awaits ever change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HoldRow {
    pub(crate) id: HoldId,
    pub(crate) status: HoldStatus,
    pub(crate) agent: String,
    pub(crate) topic: Topic,
    pub(crate) deadline: Option<Timestamp>,
    /// Who made its call, if that is an outside one.
    pub(crate) caller: Option<String>,
    pub(crate) awaited: Option<Awaited>,
}

/// What a hold is about, in the operator's words alone, so that it can outlive its thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct Topic {
    pub(crate) kind: Option<String>,
    /// As `server/tool`.
    pub(crate) tool: Option<String>,
    pub(crate) rule: Option<String>,
}

/// An entry of the audit trail. It outlives its thread, and only its `content` is ever erased.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct AuditRow {
    pub(crate) thread: Option<ThreadId>,
    /// Of its record, or for a deletion the log's length. Without a thread it is 0.
    pub(crate) position: Position,
    pub(crate) time: Timestamp,
    /// A decision's action, or another that docs/audit.md lists.
    pub(crate) action: String,
    /// Whether it is a vote that left its hold open.
    pub(crate) is_vote: bool,
    pub(crate) principal: Option<String>,
    pub(crate) via: Option<String>,
    /// The key that the principal signed in with.
    pub(crate) key_id: Option<String>,
    pub(crate) key_made_by: Option<String>,
    pub(crate) hold: Option<HoldId>,
    #[serde(flatten)]
    pub(crate) topic: Topic,
    /// Whatever else it tells, as JSON.
    pub(crate) detail: Option<String>,
    pub(crate) call: Option<CallId>,
    /// How the call stood at the end of the entry's commit.
    pub(crate) outcome: Option<AuditOutcome>,
    /// The number of the attempt that was sent in that commit.
    pub(crate) attempt: Option<u32>,
    /// Whether the upgrade from format 1 wrote it.
    pub(crate) is_migrated: bool,
    /// Its copy of the call, as JSON.
    pub(crate) content: Option<String>,
}

/// What came of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditOutcome {
    /// The call has no result yet.
    Pending,
    /// It ran.
    Succeeded,
    /// It was sent, and the tool or its server answered with an error.
    Failed,
    /// It may have run.
    Unknown,
    /// A different answer voided the vote, or the call had to be approved again.
    Superseded,
    /// A person denied it.
    Denied,
    /// A person gave its result, or said that it failed.
    Substituted,
    /// A question or a plan review got its answer.
    Answered,
    /// Its deadline passed.
    Expired,
    /// A rule, a cancel or an unreachable server kept it from running.
    NotRun,
    /// Its thread left for another store before it had a result.
    Moved,
}

impl AuditOutcome {
    pub(super) fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Returned(output) if output.is_error => Self::Failed,
            Outcome::Rejected { .. } => Self::Failed,
            Outcome::Returned(_) | Outcome::StateUpdated | Outcome::HandedOff { .. } => Self::Succeeded,
            Outcome::Substituted { .. } | Outcome::SubstitutedError { .. } => Self::Substituted,
            Outcome::Answered { .. } => Self::Answered,
            Outcome::Denied { .. } => Self::Denied,
            Outcome::Expired | Outcome::Lapsed => Self::Expired,
            Outcome::Unknown { .. } => Self::Unknown,
            Outcome::Invalid { .. }
            | Outcome::Forbidden { .. }
            | Outcome::Repeated
            | Outcome::OverLimit
            | Outcome::NotRun { .. } => Self::NotRun,
        }
    }
}

impl HoldRow {
    pub(crate) fn of(thread: &Thread, hold: &Hold, call: &Call) -> Self {
        let (agent, topic) = (thread.root().name().into(), Topic::of(thread, hold, call));
        let caller = thread.outside_call().map(|_| thread.header().owner.clone());
        let (deadline, awaited) = (hold.terms.deadline, hold.awaited());
        Self { id: hold.id, status: hold.status(), agent, topic, deadline, caller, awaited }
    }
}

impl Topic {
    /// An unknown outcome or a server's question goes under the rule that held its call.
    pub(super) fn of(thread: &Thread, hold: &Hold, call: &Call) -> Self {
        let approval = if hold.is_approval() { Some(hold.id) } else { call.approval.or(call.grant) };
        let ApprovalTopic { rule, server, .. } =
            approval.and_then(|approval| thread.approval_topic(approval)).unwrap_or_default();
        let server = server.as_deref().or(call.server()).filter(|_| call.is_outbound() || hold.is_approval());
        let tool = server.map(|server| format!("{server}/{}", call.tool_name()));
        Self { kind: Some(hold.subject.kind().into()), tool, rule }
    }

    /// `None` for another thread's hold. One that gave a grant is known even if it precedes the thread's snapshot.
    pub(super) fn find(thread: &Thread, id: HoldId) -> Option<Self> {
        thread.hold(id).map(|(hold, call)| Self::of(thread, hold, call)).or_else(|| {
            let ApprovalTopic { rule, server, tool } = thread.approval_topic(id)?;
            Some(Self {
                kind: Some("approval".into()),
                tool: server.map(|server| format!("{server}/{tool}")),
                rule,
            })
        })
    }
}

impl AuditRow {
    pub(crate) fn new(
        thread: ThreadId,
        position: Position,
        time: Timestamp,
        action: &str,
        by: Option<&Author>,
    ) -> Self {
        Self { thread: Some(thread), position, ..Self::without_thread(time, action, by, None) }
    }

    /// An entry about something else, such as a key or the whole store. Its `detail` is never erased.
    pub(crate) fn without_thread(
        time: Timestamp,
        action: &str,
        by: Option<&Author>,
        detail: Option<Value>,
    ) -> Self {
        let key = by.and_then(|by| by.key.as_deref());
        Self {
            thread: None,
            position: 0,
            time,
            action: action.into(),
            is_vote: false,
            principal: by.map(|by| by.principal.clone()),
            via: by.map(|by| by.via.name().into()),
            key_id: key.map(|key| key.id.clone()),
            key_made_by: key.and_then(|key| key.made_by.clone()),
            hold: None,
            topic: Topic::default(),
            detail: detail.map(|detail| detail.to_string()),
            call: None,
            outcome: None,
            attempt: None,
            is_migrated: false,
            content: None,
        }
    }
}

/// An API key or a console session. Its secret is never stored.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct KeyRow {
    pub(crate) id: String,
    /// Of the secret.
    pub(crate) digest: holdpoint_core::Digest,
    pub(crate) tenant: String,
    pub(crate) is_session: bool,
    /// The key that a session was opened with, and ends with.
    pub(crate) parent: Option<String>,
    pub(crate) expires_at: Option<Timestamp>,
    /// Whose it is and what it may do, as JSON.
    pub(crate) body: String,
}

/// A message that a webhook is owed. Its content is read from the log when it is sent.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Notice {
    /// The webhook's name.
    pub(crate) webhook: String,
    pub(crate) hold: HoldId,
    /// What it tells of, as in `hold.opened`.
    pub(crate) event: String,
    /// The length of the log at the time.
    pub(crate) position: Position,
}

/// A notice that one sender has taken on.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) number: i64,
    /// How often it has been claimed, this time included.
    pub(crate) attempts: u32,
    #[serde(flatten)]
    pub(crate) notice: Notice,
}

/// What the indexes say of a thread at one instant, whether or not its log can be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ThreadRow {
    pub(crate) tenant: String,
    pub(crate) owner: String,
    pub(crate) length: Position,
    /// The newest that any of its records has.
    pub(crate) format: u32,
    pub(crate) is_unstored: bool,
    pub(crate) open_holds: Vec<HoldId>,
}

/// The open holds of all tenants.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct OpenHolds {
    /// How many there are of each kind that has any.
    pub(crate) by_kind: Vec<(String, i64)>,
    /// The one that the store has had for longest.
    pub(crate) oldest: Option<HoldId>,
}

/// A part of a log, read at one instant.
#[derive(Debug, Default)]
pub(crate) struct Segment {
    /// The thread whose log has the records before these.
    pub(crate) base: Option<ThreadId>,
    /// Oldest first.
    pub(crate) batches: Vec<StoredBatch>,
}

/// The records of one commit, as they are stored.
#[derive(Debug, Deserialize)]
pub(crate) struct StoredBatch {
    pub(crate) position: Position,
    pub(crate) format: u32,
    pub(crate) body: String,
}

impl StoredBatch {
    /// Its body without the records from `end` on. One that cannot be read stays as it is.
    pub(super) fn body_before(self, end: Position) -> String {
        let Ok(mut records) = serde_json::from_str::<Vec<&RawValue>>(&self.body) else { return self.body };
        records.truncate(end.saturating_sub(self.position) as usize);
        serde_json::to_string(&records).expect("they are JSON already")
    }
}
