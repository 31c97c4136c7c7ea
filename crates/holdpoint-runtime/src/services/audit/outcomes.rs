//! Tells what one entry led to, from the entries of its call and its thread that followed it.
//!
//! A call's last outcome cannot tell that: it may be approved twice, on other arguments, and sent under only one of
//! the approvals.

use std::collections::HashMap;

use holdpoint_core::{CallId, ThreadId};

use crate::store::AuditOutcome::{self, Moved, NotRun, Pending, Superseded, Unknown};
use crate::store::AuditRow;
use crate::store::audit::{LATE_OUTCOME, OUTCOME, Voters};
use crate::store::audit_trail::StoredEntry;

#[derive(Clone, Copy, Default)]
pub(super) struct CallResult {
    pub(super) outcome: Option<AuditOutcome>,
    /// The attempt that was sent under the entry, if one was.
    pub(super) attempt: Option<u32>,
    /// The entry that has the arguments of that attempt, if they may not be the first one's.
    pub(super) arguments_in: Option<i64>,
}

/// Entries by their thread and call.
pub(super) struct Related(HashMap<(Option<ThreadId>, Option<CallId>), Vec<StoredEntry>>);

impl Related {
    pub(super) fn new(mut entries: Vec<StoredEntry>) -> Self {
        // An upgrade adds the outcomes of old calls after all of their decisions.
        entries.sort_by_key(|entry| (entry.row.position, entry.number));
        let mut related = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            related.entry((entry.row.thread, entry.row.call)).or_default().push(entry);
        }
        Self(related)
    }

    pub(super) fn is_erased(&self, entry: &StoredEntry) -> bool {
        self.of(entry, None).any(|other| other.row.action == "erase" && other.number >= entry.number)
    }

    pub(super) fn result(&self, entry: &StoredEntry) -> CallResult {
        let Some(call) = entry.row.call else { return CallResult::default() };
        // A thread that was deleted may have been imported again, with another log.
        let ends = || self.of(entry, None).filter(|other| matches!(&*other.row.action, "delete" | "erase"));
        let start = ends().map(|end| end.number).filter(|end| *end < entry.number).max();
        let end = ends().map(|end| end.number).filter(|end| *end > entry.number).min();
        let follows = |other: &&StoredEntry| {
            other.row.position > entry.row.position
                && Some(other.number) > start
                && end.is_none_or(|end| other.number < end)
        };
        let mut result = follow(entry, self.of(entry, Some(call)).filter(follows));
        if result.outcome == Some(Pending) {
            let mut transfers = self.of(entry, None).filter(follows).map(|other| &*other.row.action);
            if transfers.rfind(|action| matches!(*action, "move" | "import")) == Some("move") {
                result.outcome = Some(Moved);
            } else if end.is_some() {
                result.outcome = Some(if result.attempt.is_some() { Unknown } else { NotRun });
            }
        }
        result
    }

    fn of(&self, entry: &StoredEntry, call: Option<CallId>) -> std::slice::Iter<'_, StoredEntry> {
        self.0.get(&(entry.row.thread, call)).map_or(&[][..], Vec::as_slice).iter()
    }
}

fn follow<'a>(entry: &StoredEntry, later: impl Iterator<Item = &'a StoredEntry> + Clone) -> CallResult {
    let own = &entry.row;
    let mut result = CallResult { outcome: own.outcome, attempt: own.attempt, arguments_in: None };
    for StoredEntry { number, is_with_content, row, .. } in later.clone() {
        let is_same_hold = own.is_vote && row.hold == own.hold;
        if is_same_hold && voids(row, own) {
            return CallResult { outcome: Some(Superseded), ..CallResult::default() };
        }
        if row.is_vote || row.action == LATE_OUTCOME {
            continue;
        }
        // An answer to a server's question carries the call on. Any other decision takes it over.
        let is_answer = row.topic.kind.as_deref() == Some("question");
        let carries_on = is_same_hold || is_answer || matches!(&*row.action, OUTCOME | "refuse");
        if !carries_on || result.outcome == Some(Superseded) {
            break;
        }
        match row.outcome {
            Some(Superseded) if result.outcome != Some(Pending) => break,
            _ if row.attempt.is_some() => {
                result.attempt = row.attempt;
                result.arguments_in = (*is_with_content && row.action == OUTCOME).then_some(*number);
            }
            Some(Pending | NotRun) if !is_answer => result.attempt = None,
            _ => {}
        }
        result.outcome = row.outcome;
    }
    let late = later.filter(|other| other.row.action == LATE_OUTCOME && other.row.attempt == result.attempt);
    CallResult { outcome: late.last().map_or(result.outcome, |late| late.row.outcome), ..result }
}

/// Whether a later answer to the same hold is a different one, or the same person's again.
fn voids(later: &AuditRow, vote: &AuditRow) -> bool {
    let detail = later.detail.as_deref().and_then(|detail| serde_json::from_str(detail).ok());
    let Voters { voters } = detail.unwrap_or_default();
    let stands = vote.principal.as_ref().is_some_and(|voter| voters.contains(voter));
    later.principal.is_some() && (later.principal == vote.principal || !stands)
}
