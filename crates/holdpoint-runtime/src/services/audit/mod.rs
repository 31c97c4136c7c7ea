//! The audit trail. The store has who did what and when; the content is read from each thread's log.

mod outcomes;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core as core;
use holdpoint_core::{CallId, Event, Position, Record, Thread};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use self::outcomes::{AuditOutcome, CallHistories, Followup};
use crate::base::caller::Purpose;
use crate::base::error::Fault;
use crate::base::names;
use crate::engine::Scope;
use crate::store::{AuditQuery, AuditRow};
use crate::views::{Decision, HoldId, Origin, ThreadId, Time};

/// One thing that a person did, or that a deadline or a remembered approval did for them.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AuditEntry {
    /// Later entries have higher ids.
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
    /// Who did it. For `reuse`, who gave the approval; for `expire`, nobody.
    pub principal: Option<String>,
    /// The protocol that they used.
    pub via: Option<String>,
    /// The key that they signed in with, if it was a key.
    pub key_id: Option<String>,
    /// Who made that key, unless the configuration declares it.
    pub key_made_by: Option<String>,
    /// As `server/tool`.
    pub tool: Option<String>,
    /// The rule that held the call.
    pub rule: Option<String>,
    /// What an entry without a thread is about. For `create_key` and `revoke_key`, it is the key.
    pub detail: Option<Value>,
    /// Whether its thread has been erased, and its content with it.
    pub erased: bool,
    #[serde(flatten)]
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Content {
    pub decision: Option<Decision>,
    #[schemars(with = "Option<String>")]
    pub call_id: Option<CallId>,
    /// Who began the turn that made the call.
    pub requested_by: Option<String>,
    /// Null unless an agent that runs elsewhere made the call.
    pub origin: Option<Origin>,
    /// The arguments that the person was asked about.
    pub requested_arguments: Option<Value>,
    /// The arguments that really ran as a result, or null if nothing did.
    pub arguments: Option<Value>,
    pub outcome: Option<AuditOutcome>,
}

/// The tenant's entries that match, newest first.
///
/// It keeps only what `keep` makes of each entry, since one may be huge.
pub async fn list<T>(
    scope: &Scope,
    mut query: AuditQuery,
    keep: impl Fn(AuditEntry) -> T,
) -> Result<Vec<T>, Fault> {
    scope.require(Purpose::Audit)?;
    query.principal = query.principal.map(|name| names::normalise(name.trim()));
    let mut by_thread: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (number, row) in scope.engine.store.audit(scope.tenant(), query).await? {
        by_thread.entry(row.thread).or_default().push((number, row));
    }
    let mut entries = Vec::new();
    for (thread, rows) in by_thread {
        let source = match thread {
            Some(thread) => source(scope, thread).await?,
            None => Source::Row,
        };
        entries.extend(rows.into_iter().map(|(number, row)| (number, keep(source.entry(number, row)))));
    }
    entries.sort_by_key(|&(number, _)| std::cmp::Reverse(number));
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

async fn source(scope: &Scope, id: core::ThreadId) -> Result<Source, Fault> {
    let (records, thread) = match scope.read_with_log(id).await {
        Ok(found) => found,
        Err(Fault::UnknownThread(_)) => return Ok(Source::Erased),
        Err(fault) if fault.is_unreadable() => {
            tracing::error!("{fault}");
            return Ok(Source::Unreadable);
        }
        Err(fault) => return Err(fault),
    };
    let mut erased_up_to = None;
    if records.iter().any(|record| matches!(record.event, Event::Imported { .. })) {
        let action = Some("erase".into());
        let query = AuditQuery { thread: Some(id), action, limit: 1, ..AuditQuery::default() };
        erased_up_to =
            scope.engine.store.audit(scope.tenant(), query).await?.first().map(|(number, _)| *number);
    }
    Ok(Source::Log(Box::new(Log { histories: CallHistories::of(&records), records, thread, erased_up_to })))
}

/// Where the content of one thread's entries comes from.
enum Source {
    Log(Box<Log>),
    Erased,
    /// It must not hide the entries of other threads.
    Unreadable,
    /// They have no thread.
    Row,
}

struct Log {
    records: Vec<Arc<Record>>,
    thread: Thread,
    histories: CallHistories,
    /// The entry of its last erasure. What an import has brought back since is only a claim.
    erased_up_to: Option<i64>,
}

impl Source {
    fn entry(&self, id: i64, row: AuditRow) -> AuditEntry {
        let content = match self {
            Self::Log(log) => log.content(id, &row),
            Self::Row => Some(Content::default()),
            Self::Erased | Self::Unreadable => None,
        };
        AuditEntry {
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
            erased: content.is_none() && !matches!(self, Self::Unreadable),
            content,
        }
    }
}

impl Log {
    fn content(&self, number: i64, row: &AuditRow) -> Option<Content> {
        let record = self.records.get(row.position as usize).filter(|_| Some(number) > self.erased_up_to)?;
        // Retention erases without an entry, so the record in this place may still be another.
        let found = AuditRow::of(&self.thread, record, row.position)?;
        if (found.time, found.hold, &found.action) != (row.time, row.hold, &row.action) {
            return None;
        }
        let (hold, decision) = match &record.event {
            Event::HoldDecided { hold, decision, .. } | Event::VoteCast { hold, decision, .. } => {
                (*hold, Some(decision))
            }
            Event::HoldExpired { hold } => (*hold, None),
            Event::GrantUsed { call, .. } => {
                let call = self.thread.call(*call)?;
                return Some(self.about(call, Some(row.position)));
            }
            _ => return Some(Content::default()),
        };
        let (hold, call) = self.thread.hold(hold)?;
        let stands = |vote: &core::Vote| {
            (vote.time, Some(&vote.by.principal), Some(&vote.decision))
                == (row.time, row.principal.as_ref(), decision)
        };
        let counts = !row.is_vote || hold.votes.iter().any(stands);
        let since = hold.closed_at().map_or(row.position, |end| end - 1);
        Some(Content {
            decision: decision.map(Decision::from),
            requested_arguments: Some(hold.arguments(call).clone().into()),
            ..self.about(call, counts.then_some(since))
        })
    }

    /// What the record at `since` led to. Without one, a different answer has voided the vote.
    fn about(&self, call: &core::Call, since: Option<Position>) -> Content {
        let Followup { arguments, result } =
            since.map_or(Followup::VOID, |since| self.histories.after(call.id(), since));
        let has_left = result == AuditOutcome::Pending && self.thread.is_moved();
        Content {
            call_id: Some(call.id()),
            requested_by: Some(call.caller.principal.clone()),
            origin: self.thread.outside_call().map(Origin::of),
            arguments: arguments.cloned().map(Value::from),
            outcome: Some(if has_left { AuditOutcome::Moved } else { result }),
            ..Content::default()
        }
    }
}
