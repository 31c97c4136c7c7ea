//! The table of keys and sessions.

use async_trait::async_trait;
use holdpoint_core::{Digest, Timestamp};
use tokio_postgres::Row;

use super::Postgres;
use super::columns::{escape, escape_some, id, optional_text, text};
use super::writes::audit_entry;
use crate::store::rows::{AuditRow, KeyRow};
use crate::store::{Keys, StoreError};

#[async_trait]
impl Keys for Postgres {
    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let sql = "WITH expired AS (
                       DELETE FROM keys WHERE id = ANY (ARRAY (
                           SELECT id FROM keys WHERE is_session AND expires_at <= $8 FOR UPDATE SKIP LOCKED
                       ))
                   )
                   INSERT INTO keys VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING add_to_audit($3, $9::text::jsonb)";
        let (id, digest, tenant) = (escape(&key.id), key.digest.to_string(), escape(&key.tenant));
        let (parent, expires_at) = (escape_some(&key.parent), key.expires_at.map(|time| time.0));
        let entries = entries(entry);
        self.pool
            .query(
                sql,
                &[&id, &digest, &tenant, &key.is_session, &parent, &expires_at, &key.body, &now.0, &entries],
            )
            .await
            .map(drop)
    }

    async fn key(&self, digest: Digest) -> Result<Option<KeyRow>, StoreError> {
        let rows = self.pool.query("SELECT * FROM keys WHERE digest = $1", &[&digest.to_string()]).await?;
        rows.first().map(read_key).transpose()
    }

    async fn keys(&self, tenant: Option<&str>, limit: u32) -> Result<Vec<KeyRow>, StoreError> {
        let sql =
            "SELECT * FROM keys WHERE NOT is_session AND tenant = coalesce($1, tenant) ORDER BY id LIMIT $2";
        self.pool.query(sql, &[&tenant.map(escape), &i64::from(limit)]).await?.iter().map(read_key).collect()
    }

    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let sql =
            "WITH removed AS (DELETE FROM keys WHERE tenant = $1 AND (id = $2 OR parent = $2) RETURNING 1)
                   SELECT add_to_audit($1, $3::text::jsonb) WHERE EXISTS (TABLE removed)";
        let removed = self.pool.query(sql, &[&escape(tenant), &escape(id), &entries(entry)]).await?;
        if removed.is_empty() { Err(StoreError::Conflict) } else { Ok(()) }
    }
}

fn entries(entry: Option<AuditRow>) -> String {
    entry.iter().map(audit_entry).collect::<serde_json::Value>().to_string()
}

fn read_key(row: &Row) -> Result<KeyRow, StoreError> {
    Ok(KeyRow {
        id: text(row, "id")?,
        digest: id(row, "digest")?,
        tenant: text(row, "tenant")?,
        is_session: row.try_get("is_session")?,
        parent: optional_text(row, "parent")?,
        expires_at: row.try_get::<_, Option<i64>>("expires_at")?.map(Timestamp),
        body: row.try_get("body")?,
    })
}
