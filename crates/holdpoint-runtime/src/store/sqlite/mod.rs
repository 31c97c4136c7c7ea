//! The SQLite store: one process, one writer, and a few readers beside it.

mod backup;
mod census;
mod continuity;
#[cfg(feature = "postgres")]
mod departure;
mod erase;
mod file;
mod keys;
mod lists;
mod mark;
mod outbox;
mod writer;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, mpsc};

use async_trait::async_trait;
use holdpoint_core::{Digest, HoldId, MalformedId, Position, RunId, ThreadId};
use parking_lot::Mutex;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use tokio::sync::{Semaphore, oneshot};

pub(crate) use self::backup::back_up;
#[cfg(feature = "postgres")]
pub(super) use self::departure::Departure;
#[cfg(feature = "postgres")]
pub(super) use self::departure::Table;
#[cfg(feature = "postgres")]
pub(super) use self::file::Successor;
use self::file::{Database, OpenError};
use self::writer::{Job, Write};
use super::attempts::LikeAttempts;
use super::cluster::Epoch;
use super::commit::Commit;
use super::continuity::{Continuous, KnownStanding};
use super::inspect::Inspect;
use super::query::{AuditQuery, HoldQuery, Reach, ThreadQuery};
use super::rows::AuditRow;
use super::{Erasure, Store, StoreError, StoredBatch, Stretch};

const READERS: u32 = 4;

pub(crate) struct Sqlite {
    writer: mpsc::Sender<Job>,
    readers: Arc<Readers>,
    turns: Arc<Semaphore>,
    standing: KnownStanding,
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
    pub(crate) fn open(path: &Path) -> Result<Self, OpenError> {
        Self::write_to(Database::open(path)?)
    }

    /// For changes to its standing, whether or not a server has it.
    pub(crate) fn open_beside_server(path: &Path) -> Result<Self, OpenError> {
        Self::write_to(Database::open_beside_server(path)?)
    }

    fn write_to(database: Database) -> Result<Self, OpenError> {
        let (standing, is_second_writer) = (continuity::read(&database.connection)?, database.mark.is_none());
        let readers = Readers { path: database.path.clone(), idle: Mutex::default() };
        let (writer, jobs) = mpsc::channel();
        std::thread::Builder::new()
            .name("holdpoint-store".into())
            .spawn(move || writer::run(database, &jobs))?;
        let store = Self { is_second_writer, ..Self::new(writer, readers) };
        store.standing.set(standing);
        Ok(store)
    }

    /// Every write fails.
    pub(crate) fn open_to_read(path: &Path) -> Result<Self, OpenError> {
        let readers = Readers { path: path.into(), idle: Mutex::new(vec![file::open_existing(path)?]) };
        Ok(Self::new(mpsc::channel().0, readers))
    }

    fn new(writer: mpsc::Sender<Job>, readers: Readers) -> Self {
        let (turns, (standing, refreshing)) =
            (Arc::new(Semaphore::new(READERS as usize)), Default::default());
        Self { writer, readers: Arc::new(readers), turns, standing, is_second_writer: false, refreshing }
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
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| closed())?;
        let readers = self.readers.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let idle = readers.idle.lock().pop();
            let reader = idle.map_or_else(|| file::open_reader(&readers.path), Ok)?;
            let result = query(&reader);
            readers.idle.lock().push(reader);
            drop(turn);
            result
        });
        Ok(reading.await.map_err(|_| closed())??)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn append(&self, commit: Commit) -> Result<Option<Epoch>, StoreError> {
        let written = self.write(Write::Append(Box::new(commit))).await;
        if written == Err(StoreError::Conflict) {
            self.refresh_standing().await?;
        }
        written.map(|()| None)
    }

    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError> {
        self.write(Write::Erase(erasure)).await
    }

    async fn batches(&self, thread: ThreadId, end: Position) -> Result<Stretch, StoreError> {
        self.read(move |db| {
            let mut select = db.prepare_cached(
                "SELECT r.position, r.format, r.body, t.base FROM threads t JOIN records r ON r.thread = t.id
                 WHERE t.id = ? AND r.position < ? ORDER BY r.position",
            )?;
            let mut rows = select.query(params![thread.to_string(), end as i64])?;
            let mut stretch = Stretch::default();
            while let Some(row) = rows.next()? {
                stretch.base = row.get::<_, Option<String>>(3)?.map(parse_id).transpose()?;
                stretch.batches.push(read_batch(row)?);
            }
            Ok(stretch)
        })
        .await
    }

    async fn definition(&self, digest: Digest) -> Result<Option<String>, StoreError> {
        self.read(move |db| {
            let mut select = db.prepare_cached("SELECT body FROM definitions WHERE digest = ?")?;
            select.query_row([digest.to_string()], |row| row.get(0)).optional()
        })
        .await
    }

    async fn named(&self, tenant: &str, name: Digest) -> Result<Option<ThreadId>, StoreError> {
        let key = [tenant.to_owned(), name.to_string()];
        let sql = "SELECT thread FROM names WHERE tenant = ? AND name = ?";
        Ok(self.read(move |db| ids(db, sql, key)).await?.pop())
    }

    async fn attempts(
        &self,
        tenant: &str,
        which: &LikeAttempts,
        limit: u32,
    ) -> Result<Vec<RunId>, StoreError> {
        let (tenant, which) = (tenant.to_owned(), which.clone());
        self.read(move |db| attempts(db, &tenant, &which, limit as usize)).await
    }

    async fn holds(&self, reach: &Reach, query: HoldQuery) -> Result<Vec<HoldId>, StoreError> {
        let reach = reach.clone();
        self.read(move |db| lists::holds(db, &reach, &query)).await
    }

    async fn threads(&self, reach: &Reach, query: ThreadQuery) -> Result<Vec<ThreadId>, StoreError> {
        let reach = reach.clone();
        self.read(move |db| lists::threads(db, &reach, query)).await
    }

    async fn audit(&self, tenant: &str, query: AuditQuery) -> Result<Vec<(i64, AuditRow)>, StoreError> {
        let tenant = tenant.to_owned();
        self.read(move |db| lists::audit(db, tenant, query)).await
    }

    async fn running(&self) -> Result<Vec<ThreadId>, StoreError> {
        self.read(|db| ids(db, "SELECT id FROM threads WHERE status = 'running' AND status != 'idle'", []))
            .await
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.write(Write::Check).await
    }

    async fn close(&self) {
        // The last connection to close folds the write-ahead log in, and only the writer can.
        let _all_turns = self.turns.acquire_many(READERS).await;
        self.turns.close();
        self.readers.idle.lock().clear();
        let _ = self.write(Write::Close).await;
    }
}

#[async_trait]
impl Inspect for Sqlite {
    async fn select(&self, sql: &'static str, key: String) -> Result<Vec<String>, StoreError> {
        self.read(move |db| db.prepare_cached(sql)?.query_map([key], |row| row.get(0))?.collect()).await
    }
}

fn attempts(
    db: &Connection,
    tenant: &str,
    which: &LikeAttempts,
    limit: usize,
) -> rusqlite::Result<Vec<RunId>> {
    let mut select = db.prepare_cached(
        "SELECT name FROM names WHERE tenant = ? AND name >= ? AND name < ? AND NOT (? AND name LIKE '%/0/%')
         ORDER BY name",
    )?;
    let values = params![tenant, which.names.start, which.names.end, which.only_retries];
    let runs = select.query_map(values, |row| Ok(super::attempts::run_of(row.get_ref(0)?.as_str()?)))?;
    runs.take(limit).filter_map(Result::transpose).collect()
}

fn ids<T: FromStr<Err = MalformedId>>(
    db: &Connection,
    sql: &str,
    values: impl Params,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(values, |row| parse_id(row.get(0)?))?.collect()
}

fn parse_id<T: FromStr<Err = MalformedId>>(text: String) -> rusqlite::Result<T> {
    text.parse().map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error)))
}

/// Reads a row that begins with `position, format, body`.
fn read_batch(row: &Row<'_>) -> rusqlite::Result<StoredBatch> {
    Ok(StoredBatch { position: row.get::<_, u32>(0)?.into(), format: row.get(1)?, body: row.get(2)? })
}

fn closed() -> StoreError {
    StoreError::Failed("it has been closed".into())
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
