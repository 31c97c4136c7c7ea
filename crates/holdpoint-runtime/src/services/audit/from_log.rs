//! Derives a thread's entries again from its log, as its commits would have written them, and compares the two.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{Definitions, Record, Thread};

use super::reading::content_of;
use crate::base::error::Fault;
use crate::store::audit::{CallContent, entries_of};
use crate::store::audit_trail::StoredEntry;
use crate::store::{AuditRow, Store, audit_trail, replay};

/// `thread` is what `log` folds into.
pub(super) async fn derive(
    store: &dyn Store,
    thread: &Thread,
    log: &[Arc<Record>],
    definitions: &Definitions,
) -> Result<Vec<AuditRow>, Fault> {
    let (id, first) = (thread.id(), thread.start());
    let ends = audit_trail::commit_starts(store, id).await?.into_iter();
    let ends = ends.filter(|end| (first + 1..thread.position()).contains(end)).chain([thread.position()]);
    let (mut rows, mut start) = (Vec::new(), first as usize);
    let mut state = replay(id, &log[..=start])?;
    for end in ends.map(|end| end as usize) {
        for record in &log[state.position() as usize..end] {
            state.apply(record).map_err(|error| Fault::Damaged { thread: id, problem: error.to_string() })?;
        }
        rows.extend(entries_of(&state, &log[start..end], definitions));
        start = end;
    }
    Ok(rows)
}

/// Says where a log and the trail disagree. The trail is signed, so it is the log that has been changed, unless the
/// trail has problems of its own.
pub(crate) async fn differences(
    store: &dyn Store,
    thread: &Thread,
    log: &[Arc<Record>],
) -> Result<Vec<String>, Fault> {
    let entries = audit_trail::of_thread(store, &thread.header().tenant, thread.id()).await?;
    // Of two in one place, the earlier belongs to a log that was deleted.
    let mut entries: BTreeMap<_, _> =
        entries.into_iter().map(|entry| ((entry.row.position, entry.row.action.clone()), entry)).collect();
    let (mut problems, mut first) = (Vec::new(), None);
    for row in derive(store, thread, log, &Definitions::new()).await? {
        let Some(entry) = entries.remove(&(row.position, row.action.clone())) else {
            problems.push(format!("the audit trail lacks \"{} at {}\"", row.action, row.position));
            continue;
        };
        first.get_or_insert(entry.number);
        let differing = compare(&entry, content_of(store, &entry).await?, &row);
        if !differing.is_empty() {
            problems.push(format!(
                "its log and audit entry {} differ in {}",
                entry.number,
                differing.join(", ")
            ));
        }
    }
    // The trail outlives a deletion, and an import makes what came before it only a claim.
    let first = first.filter(|_| thread.imported_at() > 0);
    let extra = entries.into_values().filter(|entry| Some(entry.number) > first);
    problems.extend(extra.map(|entry| format!("its log lacks what audit entry {} tells of", entry.number)));
    Ok(problems)
}

/// The names of the fields that differ. It leaves out what comes from definitions, and Holdpoint's own words.
fn compare(entry: &StoredEntry, content: Option<CallContent<'_>>, logged: &AuditRow) -> Vec<&'static str> {
    let row = &entry.row;
    let by = |row: &AuditRow| [&row.principal, &row.via, &row.key_id, &row.key_made_by].map(Clone::clone);
    let mut fields = vec![
        (
            "who acted",
            by(row) == by(logged) && (row.is_vote, &row.detail) == (logged.is_vote, &logged.detail),
        ),
        ("the time", row.time == logged.time),
        ("the call", (row.call, row.hold) == (logged.call, logged.hold)),
        ("the tool or the rule", row.topic == logged.topic),
        ("the outcome", (row.outcome, row.attempt) == (logged.outcome, logged.attempt)),
    ];
    let logged =
        logged.content.as_deref().and_then(|json| serde_json::from_str::<CallContent<'_>>(json).ok());
    if let Some((kept, logged)) = content.zip(logged) {
        fields.extend([
            (
                "who asked",
                (kept.caller, kept.groups, kept.origin) == (logged.caller, logged.groups, logged.origin),
            ),
            ("when the call was made", (kept.made_at, kept.number) == (logged.made_at, logged.number)),
            ("the grant", kept.grant == logged.grant),
            ("the decision", kept.decision == logged.decision),
            ("the arguments", (kept.requested, kept.sent) == (logged.requested, logged.sent)),
        ]);
    }
    fields.into_iter().filter(|(_, is_same)| !is_same).map(|(name, _)| name).collect()
}
