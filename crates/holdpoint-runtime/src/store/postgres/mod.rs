//! The PostgreSQL store, which any number of nodes share.

mod comparison;
mod continuity;
mod copy;
mod handle;
mod hints;
mod leases;
mod pool;
mod pooler;
mod schema;
mod sql;
mod tls;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use holdpoint_core::Timestamp;

pub(crate) use self::copy::copy;
pub(super) use self::handle::Postgres;
use self::sql::{audit_entries, escape, escape_some};
use super::audit::Signer;
use super::cluster::{Cluster, Epoch, Hint};
use super::commit::{Commit, Erasure};
use super::continuity::{Change, ContinuityRow};
use super::error::StoreError;
use super::interface::{Access, Store};
use super::rows::{AuditRow, KeyRow};
use super::sql::{Rows, SqlDialect, Statement};
use super::tables::Tables;
use super::usage::UsageRow;
use crate::config::{ClusterSettings, PostgresAddress};

/// For a query that reads whole tables.
const FULL_SCAN_TIMEOUT: Duration = Duration::from_hours(1);

impl Postgres {
    pub(crate) async fn open(
        address: &PostgresAddress,
        signer: Arc<Signer>,
        access: Access,
    ) -> Result<Self, StoreError> {
        let settings = match access {
            Access::Serve(settings) => settings,
            Access::Administer => ClusterSettings::default(),
            Access::Read => {
                ClusterSettings { query_timeout: FULL_SCAN_TIMEOUT, ..ClusterSettings::default() }
            }
        };
        let store = Self::connect(address, signer, settings).await?;
        match access {
            Access::Serve(_) => {}
            Access::Administer => _ = schema::require_store(&store.pool).await?,
            Access::Read => return schema::require_current(&store.pool).await.map(|()| store),
        }
        schema::migrate(&store.pool).await?;
        store.detector.start(store.hints.peers());
        store.check_continuity().await?;
        // The other nodes hear only of a process that serves.
        if let Access::Serve(_) = access {
            store.hints.start().await?;
        }
        Ok(store)
    }
}

#[async_trait]
impl Store for Postgres {
    async fn append(&self, mut commit: Commit) -> Result<Option<Epoch>, StoreError> {
        let epoch = self.write_commit(&mut commit).await?;
        if commit.new_thread.is_none() {
            self.hint(Hint::Thread(commit.thread));
        }
        Ok(epoch)
    }

    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError> {
        let _guard = self.erasing.lock().await;
        self.write_erasure(&erasure).await?;
        self.hint(Hint::Thread(erasure.thread));
        Ok(())
    }

    fn signer(&self) -> &Signer {
        &self.detector.signer
    }

    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let sql = "WITH expired AS (
                       DELETE FROM keys WHERE id = ANY (ARRAY (
                           SELECT id FROM keys WHERE is_session AND expires_at <= $8 FOR UPDATE SKIP LOCKED
                       ))
                   )
                   INSERT INTO keys VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING add_to_audit($3, $9::text::jsonb)";
        let (id, digest, tenant) = (escape(&key.id), key.digest.to_string(), escape(&key.tenant));
        let (parent, expires_at) = (escape_some(&key.parent), key.expires_at.map(|time| time.0));
        let entries = audit_entries(entry.map(|entry| self.signer().sign(Some(&key.tenant), entry)));
        let values: [pool::Value<'_>; _] =
            [&id, &digest, &tenant, &key.is_session, &parent, &expires_at, &key.body, &now.0, &entries];
        self.pool.query(sql, &values).await.map(drop)
    }

    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError> {
        let sql = "WITH removed AS (
                       DELETE FROM keys WHERE tenant = $1 AND (id = $2 OR parent = $2) RETURNING 1
                   ) SELECT add_to_audit($1, $3::text::jsonb) WHERE EXISTS (TABLE removed)";
        let entries = audit_entries(entry.map(|entry| self.signer().sign(Some(tenant), entry)));
        let removed = self.pool.query(sql, &[&escape(tenant), &escape(id), &entries]).await?;
        if removed.is_empty() { Err(StoreError::Conflict) } else { Ok(()) }
    }

    async fn add_usage(&self, rows: Vec<UsageRow>) -> Result<(), StoreError> {
        let rows = rows.iter().map(writes::usage_row).collect::<serde_json::Value>().to_string();
        self.pool.query("SELECT add_usage($1::text::jsonb)", &[&rows]).await.map(drop)
    }

    async fn add_to_audit(&self, tenant: &str, entry: AuditRow) -> Result<(), StoreError> {
        let sql = "SELECT add_to_audit($1, $2::text::jsonb)";
        let entries = audit_entries([self.signer().sign(Some(tenant), entry)]);
        self.pool.query(sql, &[&escape(tenant), &entries]).await.map(drop)
    }

    fn continuity_row(&self) -> Arc<ContinuityRow> {
        self.detector.row.get()
    }

    async fn refresh_continuity(&self) -> Result<(), StoreError> {
        self.check_continuity().await
    }

    async fn change_continuity(&self, change: Change, now: Timestamp) -> Result<(), StoreError> {
        self.pool.with(async |client| self.detector.check(client, Some((&change, now))).await).await?;
        if let Change::Freeze(..) = change {
            // Each commit that is still under way has a slot, and may have been let through under the old row.
            self.pool.query("SELECT FROM commit_counts ORDER BY slot FOR SHARE", &[]).await?;
        }
        Ok(())
    }

    async fn is_served(&self) -> Result<bool, StoreError> {
        Ok(self.pool.query(schema::COUNT_NODES, &[]).await?[0].try_get::<_, i64>(0)? > 0)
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
        self.priority_pool.close();
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}

#[async_trait]
impl Tables for Postgres {
    fn dialect(&self) -> &'static SqlDialect {
        &sql::DIALECT
    }

    async fn select(&self, statement: Statement) -> Result<Rows, StoreError> {
        self.pool.run(statement).await
    }

    async fn transact(&self, guard: Option<Statement>, rest: Vec<Statement>) -> Result<(), StoreError> {
        self.pool.transact(guard, rest).await
    }

    async fn execute(&self, statement: Statement) -> Result<Rows, StoreError> {
        self.pool.run(statement).await
    }
}
