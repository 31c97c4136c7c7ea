//! An entry as people see it: with its content, and with what later entries say came of it.

use std::borrow::Cow;

use holdpoint_core::CallId;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::outcomes::CallResult;
use crate::store::audit::CallContent;
use crate::store::{AuditOutcome, AuditRow, RecordedTool};
use crate::views::{Decision, HoldId, Origin, Preview, ThreadId, Time};

/// One thing that a person, a rule, a deadline or a remembered approval did.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AuditEntry {
    /// Entries that were written later have higher ids.
    pub id: i64,
    pub at: Time,
    /// Null for an entry about a key or the store.
    pub thread_id: Option<ThreadId>,
    /// For `reuse` and `revoke`, the hold whose approval was remembered.
    pub hold_id: Option<HoldId>,
    /// The hold's kind.
    pub kind: Option<String>,
    /// A decision's action, or another of those that the filter `action` takes.
    pub action: String,
    /// Whether it is a vote that left its hold open.
    pub is_vote: bool,
    /// Who did it. For `reuse`, who gave the approval; for `allow`, `refuse` and `expire`, nobody.
    pub principal: Option<String>,
    /// The protocol that they used.
    pub via: Option<String>,
    /// The key that they signed in with, if it was a key.
    pub key_id: Option<String>,
    /// Who made that key, unless the configuration declares it.
    pub key_made_by: Option<String>,
    /// As `server/tool`.
    pub tool: Option<String>,
    /// The rule that held, allowed or refused the call.
    pub rule: Option<String>,
    /// More that is never erased, such as the key of `create_key`, or the `voters` who agree with a vote.
    pub detail: Option<Value>,
    /// Whether an upgrade took it over from a version that did not sign its entries.
    pub is_migrated: bool,
    /// Whether its content has been erased.
    pub erased: bool,
    #[serde(flatten)]
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Content {
    pub decision: Option<Decision>,
    #[schemars(with = "Option<String>")]
    pub call_id: Option<CallId>,
    /// The agent that made the call, or the workflow whose node it is.
    pub agent: Option<String>,
    /// Who began the turn that made the call.
    pub requested_by: Option<String>,
    /// The groups that they were in.
    pub requester_groups: Vec<String>,
    /// Null unless an agent that runs elsewhere made the call.
    pub origin: Option<Origin>,
    /// When the call was made.
    pub made_at: Option<Time>,
    /// Its place among its thread's calls, from 1.
    pub call_number: Option<usize>,
    /// Null if the call named no tool.
    pub tool_definition: Option<RecordedTool>,
    /// The arguments that the person or the rules were asked about.
    pub requested_arguments: Option<Value>,
    /// The arguments that really ran as a result, or null if nothing did.
    pub arguments: Option<Value>,
    pub outcome: Option<AuditOutcome>,
    /// The preview that the hold showed.
    pub preview: Option<Preview>,
    /// For `refuse`, why the call did not run.
    pub reason: Option<String>,
    /// For `refuse`, whether the rules had allowed the call before something else stopped it.
    pub was_allowed: bool,
}

impl AuditEntry {
    pub(super) fn new(id: i64, row: AuditRow, content: Option<Content>) -> Self {
        Self {
            id,
            at: Time::of(row.time),
            thread_id: row.thread.map(ThreadId),
            hold_id: row.hold.map(HoldId),
            kind: row.topic.kind,
            action: row.action,
            is_vote: row.is_vote,
            principal: row.principal,
            via: row.via,
            key_id: row.key_id,
            key_made_by: row.key_made_by,
            tool: row.topic.tool,
            rule: row.topic.rule,
            detail: row.detail.and_then(|detail| serde_json::from_str(&detail).ok()),
            is_migrated: row.is_migrated,
            erased: content.is_none(),
            content,
        }
    }
}

impl Content {
    pub(super) fn new(call_id: Option<CallId>, stored: CallContent<'_>, result: CallResult) -> Self {
        let decision =
            stored.decision.as_deref().map(|decision| Decision::given(decision, stored.reason.as_deref()));
        let reason = stored.reason.clone().filter(|_| decision.is_none());
        Self {
            arguments: result.attempt.and(stored.arguments()).cloned().map(Value::from),
            decision,
            preview: stored.preview.as_ref().map(|preview| Preview::new(preview, None)),
            call_id,
            agent: stored.agent,
            requested_by: stored.caller,
            requester_groups: stored.groups,
            origin: stored.origin,
            made_at: stored.made_at.map(Time::of),
            call_number: stored.number,
            was_allowed: stored.was_allowed,
            tool_definition: stored.tool,
            requested_arguments: stored.requested.map(Cow::into_owned).map(Value::from),
            outcome: result.outcome,
            reason,
        }
    }
}
