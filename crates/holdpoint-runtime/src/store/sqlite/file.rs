//! Connects to the file, makes sure that it is ours, and migrates it.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

/// `PRAGMA user_version` counts those applied. A released one is never edited.
pub(super) const MIGRATIONS: &[&str] =
    &[include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];

/// "HOLD" in ASCII, as `PRAGMA application_id`.
const APPLICATION_ID: i32 = 0x484F_4C44;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("another Holdpoint process is using it; stop that one, or choose another store")]
    InUse,
    #[error(
        "a newer version of Holdpoint wrote it (schema {0}; this version knows up to {known}); upgrade Holdpoint",
        known = MIGRATIONS.len()
    )]
    Newer(u32),
    #[error("it is another program's database; choose another store")]
    Foreign,
    #[error("it has been copied to {0}, where its holds now live; use that store")]
    Retired(String),
    #[error(
        "it is a backup, but the `-wal` and `-shm` files beside it are those of the store that it replaced; delete them"
    )]
    StaleWal,
    #[error("there is no store there")]
    Absent,
    #[error("it is a folder; give the path of a file in it")]
    Folder,
    #[error("{} is not a folder", .0.display())]
    NotAFolder(PathBuf),
    #[error("its file system cannot hold a write-ahead log; choose a local disk")]
    NoWal,
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// Also gives the number of migrations that the file has had.
pub(super) fn open_writer(path: &Path) -> Result<(Connection, u32), OpenError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    let applied = schema_version(&connection)?;
    let mode: String = connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    if mode != "wal" {
        return Err(OpenError::NoWal);
    }
    connection.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain sync stops at the drive's cache.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.pragma_update(None, "secure_delete", true)?;
    keep_plans(&connection)?;
    Ok((connection, applied))
}

/// A reader of a store that is known to be one.
pub(super) fn open_existing(path: &Path) -> Result<Connection, OpenError> {
    if !path.is_file() {
        return Err(if path.is_dir() { OpenError::Folder } else { OpenError::Absent });
    }
    let reader = open_reader(path)?;
    if schema_version(&reader)? == 0 { Err(OpenError::Absent) } else { Ok(reader) }
}

pub(super) fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    let reader = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    // Every commit empties a reader's cache, so a large one would only take memory.
    reader.pragma_update(None, "cache_size", -256)?;
    keep_plans(&reader)?;
    Ok(reader)
}

/// Otherwise a cached statement is compiled again whenever its parameters change.
fn keep_plans(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(64);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map(drop)
}

/// Rewrites the header unchanged, which shows whether the disk takes writes.
pub(super) fn touch(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "application_id", APPLICATION_ID)
}

/// Only reads, so that a file which is refused is left as it was.
fn schema_version(connection: &Connection) -> Result<u32, OpenError> {
    let application: i32 = connection.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let tables: u32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match application {
        APPLICATION_ID if version as usize > MIGRATIONS.len() => Err(OpenError::Newer(version)),
        APPLICATION_ID => Ok(version),
        0 if tables == 0 => Ok(0),
        _ => Err(OpenError::Foreign),
    }
}

pub(super) fn migrate(connection: &mut Connection, applied: u32) -> rusqlite::Result<()> {
    for (version, sql) in (1u32..).zip(MIGRATIONS).skip(applied as usize) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "user_version", version)?;
        touch(&transaction)?;
        transaction.commit()?;
    }
    Ok(())
}

/// The store holds conversations, so other users of the machine may not read it.
pub(super) fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}
