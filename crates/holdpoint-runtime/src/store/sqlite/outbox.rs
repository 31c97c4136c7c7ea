//! The table of notices.

use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Position, Timestamp};
use parking_lot::Mutex;
use rusqlite::{Row, params};

use super::writer::Write;
use super::{Sqlite, parse_id};
use crate::store::rows::{Delivery, Notice};
use crate::store::{Outbox, StoreError};

#[async_trait]
impl Outbox for Sqlite {
    async fn claim_notices(
        &self,
        webhook: &str,
        now: Timestamp,
        until: Timestamp,
        limit: u32,
    ) -> Result<Vec<Delivery>, StoreError> {
        // A write that changes nothing would pass for a sign that the disk takes writes again.
        let (name, sql) = (webhook.to_owned(), "SELECT 1 FROM outbox WHERE webhook = ? AND due_at <= ?");
        if !self.read(move |db| db.prepare_cached(sql)?.exists(params![name, now.0])).await? {
            return Ok(Vec::new());
        }
        let (webhook, claimed) = (webhook.to_owned(), Arc::new(Mutex::new(Vec::new())));
        let place = claimed.clone();
        self.write(Write::Other(Box::new(move |db| {
            let mut claim = db.prepare_cached(
                "UPDATE outbox SET due_at = ?, attempts = attempts + 1 WHERE number IN (
                     SELECT number FROM outbox WHERE webhook = ? AND due_at <= ? ORDER BY due_at, number LIMIT ?
                 ) RETURNING *",
            )?;
            let rows = claim.query_map(params![until.0, webhook, now.0, limit], read_delivery)?;
            *place.lock() = rows.collect::<Result<_, _>>()?;
            Ok(true)
        })))
        .await?;
        let mut claimed = std::mem::take(&mut *claimed.lock());
        claimed.sort_by_key(|delivery| delivery.number);
        Ok(claimed)
    }

    async fn reschedule_notice(&self, number: i64, due: Option<Timestamp>) -> Result<(), StoreError> {
        self.write(Write::Other(Box::new(move |db| {
            match due {
                Some(due) => db.execute("UPDATE outbox SET due_at = ? WHERE number = ?", [due.0, number])?,
                None => db.execute("DELETE FROM outbox WHERE number = ?", [number])?,
            };
            Ok(true)
        })))
        .await
    }

    async fn return_notice(&self, number: i64, due: Timestamp) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET due_at = ?, attempts = attempts - 1 WHERE number = ?";
        self.write(Write::Other(Box::new(move |db| db.execute(sql, [due.0, number]).map(|_| true)))).await
    }
}

fn read_delivery(row: &Row<'_>) -> rusqlite::Result<Delivery> {
    let notice = Notice {
        webhook: row.get("webhook")?,
        hold: parse_id(row.get("hold")?)?,
        is_closing: row.get("is_closing")?,
        position: row.get::<_, i64>("position")? as Position,
    };
    Ok(Delivery { number: row.get("number")?, attempts: row.get("attempts")?, notice })
}
