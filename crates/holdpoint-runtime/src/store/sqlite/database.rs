//! Opens the database for writing: takes its lock, migrates it, and compares it with its mark.

use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::continuity;
use super::file::{MIGRATIONS, OpenError, create_private, migrate, open_existing, open_writer};
use super::mark::Mark;
use crate::base::clock::now;
use crate::store::audit::{KeyFile, Signer};

/// The store that has taken this one's place.
pub(crate) struct Successor {
    pub(crate) id: String,
    /// Its URL, without the password.
    pub(crate) url: String,
}

/// The one connection that writes, and the lock that keeps other processes out.
pub(super) struct Database {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    pub(super) signer: Arc<Signer>,
    /// Whoever has the lock keeps the mark.
    pub(super) mark: Option<Mark>,
    _lock: Option<Lock>,
}

impl Database {
    pub(super) fn open(path: &Path, key: &KeyFile) -> Result<Self, OpenError> {
        let database = Self::open_even_if_retired(path, key)?;
        successor(&database.connection)?
            .map_or(Ok(database), |successor| Err(OpenError::Retired(successor.url)))
    }

    pub(super) fn open_even_if_retired(path: &Path, key: &KeyFile) -> Result<Self, OpenError> {
        if path.is_dir() {
            return Err(OpenError::Folder);
        }
        if let Some(file) = path.ancestors().skip(1).find(|above| above.is_file()) {
            return Err(OpenError::NotAFolder(file.into()));
        }
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        // Closing any handle to the file would drop the locks of a connection that this process has on it.
        if !path.exists() {
            create_private(path)?;
        }
        // The real path, so that a link to the file meets the same lock.
        let path = path.canonicalize()?;
        let lock = Lock::take(&path)?;
        refuse_stale_wal(&path)?;

        let (mut connection, applied) = open_writer(&path)?;
        let signer = Signer::open(key)?;
        migrate(&mut connection, applied)?;
        let mark = continuity::examine(&mut connection, &path, &signer, now())?;
        Ok(Self { connection, path, signer, mark: Some(mark), _lock: Some(lock) })
    }

    /// A second writer, if another process has the lock. It must leave the logs alone.
    pub(super) fn open_beside_server(path: &Path, key: &KeyFile) -> Result<Self, OpenError> {
        drop(open_existing(path)?);
        match Self::open(path, key) {
            Err(OpenError::InUse) => match open_writer(path)? {
                (_, applied) if (applied as usize) < MIGRATIONS.len() => Err(OpenError::InUse),
                (connection, _) => Ok(Self {
                    connection,
                    path: path.into(),
                    signer: Signer::open(key)?,
                    mark: None,
                    _lock: None,
                }),
            },
            opened => opened,
        }
    }
}

/// SQLite would apply another file's write-ahead log to a backup, which has never had one.
fn refuse_stale_wal(path: &Path) -> Result<(), OpenError> {
    let mut wal = path.as_os_str().to_owned();
    wal.push("-wal");
    let mut header = [0; 19];
    let has_wal = std::fs::metadata(wal).is_ok_and(|wal| wal.len() > 0);
    // The last of these bytes is 2 in a file that uses one.
    if has_wal && File::open(path)?.read_exact(&mut header).is_ok() && header[18] == 1 {
        return Err(OpenError::StaleWal);
    }
    Ok(())
}

struct Lock(File);

impl Lock {
    fn take(store: &Path) -> Result<Self, OpenError> {
        let mut path = store.as_os_str().to_owned();
        path.push(".lock");
        let file = create_private(path.as_ref())?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned has a copy of the handle.
        let _ = self.0.unlock();
    }
}

pub(super) fn successor(connection: &Connection) -> rusqlite::Result<Option<Successor>> {
    let read = |row: &rusqlite::Row<'_>| Ok(Successor { id: row.get(0)?, url: row.get(1)? });
    connection.query_row("SELECT id, place FROM successor", [], read).optional()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_with_its_holder_though_a_child_has_a_copy_of_the_handle() {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("store.db");
        let lock = Lock::take(&store).unwrap();
        let _inherited = lock.0.try_clone().unwrap();
        assert!(matches!(Lock::take(&store), Err(OpenError::InUse)));

        drop(lock);

        assert!(Lock::take(&store).is_ok());
    }
}
