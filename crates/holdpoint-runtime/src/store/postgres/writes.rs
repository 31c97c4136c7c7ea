//! Calls the functions that change a log. They are defined with the tables.

use holdpoint_core::FORMAT;
use serde_json::{Map, Value, json};

use super::Postgres;
use super::columns::{escape, escape_some};
use crate::store::attempts::Precondition;
use crate::store::cluster::Epoch;
use crate::store::commit::Commit;
use crate::store::continuity::Continuous;
use crate::store::rows::{AuditRow, Topic};
use crate::store::{Erasure, StoreError};

impl Postgres {
    pub(super) async fn write_commit(&self, commit: &Commit) -> Result<Option<Epoch>, StoreError> {
        let sql = "SELECT epoch, count_commit($21)
                   FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14::text::jsonb,
                               $15, $16, $17, $18, $19, $20) epoch
                   WHERE epoch IS NOT NULL";
        let birth = commit.birth.as_ref();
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
            .query(
                sql,
                &[
                    &commit.thread.to_string(),
                    &escape(&commit.tenant),
                    &birth.map(|birth| escape(&birth.owner)),
                    &birth.and_then(|birth| birth.base).map(|base| base.to_string()),
                    &(commit.expected as i64),
                    &commit.follows.map(|time| time.0),
                    &(commit.position as i64),
                    &commit.time.0,
                    &commit.status.name(),
                    &commit.unstored,
                    &commit.wake_at.map(|time| time.0),
                    &i64::from(FORMAT),
                    &commit.body,
                    &index_rows(commit),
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
        // `count_commit` raises a conflict if the standing has changed. A thread that has moved on only gives no row.
        if matches!(rows, Err(StoreError::Conflict)) {
            self.refresh_standing().await?;
        }
        let row = rows?.pop().ok_or(StoreError::Conflict)?;
        self.witness.note_commit(&row.try_get::<_, Vec<i64>>(1)?);
        Ok(Some(row.try_get(0)?).filter(|epoch| *epoch != 0).map(Epoch))
    }

    pub(super) async fn write_erasure(&self, erasure: &Erasure) -> Result<(), StoreError> {
        let reach = erasure.by.as_ref().map(|(_, reach)| reach);
        // Only the database knows the log's length, and puts it in.
        let entry = erasure.audit_row(0).map(|row| audit_entry(&row).to_string());
        let rows = self
            .pool
            .query(
                "SELECT erase($1, $2, $3, $4, $5::text::jsonb)",
                &[
                    &erasure.thread.to_string(),
                    &erasure.expected.map(|position| position as i64),
                    &reach.map(|reach| escape(&reach.tenant)),
                    &reach.and_then(|reach| escape_some(&reach.owner)),
                    &entry,
                ],
            )
            .await
            // A conflict would say that there is no such thread.
            .map_err(|error| StoreError::Failed(error.to_string()))?;
        if rows[0].try_get(0)? { Ok(()) } else { Err(StoreError::Conflict) }
    }
}

/// A JSON object with a list for each table that gets rows, and one of the preconditions.
fn index_rows(commit: &Commit) -> String {
    let holds = commit.holds.iter().map(|hold| {
        let (status, agent) = (hold.status.name(), escape(&hold.agent));
        about(
            &hold.topic,
            json!({ "id": hold.id, "status": status, "agent": agent, "deadline": hold.deadline }),
        )
    });
    let outbox = commit.notices.iter().map(|notice| {
        json!({
            "webhook": escape(&notice.webhook), "hold": notice.hold, "is_closing": notice.is_closing,
            "position": notice.position,
        })
    });
    let preconditions = commit.preconditions.iter().map(|Precondition { attempts, count }| {
        let names = &attempts.names;
        json!({ "low": names.start, "high": names.end, "only_retries": attempts.only_retries, "count": count })
    });
    let tables: [(&str, Vec<Value>); 5] = [
        ("preconditions", preconditions.collect()),
        ("names", commit.all_names().map(Value::from).collect()),
        ("holds", holds.collect()),
        ("audit", commit.audit.iter().map(audit_entry).collect()),
        ("outbox", outbox.collect()),
    ];
    let filled = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
    Value::Object(filled.map(|(table, rows)| (table.into(), rows.into())).collect::<Map<_, _>>()).to_string()
}

/// An element of the list that the function `add_to_audit` takes.
pub(super) fn audit_entry(row: &AuditRow) -> Value {
    let entry = json!({
        "thread": row.thread, "position": row.position, "time": row.time, "action": row.action,
        "is_vote": row.is_vote, "principal": escape_some(&row.principal), "via": row.via, "hold": row.hold,
        "key_id": escape_some(&row.key_id), "key_made_by": escape_some(&row.key_made_by),
        "detail": escape_some(&row.detail),
    });
    about(&row.topic, entry)
}

fn about(topic: &Topic, mut row: Value) -> Value {
    for (column, text) in [("kind", &topic.kind), ("tool", &topic.tool), ("rule", &topic.rule)] {
        row[column] = escape_some(text).into();
    }
    row
}
