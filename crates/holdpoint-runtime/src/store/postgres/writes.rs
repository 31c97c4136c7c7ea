//! Calls the functions that change a log. They are defined with the tables.

use holdpoint_core::FORMAT;
use serde_json::{Map, Value, json};

use super::handle::Postgres;
use super::sql::{about, audit_entries, audit_entry, escape, escape_some};
use crate::store::attempts::Precondition;
use crate::store::audit::SignedRow;
use crate::store::budgets::AccountChange;
use crate::store::cluster::Epoch;
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;
use crate::store::grants::GrantChanges;
use crate::store::usage::UsageRow;

impl Postgres {
    pub(super) async fn write_commit(&self, commit: &mut Commit) -> Result<Option<Epoch>, StoreError> {
        let entries = commit.take_entries(&self.detector.signer);
        let index_rows = index_rows(commit, entries);
        let sql = "SELECT epoch, count_commit($21)
                   FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14::text::jsonb,
                               $15, $16, $17, $18, $19, $20) epoch
                   WHERE epoch IS NOT NULL";
        let new_thread = commit.new_thread.as_ref();
        // In one order, so that two commits never wait for each other's.
        let mut pins: Vec<_> = commit.definitions.iter().collect();
        pins.sort_by_key(|(digest, _, position)| (*digest, *position));
        pins.dedup_by_key(|(digest, ..)| *digest);
        let (digests, bodies, positions): (Vec<_>, Vec<_>, Vec<_>) = pins
            .iter()
            .map(|(digest, body, position)| (digest.to_string(), &**body, *position as i64))
            .collect();
        let rows = self
            .pool
            .query_with_size(
                commit.body.len() + index_rows.len() + bodies.iter().map(|body| body.len()).sum::<usize>(),
                sql,
                &[
                    &commit.thread.to_string(),
                    &escape(&commit.tenant),
                    &new_thread.map(|_| escape(&commit.owner)),
                    &new_thread.and_then(|new_thread| new_thread.base).map(|base| base.to_string()),
                    &(commit.expected as i64),
                    &commit.follows.map(|time| time.0),
                    &(commit.position as i64),
                    &commit.time.0,
                    &commit.status.name(),
                    &commit.unstored,
                    &commit.wake_at.map(|time| time.0),
                    &i64::from(FORMAT),
                    &commit.body,
                    &index_rows,
                    &digests,
                    &bodies,
                    &positions,
                    &self.node,
                    &commit.epoch.map(|epoch| epoch.0),
                    &self.lease_seconds,
                    &commit.revision,
                ],
            )
            .await;
        // `count_commit` raises a conflict if `continuity` has changed. A thread that has moved on only gives no row.
        if matches!(rows, Err(StoreError::Conflict)) {
            self.check_continuity().await?;
        }
        let row = rows?.pop().ok_or(StoreError::Conflict)?;
        self.detector.note_commit(&row.try_get::<_, Vec<i64>>(1)?);
        Ok(Some(row.try_get(0)?).filter(|epoch| *epoch != 0).map(Epoch))
    }

    pub(super) async fn write_erasure(&self, erasure: &Erasure) -> Result<(), StoreError> {
        let reach = erasure.by.as_ref().map(|(_, reach)| reach);
        let rows = self
            .pool
            .query(
                "SELECT erase($1, $2, $3, $4, $5::text::jsonb, $6)",
                &[
                    &erasure.thread.to_string(),
                    &erasure.expected.map(|position| position as i64),
                    &reach.map(|reach| escape(&reach.tenant)),
                    &reach.and_then(|reach| escape_some(&reach.owner)),
                    &audit_entries(erasure.signed_entries(&self.detector.signer)),
                    &erasure.is_unstored,
                ],
            )
            .await
            // A conflict would say that there is no such thread.
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        if rows[0].try_get(0)? { Ok(()) } else { Err(StoreError::Conflict) }
    }
}

/// A JSON object with a list for each table that gets rows, and for each kind of condition.
fn index_rows(commit: &Commit, entries: Vec<SignedRow>) -> String {
    let holds = commit.holds.iter().map(|hold| {
        let (status, agent, caller) = (hold.status.name(), escape(&hold.agent), escape_some(&hold.caller));
        let (audience, barred) = hold.awaited_columns();
        let row = json!({
            "id": hold.id, "status": status, "agent": agent, "deadline": hold.deadline, "caller": caller,
            "audience": escape_some(&audience), "barred": escape_some(&barred),
        });
        about(&hold.topic, row)
    });
    let outbox = commit.notices.iter().map(|notice| {
        json!({
            "webhook": escape(&notice.webhook), "hold": notice.hold, "event": notice.event,
            "position": notice.position,
        })
    });
    let preconditions = commit.preconditions.iter().map(|Precondition { attempts, count }| {
        let names = &attempts.names;
        json!({ "low": names.start, "high": names.end, "only_retries": attempts.only_retries, "count": count })
    });
    let hold_limit = commit.hold_limit.iter().map(
        |limit| json!({ "setting": limit.setting, "ceiling": limit.ceiling(), "is_held": limit.is_held }),
    );
    let accounts = commit.accounts.iter().map(|account| {
        json!(AccountChange { name: escape(&account.name), key: escape(&account.key), ..account.clone() })
    });
    let GrantChanges { kept, added, used, unexpected, .. } = &commit.grants;
    let grants = (kept.is_some() || !used.is_empty() || !unexpected.is_empty()).then(|| json!({
            "owner": escape(&commit.owner), "kept": kept, "added": added, "used": used, "unexpected": unexpected,
        }));
    let texts = commit.texts.added.iter().map(|(position, text)| {
        let (owner, agent) = (escape(&commit.owner), escape(&commit.texts.agent));
        json!({ "position": position, "owner": owner, "agent": agent, "text": escape(text) })
    });
    let runs = commit.runs.added.iter().map(|run| json!({ "id": run.id, "owner": escape(&commit.owner), "model": run.model, "started": run.started }));
    let tables: [(&str, Vec<Value>); _] = [
        ("accounts", accounts.collect()),
        ("grants", Vec::from_iter(grants)),
        ("usage", commit.usage.iter().map(usage_row).collect()),
        ("replaces_texts", Vec::from_iter(commit.texts.replaces_all.then_some(Value::Null))),
        ("texts", texts.collect()),
        ("runs", runs.collect()),
        ("removed_runs", commit.runs.removed.iter().map(|id| json!(id)).collect()),
        ("hold_limit", hold_limit.collect()),
        ("preconditions", preconditions.collect()),
        ("names", commit.all_names().map(Value::from).collect()),
        ("holds", holds.collect()),
        ("audit", entries.into_iter().map(audit_entry).collect()),
        ("outbox", outbox.collect()),
    ];
    let filled = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
    Value::Object(filled.map(|(table, rows)| (table.into(), rows.into())).collect::<Map<_, _>>()).to_string()
}

/// An element of the list that the function `add_usage` takes.
pub(super) fn usage_row((key, counts): &UsageRow) -> Value {
    let mut row = json!(counts);
    row["day"] = key.day.0.into();
    for (column, text) in [
        ("tenant", &key.tenant),
        ("agent", &key.agent),
        ("provider", &key.provider),
        ("model", &key.model),
        ("caller", &key.caller),
    ] {
        row[column] = escape(text).into();
    }
    row
}
