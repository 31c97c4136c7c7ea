//! The SQLite store: one process, one writer, and a few readers beside it.

mod backup;
mod continuity;
mod controls;
mod database;
mod erase;
#[cfg(feature = "postgres")]
pub(super) mod export;
mod file;
mod keys;
mod mark;
mod sql;
mod usage;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use async_trait::async_trait;
use holdpoint_core::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

pub(crate) use self::backup::back_up;
use self::database::Database;
use self::file::OpenError;
use self::sql::closed;
use self::writer::{Job, Write};
use super::audit::{KeyFile, Signer};
use super::cluster::Epoch;
use super::commit::{Commit, Erasure};
use super::continuity::{CachedContinuity, Change, ContinuityRow};
use super::error::StoreError;
use super::interface::{Access, Store};
use super::rows::{AuditRow, KeyRow};
use super::sql::{Rows, SqlDialect, Statement};
use super::tables::Tables;
use super::usage::UsageRow;

const READERS: u32 = 4;

pub(crate) struct Sqlite {
    writer: mpsc::Sender<Job>,
    readers: Arc<Readers>,
    permits: Arc<Semaphore>,
    signer: Arc<Signer>,
    row: CachedContinuity,
    /// Whether another process had the lock when this one opened the file.
    is_second_writer: bool,
    /// So that an older reading cannot replace a newer one.
    refreshing: tokio::sync::Mutex<()>,
}

struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

impl Sqlite {
    /// Blocks while it migrates.
    pub(crate) fn open(path: &Path, key: &KeyFile, access: Access) -> Result<Self, OpenError> {
        let database = match access {
            Access::Serve(_) => Database::open(path, key)?,
            Access::Administer => Database::open_beside_server(path, key)?,
            Access::Read => {
                let readers =
                    Readers { path: path.into(), idle: Mutex::new(vec![file::open_existing(path)?]) };
                // With no writer, every write fails.
                return Ok(Self::new(mpsc::channel().0, readers, Signer::unsaved()));
            }
        };
        let (row, is_second_writer) = (continuity::read(&database.connection)?, database.mark.is_none());
        let readers = Readers { path: database.path.clone(), idle: Mutex::default() };
        let ((writer, jobs), signer) = (mpsc::channel(), database.signer.clone());
        std::thread::Builder::new()
            .name("holdpoint-store".into())
            .spawn(move || writer::run(database, &jobs))?;
        let store = Self { is_second_writer, ..Self::new(writer, readers, signer) };
        store.row.set(row);
        Ok(store)
    }

    fn new(writer: mpsc::Sender<Job>, readers: Readers, signer: Arc<Signer>) -> Self {
        let (permits, (row, refreshing)) = (Arc::new(Semaphore::new(READERS as usize)), Default::default());
        Self { writer, readers: Arc::new(readers), permits, signer, row, is_second_writer: false, refreshing }
    }

    async fn write(&self, write: Write) -> Result<(), StoreError> {
        let (sender, result) = oneshot::channel();
        self.writer.send((write, sender)).map_err(|_| closed())?;
        result.await.map_err(|_| closed())?
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| closed())?;
        let readers = self.readers.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let idle = readers.idle.lock().pop();
            let reader = idle.map_or_else(|| file::open_reader(&readers.path), Ok)?;
            let result = query(&reader);
            readers.idle.lock().push(reader);
            drop(permit);
            result
        });
        Ok(reading.await.map_err(|_| closed())??)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn append(&self, mut commit: Commit) -> Result<Option<Epoch>, StoreError> {
        let entries = commit.take_entries(&self.signer);
        let written = self.write(Write::Append(Box::new(commit), entries)).await;
        if written == Err(StoreError::Conflict) {
            self.refresh_continuity().await?;
        }
        written.map(|()| None)
    }

    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError> {
        let entries = erasure.signed_entries(&self.signer);
        self.write(Write::Erase(erasure, entries)).await
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.write(Write::Scrub).await
    }

    fn signer(&self) -> &Signer {
        &self.signer
    }

    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let entry = entry.map(|entry| self.signer.sign(Some(&key.tenant), entry));
        self.write(Write::other(move |db| keys::add(db, &key, now, entry.as_ref()))).await
    }

    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let entry = entry.map(|entry| self.signer.sign(Some(tenant), entry));
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        self.write(Write::other(move |db| keys::remove(db, &tenant, &id, entry.as_ref()))).await
    }

    async fn add_usage(&self, rows: Vec<UsageRow>) -> Result<(), StoreError> {
        self.write(Write::other(move |db| usage::add(db, &rows).map(|()| true))).await
    }

    async fn add_to_audit(&self, tenant: &str, entry: AuditRow) -> Result<(), StoreError> {
        let entry = self.signer.sign(Some(tenant), entry);
        self.write(Write::other(move |db| sql::add_to_audit(db, &entry).map(|()| true))).await
    }

    fn continuity_row(&self) -> Arc<ContinuityRow> {
        self.row.get()
    }

    async fn refresh_continuity(&self) -> Result<(), StoreError> {
        let _guard = self.refreshing.lock().await;
        self.row.set(self.read(continuity::read).await?);
        Ok(())
    }

    async fn change_continuity(&self, change: Change, now: Timestamp) -> Result<(), StoreError> {
        let signer = self.signer.clone();
        self.write(Write::other(move |db| continuity::change(db, &signer, &change, now).map(|()| true)))
            .await?;
        self.refresh_continuity().await
    }

    async fn is_served(&self) -> Result<bool, StoreError> {
        Ok(self.is_second_writer)
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.write(Write::Check).await
    }

    async fn close(&self) {
        // The last connection to close folds the write-ahead log in, and only the writer can.
        let _all_permits = self.permits.acquire_many(READERS).await;
        self.permits.close();
        self.readers.idle.lock().clear();
        let _ = self.write(Write::Close).await;
    }
}

#[async_trait]
impl Tables for Sqlite {
    fn dialect(&self) -> &'static SqlDialect {
        &sql::DIALECT
    }

    async fn select(&self, statement: Statement) -> Result<Rows, StoreError> {
        self.read(move |db| sql::run(db, &statement)).await
    }

    async fn execute(&self, statement: Statement) -> Result<Rows, StoreError> {
        let (sender, rows) = mpsc::channel();
        let write = Write::other(move |db| {
            let _ = sender.send(sql::run(db, &statement)?);
            Ok(true)
        });
        self.write(write).await?;
        rows.try_recv().map_err(|_| closed())
    }

    async fn transact(&self, guard: Option<Statement>, rest: Vec<Statement>) -> Result<(), StoreError> {
        self.write(Write::other(move |db| sql::transact(db, guard.as_ref(), &rest))).await
    }
}
