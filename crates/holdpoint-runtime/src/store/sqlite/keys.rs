//! Changes the table of keys and sessions. Each change gives `false` for a conflict.

use holdpoint_core::Timestamp;
use rusqlite::{Connection, Result, params};

use super::sql::add_to_audit;
use crate::store::audit::SignedRow;
use crate::store::rows::KeyRow;

pub(super) fn add(db: &Connection, key: &KeyRow, now: Timestamp, entry: Option<&SignedRow>) -> Result<bool> {
    db.execute("DELETE FROM keys WHERE is_session AND expires_at <= ?", [now.0])?;
    let (digest, expires_at) = (key.digest.to_string(), key.expires_at.map(|time| time.0));
    let values = params![key.id, digest, key.tenant, key.is_session, key.parent, expires_at, key.body];
    let added = db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    audit_change(db, added, entry)
}

pub(super) fn remove(db: &Connection, tenant: &str, id: &str, entry: Option<&SignedRow>) -> Result<bool> {
    let removed =
        db.execute("DELETE FROM keys WHERE tenant = ?1 AND (id = ?2 OR parent = ?2)", [tenant, id])?;
    audit_change(db, removed, entry)
}

/// Gives `false`, and adds no entry, if no row was changed.
fn audit_change(db: &Connection, rows: usize, entry: Option<&SignedRow>) -> Result<bool> {
    if let Some(entry) = entry.filter(|_| rows > 0) {
        add_to_audit(db, entry)?;
    }
    Ok(rows > 0)
}
