//! Removes a thread, less what its forks still need.

use holdpoint_core::Position;
use rusqlite::{Connection, OptionalExtension, params};

use super::sql::add_to_audit;
use crate::store::audit::SignedRow;
use crate::store::commit::Erasure;
use crate::store::rows::StoredBatch;

/// Gives `false`, with nothing changed, if the thread is not as expected.
pub(super) fn erase(db: &Connection, erasure: &Erasure, entries: &[SignedRow]) -> rusqlite::Result<bool> {
    let thread = erasure.thread.to_string();
    let sql = "SELECT tenant, owner, position, base, start FROM threads WHERE id = ?";
    let found: Option<(String, String, i64, Option<String>, i64)> =
        db.query_row(sql, [&thread], |row| row.try_into()).optional()?;
    let Some((_, _, _, base, start)) = found
        .filter(|(tenant, owner, position, ..)| erasure.applies_to(tenant, owner, *position as Position))
    else {
        return Ok(false);
    };
    entries.iter().try_for_each(|entry| add_to_audit(db, entry))?;
    db.execute(
        "INSERT INTO deleted_threads SELECT id, tenant, ?2, updated_at FROM threads
         WHERE id = ?1 AND EXISTS (SELECT 1 FROM audit WHERE thread = ?1 AND salt IS NOT NULL)
         ON CONFLICT DO UPDATE SET unstored = unstored AND excluded.unstored, updated_at = excluded.updated_at",
        params![thread, erasure.is_unstored],
    )?;
    db.execute("DELETE FROM threads WHERE id = ?", [&thread])?;
    transfer_shared_records(db, &thread, base, start)?;
    db.execute(
        "DELETE FROM definitions WHERE digest IN (SELECT digest FROM pins WHERE thread = ?1)
         AND NOT EXISTS (SELECT 1 FROM pins WHERE digest = definitions.digest AND thread != ?1)",
        [&thread],
    )?;
    for table in ["records", "holds", "names", "pins"] {
        db.execute(&format!("DELETE FROM {table} WHERE thread = ?"), [&thread])?;
    }
    Ok(true)
}

/// Gives the records that forks share to the fork that shares most.
fn transfer_shared_records(
    db: &Connection,
    thread: &str,
    base: Option<String>,
    start: i64,
) -> rusqlite::Result<()> {
    let sql = "SELECT id, start FROM threads WHERE base = ? ORDER BY start DESC LIMIT 1";
    let Some((fork, end)): Option<(String, i64)> =
        db.query_row(sql, [thread], |row| row.try_into()).optional()?
    else {
        return Ok(());
    };
    let sql =
        "SELECT position, format, body FROM records WHERE thread = ? AND position < ? ORDER BY position DESC";
    let last = db.query_row(sql, params![thread, end], |row| <(u32, _, _)>::try_from(row)).optional()?;
    if let Some((position, format, body)) = last {
        let last = StoredBatch { position: position.into(), format, body };
        db.execute(
            "UPDATE records SET body = ? WHERE thread = ? AND position = ?",
            params![last.body_before(end as Position), thread, position],
        )?;
    }
    for table in ["records", "pins"] {
        let sql = format!("UPDATE OR REPLACE {table} SET thread = ? WHERE thread = ? AND position < ?");
        db.execute(&sql, params![fork, thread, end])?;
    }
    db.execute("UPDATE threads SET base = ?, start = ? WHERE id = ?", params![base, start, fork])?;
    db.execute("UPDATE threads SET base = ? WHERE base = ?", [&fork, thread])?;
    Ok(())
}

/// Empties the write-ahead log, which still holds the pages as they were before an erasure.
pub(super) fn scrub(db: &Connection) {
    let is_blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    if !matches!(is_blocked, Ok(false)) {
        tracing::warn!("erased records stay in the store's write-ahead log until that is next emptied");
    }
}
