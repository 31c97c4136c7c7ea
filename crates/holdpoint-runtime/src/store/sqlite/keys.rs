//! The table of keys and sessions.

use async_trait::async_trait;
use holdpoint_core::{Digest, Timestamp};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::writer::{Write, add_to_audit};
use super::{Sqlite, parse_id};
use crate::store::rows::{AuditRow, KeyRow};
use crate::store::{Keys, StoreError};

#[async_trait]
impl Keys for Sqlite {
    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError> {
        self.write(Write::Other(Box::new(move |db| {
            db.execute("DELETE FROM keys WHERE is_session AND expires_at <= ?", [now.0])?;
            let (digest, expires_at) = (key.digest.to_string(), key.expires_at.map(|time| time.0));
            let values =
                params![key.id, digest, key.tenant, key.is_session, key.parent, expires_at, key.body];
            let added = db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
            audit_change(db, added, &key.tenant, entry.as_ref())
        })))
        .await
    }

    async fn key(&self, digest: Digest) -> Result<Option<KeyRow>, StoreError> {
        let sql = "SELECT * FROM keys WHERE digest = ?";
        self.read(move |db| db.prepare_cached(sql)?.query_row([digest.to_string()], read_key).optional())
            .await
    }

    async fn keys(&self, tenant: Option<&str>, limit: u32) -> Result<Vec<KeyRow>, StoreError> {
        let tenant = tenant.map(String::from);
        let sql =
            "SELECT * FROM keys WHERE NOT is_session AND tenant = coalesce(?, tenant) ORDER BY id LIMIT ?";
        self.read(move |db| db.prepare_cached(sql)?.query_map(params![tenant, limit], read_key)?.collect())
            .await
    }

    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        let sql = "DELETE FROM keys WHERE tenant = ?1 AND (id = ?2 OR parent = ?2)";
        self.write(Write::Other(Box::new(move |db| {
            audit_change(db, db.execute(sql, [&tenant, &id])?, &tenant, entry.as_ref())
        })))
        .await
    }
}

/// Gives `false`, and adds no entry, if no row was changed.
fn audit_change(
    db: &Connection,
    rows: usize,
    tenant: &str,
    entry: Option<&AuditRow>,
) -> rusqlite::Result<bool> {
    if let Some(entry) = entry.filter(|_| rows > 0) {
        add_to_audit(db, Some(tenant), entry)?;
    }
    Ok(rows > 0)
}

fn read_key(row: &Row<'_>) -> rusqlite::Result<KeyRow> {
    Ok(KeyRow {
        id: row.get("id")?,
        digest: parse_id(row.get("digest")?)?,
        tenant: row.get("tenant")?,
        is_session: row.get("is_session")?,
        parent: row.get("parent")?,
        expires_at: row.get::<_, Option<i64>>("expires_at")?.map(Timestamp),
        body: row.get("body")?,
    })
}
