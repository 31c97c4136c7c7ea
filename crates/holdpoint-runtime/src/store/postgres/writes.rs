//! Calls the functions that change a log. They are defined with the tables.

use holdpoint_core::FORMAT;
use serde_json::{Map, Value, json};

use super::handle::Postgres;
use super::sql::{about, audit_entry, escape, escape_some};
use crate::store::attempts::Precondition;
use crate::store::cluster::Epoch;
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;

impl Postgres {
    pub(super) async fn write_commit(&self, commit: &Commit) -> Result<Option<Epoch>, StoreError> {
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
                commit.body.len() + bodies.iter().map(|body| body.len()).sum::<usize>(),
                sql,
                &[
                    &commit.thread.to_string(),
                    &escape(&commit.tenant),
                    &new_thread.map(|new_thread| escape(&new_thread.owner)),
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

/// A JSON object with a list for each table that gets rows, and for each kind of condition.
fn index_rows(commit: &Commit) -> String {
    let holds = commit.holds.iter().map(|hold| {
        let (status, agent, caller) = (hold.status.name(), escape(&hold.agent), escape_some(&hold.caller));
        about(
            &hold.topic,
            json!({ "id": hold.id, "status": status, "agent": agent, "deadline": hold.deadline, "caller": caller }),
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
    let hold_limit = commit.hold_limit.iter().map(
        |limit| json!({ "setting": limit.setting, "ceiling": limit.ceiling(), "is_held": limit.is_held }),
    );
    let tables: [(&str, Vec<Value>); 6] = [
        ("hold_limit", hold_limit.collect()),
        ("preconditions", preconditions.collect()),
        ("names", commit.all_names().map(Value::from).collect()),
        ("holds", holds.collect()),
        ("audit", commit.audit.iter().map(audit_entry).collect()),
        ("outbox", outbox.collect()),
    ];
    let filled = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
    Value::Object(filled.map(|(table, rows)| (table.into(), rows.into())).collect::<Map<_, _>>()).to_string()
}
