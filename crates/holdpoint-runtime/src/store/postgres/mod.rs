//! The PostgreSQL store, which any number of nodes share.

mod address;
mod arrival;
mod census;
mod columns;
mod continuity;
mod evidence;
mod hints;
mod keys;
mod leases;
mod lists;
mod outbox;
mod pool;
mod pooler;
mod schema;
mod tls;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use holdpoint_core::{Digest, HoldId, Position, RunId, ThreadId};
use tokio::sync::Mutex;
use tokio_postgres::Row;

pub(crate) use self::address::Address;
pub(crate) use self::arrival::copy;
use self::columns::{Escaped, escape, ids, number, optional_id};
use self::continuity::Witness;
use self::hints::Hints;
use self::pool::Pool;
use super::attempts::LikeAttempts;
use super::cluster::{Cluster, Epoch, Hint};
use super::commit::Commit;
use super::continuity::Continuous;
use super::inspect::Inspect;
use super::location::Sharing;
use super::query::{AuditQuery, HoldQuery, Reach, ThreadQuery};
use super::rows::AuditRow;
use super::{Erasure, Store, StoreError, StoredBatch, Stretch};

/// For a query that reads whole tables.
const SURVEY_TIMEOUT: Duration = Duration::from_hours(1);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub(crate) struct Postgres {
    pool: Pool,
    /// For leases and hints, which must not queue behind requests.
    reserve: Pool,
    hints: Hints,
    witness: Arc<Witness>,
    /// Names this process as the holder of a lease.
    node: i64,
    lease_seconds: f64,
    /// Erasures take turns in the database, and should not fill the pool while they wait.
    erasing: Mutex<()>,
}

impl Postgres {
    pub(crate) async fn open(address: &Address, sharing: Sharing) -> Result<Self, StoreError> {
        let store = Self::connect(address, sharing).await?;
        schema::migrate(&store.pool).await?;
        store.watch().await?;
        store.hints.start().await?;
        Ok(store)
    }

    /// For changes to its standing. The other nodes never hear of this process.
    pub(crate) async fn open_beside_nodes(address: &Address) -> Result<Self, StoreError> {
        let store = Self::connect(address, Sharing::default()).await?;
        schema::require_store(&store.pool).await?;
        schema::migrate(&store.pool).await?;
        store.watch().await?;
        Ok(store)
    }

    pub(crate) async fn open_to_read(address: &Address) -> Result<Self, StoreError> {
        let store =
            Self::connect(address, Sharing { query_timeout: SURVEY_TIMEOUT, ..Sharing::default() }).await?;
        schema::require_current(&store.pool).await?;
        Ok(store)
    }

    async fn watch(&self) -> Result<(), StoreError> {
        self.witness.start(self.hints.peers());
        self.refresh_standing().await
    }

    async fn connect(address: &Address, sharing: Sharing) -> Result<Self, StoreError> {
        let (tls, node) = (address.tls.connector().map_err(StoreError::Failed)?, rand::random());
        let mut config = address.config.clone();
        if config.get_connect_timeout().is_none() {
            // A host that is silent must leave time to try the next.
            config.connect_timeout(
                sharing.query_timeout.min(LONGEST_CONNECT) / config.get_hosts().len() as u32,
            );
        }
        let limit = sharing.query_timeout.min(LONGEST_CONNECT);
        let silent = |_| StoreError::Failed(format!("no connection was to be had within {limit:?}"));
        tokio::time::timeout(limit, pooler::refuse_shared_sessions(&config, &tls))
            .await
            .map_err(silent)??;
        let witness = Arc::new(Witness::new(node));
        let pool = |size| Pool::new(&config, &tls, size, sharing.query_timeout, witness.clone());
        let (pool, reserve) = (pool(sharing.connections), pool(2));
        let hints = Hints::new(node, config, tls, reserve.clone(), sharing.query_timeout);
        let lease_seconds = sharing.lease.as_secs_f64();
        Ok(Self { pool, reserve, hints, witness, node, lease_seconds, erasing: Mutex::new(()) })
    }
}

#[async_trait]
impl Store for Postgres {
    async fn append(&self, commit: Commit) -> Result<Option<Epoch>, StoreError> {
        let epoch = self.write_commit(&commit).await?;
        if commit.birth.is_none() {
            self.hint(Hint::Thread(commit.thread));
        }
        Ok(epoch)
    }

    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError> {
        let _turn = self.erasing.lock().await;
        self.write_erasure(&erasure).await?;
        self.hint(Hint::Thread(erasure.thread));
        Ok(())
    }

    async fn batches(&self, thread: ThreadId, end: Position) -> Result<Stretch, StoreError> {
        let sql =
            "SELECT r.position, r.format, r.body, t.base FROM threads t JOIN records r ON r.thread = t.id
                   WHERE t.id = $1 AND r.position < $2 ORDER BY r.position";
        let rows = self.pool.query(sql, &[&thread.to_string(), &(end as i64)]).await?;
        let base = rows.first().map(|row| optional_id(row, "base")).transpose()?.flatten();
        Ok(Stretch { base, batches: read_batches(&rows)? })
    }

    async fn definition(&self, digest: Digest) -> Result<Option<String>, StoreError> {
        let rows =
            self.pool.query("SELECT body FROM definitions WHERE digest = $1", &[&digest.to_string()]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn named(&self, tenant: &str, name: Digest) -> Result<Option<ThreadId>, StoreError> {
        let sql = "SELECT thread AS id FROM names WHERE tenant = $1 AND name = $2";
        Ok(ids(self.pool.query(sql, &[&escape(tenant), &name.to_string()]).await?)?.pop())
    }

    async fn attempts(
        &self,
        tenant: &str,
        which: &LikeAttempts,
        limit: u32,
    ) -> Result<Vec<RunId>, StoreError> {
        let sql = "SELECT name FROM like_attempts($1, $2, $3, $4) ORDER BY name LIMIT $5";
        let (names, limit) = (&which.names, i64::from(limit));
        let rows = self
            .pool
            .query(sql, &[&escape(tenant), &names.start, &names.end, &which.only_retries, &limit])
            .await?;
        rows.iter().filter_map(|row| Some(Ok(super::attempts::run_of(row.try_get(0).ok()?)?))).collect()
    }

    async fn holds(&self, reach: &Reach, query: HoldQuery) -> Result<Vec<HoldId>, StoreError> {
        lists::holds(&self.pool, reach, &query).await
    }

    async fn threads(&self, reach: &Reach, query: ThreadQuery) -> Result<Vec<ThreadId>, StoreError> {
        lists::threads(&self.pool, reach, query).await
    }

    async fn audit(&self, tenant: &str, query: AuditQuery) -> Result<Vec<(i64, AuditRow)>, StoreError> {
        lists::audit(&self.pool, tenant, &query).await
    }

    async fn running(&self) -> Result<Vec<ThreadId>, StoreError> {
        ids(self.pool.query("SELECT id FROM threads WHERE status = 'running'", &[]).await?)
    }

    async fn check(&self) -> Result<(), StoreError> {
        // It changes no row, but a server that takes no writes refuses it.
        self.pool.query("UPDATE deployment SET version = version WHERE false", &[]).await.map(drop)
    }

    async fn close(&self) {
        // They run out by themselves if this fails.
        if self.release_all().await.is_ok() {
            self.hints.flush().await;
        }
        self.hints.stop();
        self.pool.close();
        self.reserve.close();
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}

#[async_trait]
impl Inspect for Postgres {
    async fn select(&self, sql: &'static str, key: String) -> Result<Vec<String>, StoreError> {
        let rows = self.pool.query(sql, &[&key]).await?;
        rows.iter().map(|row| Ok(row.try_get::<_, Escaped>(0)?.0)).collect()
    }
}

fn read_batches(rows: &[Row]) -> Result<Vec<StoredBatch>, StoreError> {
    let read = |row: &Row| {
        let (position, format) = (number(row, "position")?, number(row, "format")? as u32);
        Ok(StoredBatch { position, format, body: row.try_get("body")? })
    };
    rows.iter().map(read).collect()
}
