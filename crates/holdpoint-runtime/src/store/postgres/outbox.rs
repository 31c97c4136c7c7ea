//! The table of notices.

use async_trait::async_trait;
use holdpoint_core::Timestamp;
use tokio_postgres::Row;

use super::Postgres;
use super::columns::{escape, id, number, text};
use crate::store::rows::{Delivery, Notice};
use crate::store::{Outbox, StoreError};

#[async_trait]
impl Outbox for Postgres {
    async fn claim_notices(
        &self,
        webhook: &str,
        now: Timestamp,
        until: Timestamp,
        limit: u32,
    ) -> Result<Vec<Delivery>, StoreError> {
        let sql = "WITH claimed AS (
                       UPDATE outbox SET due_at = $3, attempts = attempts + 1 WHERE number = ANY (ARRAY (
                           SELECT number FROM outbox WHERE webhook = $1 AND due_at <= $2
                           ORDER BY due_at, number LIMIT $4 FOR UPDATE SKIP LOCKED
                       )) RETURNING *
                   )
                   SELECT * FROM claimed ORDER BY number";
        let rows = self.pool.query(sql, &[&escape(webhook), &now.0, &until.0, &i64::from(limit)]).await?;
        rows.iter().map(read_delivery).collect()
    }

    async fn reschedule_notice(&self, number: i64, due: Option<Timestamp>) -> Result<(), StoreError> {
        match due {
            Some(due) => {
                self.pool.query("UPDATE outbox SET due_at = $2 WHERE number = $1", &[&number, &due.0]).await?
            }
            None => self.pool.query("DELETE FROM outbox WHERE number = $1", &[&number]).await?,
        };
        Ok(())
    }

    async fn return_notice(&self, number: i64, due: Timestamp) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET due_at = $2, attempts = attempts - 1 WHERE number = $1";
        self.pool.query(sql, &[&number, &due.0]).await.map(drop)
    }
}

fn read_delivery(row: &Row) -> Result<Delivery, StoreError> {
    let notice = Notice {
        webhook: text(row, "webhook")?,
        hold: id(row, "hold")?,
        is_closing: row.try_get("is_closing")?,
        position: number(row, "position")?,
    };
    Ok(Delivery { number: row.try_get("number")?, attempts: number(row, "attempts")? as u32, notice })
}
