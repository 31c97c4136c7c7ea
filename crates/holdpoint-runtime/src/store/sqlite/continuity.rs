//! Finds out whether a file is a backup or an old copy, and keeps what is known of that.

use std::path::Path;

use holdpoint_core::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, params};

use super::file::OpenError;
use super::mark::Mark;
use super::sql::add_to_audit;
use crate::store::audit::Signer;
use crate::store::continuity::{Change, ContinuityRow};

/// The table by which a backup is known. It is no part of any format, so an older release can open the file still.
pub(super) const MARK_AS_BACKUP: &str = "CREATE TABLE IF NOT EXISTS is_backup (unused INTEGER)";

const IS_BACKUP: &str = "its file is a backup";
const IS_BEHIND: &str = "its file is older than the .mark file beside it";
const HAS_NO_MARK: &str = "its file came without the .mark file that is kept beside it";

/// Compares a file that has just been migrated with its mark, records what follows, and gives the mark to go on with.
pub(super) fn examine(
    db: &mut Connection,
    path: &Path,
    signer: &Signer,
    now: Timestamp,
) -> Result<Mark, OpenError> {
    let found = Mark::read(path)?;
    let transaction = db.transaction()?;
    let sql = "SELECT id, commits, EXISTS (SELECT 1 FROM threads),
                   EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'is_backup') FROM continuity";
    let (id, commits, has_threads, is_backup): (Option<String>, i64, bool, bool) =
        transaction.query_row(sql, [], |row| row.try_into())?;
    // A file of format 1 has no name. If there is a mark, it has been upgraded before, and then put back.
    let marked = found.filter(|(marked, _)| id.as_ref().is_none_or(|id| id == marked));
    let change = match &marked {
        _ if !has_threads => None,
        _ if is_backup => Some(Change::Rewind(IS_BACKUP, None)),
        Some((_, counted)) => (*counted > commits).then_some(Change::Rewind(IS_BEHIND, None)),
        None => id.is_some().then_some(Change::Doubt(HAS_NO_MARK)),
    };
    change.iter().try_for_each(|change| self::change(&transaction, signer, change, now))?;
    let commits = marked.as_ref().map_or(commits, |(_, counted)| commits.max(*counted));
    let commits = commits + i64::from(change.is_some());
    let id = match (id, marked) {
        (Some(id), Some(_)) => id,
        // It goes its own way from here, so that it can never pass for the store that it was copied from.
        (Some(_), None) => new_id(),
        (None, Some((id, _))) if has_threads => id,
        // The mark comes first, or a crash in between would leave a name without one.
        (None, _) => {
            let id = new_id();
            Mark::create(path, id.clone(), 0)?;
            id
        }
    };
    transaction.execute("UPDATE continuity SET id = ?, commits = ?", params![id, commits])?;
    transaction.execute_batch("DROP TABLE IF EXISTS is_backup")?;
    transaction.commit()?;
    Ok(Mark::create(path, id, commits)?)
}

fn new_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// Counts the transaction that is open. Gives the count, and the revision that its commits must name.
pub(super) fn count_commit(db: &Connection) -> rusqlite::Result<(i64, i64)> {
    // RETURNING would build a temporary table for every commit.
    db.prepare_cached("UPDATE continuity SET commits = commits + 1")?.execute([])?;
    db.prepare_cached("SELECT commits, revision FROM continuity")?.query_row([], |row| row.try_into())
}

pub(super) fn read(db: &Connection) -> rusqlite::Result<ContinuityRow> {
    let (revision, state): (i64, String) =
        db.prepare_cached("SELECT revision, state FROM continuity")?.query_row([], |row| row.try_into())?;
    ContinuityRow::read(revision, &state)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(1, Type::Text, Box::new(error)))
}

pub(super) fn change(
    db: &Connection,
    signer: &Signer,
    change: &Change,
    now: Timestamp,
) -> rusqlite::Result<()> {
    let mut row = read(db)?;
    row.apply(change, now)
        .into_iter()
        .try_for_each(|entry| add_to_audit(db, &signer.sign(change.tenant(), entry)))?;
    db.execute("UPDATE continuity SET revision = ?, state = ?", params![row.revision, row.json()]).map(drop)
}
