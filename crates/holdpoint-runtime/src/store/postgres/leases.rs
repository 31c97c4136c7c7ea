//! Leases, which are three columns of a thread's row and run on the database's clock.

use async_trait::async_trait;
use holdpoint_core::{Position, ThreadId};
use tokio::sync::broadcast;

use super::handle::Postgres;
use crate::store::cluster::{Cluster, Epoch, Head, Hint, Takeover};
use crate::store::error::StoreError;
use crate::store::rows::StoredBatch;
use crate::store::sql::Statement;

#[async_trait]
impl Cluster for Postgres {
    async fn claim(&self, thread: ThreadId) -> Result<Option<Epoch>, StoreError> {
        let sql = "WITH taken AS (
                       UPDATE threads SET holder = $2, epoch = nextval('epochs'),
                           leased_until = clock_timestamp() + make_interval(secs => $3)
                       WHERE id = $1 AND status = 'running' AND holder IS NULL RETURNING epoch
                   )
                   SELECT epoch FROM taken UNION ALL SELECT epoch FROM threads WHERE id = $1 AND holder = $2";
        let claim = Statement::new(sql).bind(thread).bind(self.node).bind(self.lease_seconds);
        Ok(self.pool.run(claim).await?.column()?.into_iter().next().map(Epoch))
    }

    async fn confirm(&self, thread: ThreadId, epoch: Epoch) -> Result<bool, StoreError> {
        let sql = "UPDATE threads SET leased_until = clock_timestamp() + make_interval(secs => $3)
                   WHERE id = $1 AND epoch = $2 RETURNING 1";
        Ok(!self.pool.query(sql, &[&thread.to_string(), &epoch.0, &self.lease_seconds]).await?.is_empty())
    }

    async fn renew(&self, leases: &[(ThreadId, Epoch)]) -> Result<(), StoreError> {
        // A row that is locked has a commit under way, which must not hold up the other leases.
        let sql = "UPDATE threads SET leased_until = clock_timestamp() + make_interval(secs => $3)
                   WHERE id = ANY (ARRAY (
                       SELECT id FROM unnest($1::text[], $2::bigint[]) AS held (thread, held_epoch), LATERAL (
                           SELECT id FROM threads WHERE id = thread AND epoch = held_epoch
                               AND leased_until < now() + make_interval(secs => $3::float8 * 0.8)
                           FOR UPDATE SKIP LOCKED
                       ) due
                   ))";
        let (threads, epochs): (Vec<_>, Vec<_>) =
            leases.iter().map(|(thread, epoch)| (thread.to_string(), epoch.0)).unzip();
        self.priority_pool.query(sql, &[&threads, &epochs, &self.lease_seconds]).await.map(drop)
    }

    async fn release(&self, thread: ThreadId, epoch: Epoch) -> Result<(), StoreError> {
        let sql = "UPDATE threads SET holder = NULL, epoch = NULL, leased_until = NULL WHERE id = $1 AND epoch = $2";
        self.pool.query(sql, &[&thread.to_string(), &epoch.0]).await?;
        self.hint(Hint::LeaseReleased);
        Ok(())
    }

    async fn take_over(&self, takeover: Takeover, except: &[ThreadId]) -> Result<Vec<ThreadId>, StoreError> {
        let sql = "UPDATE threads SET holder = $1, epoch = CASE WHEN holder = $1 THEN epoch ELSE nextval('epochs') END,
                       leased_until = clock_timestamp() + make_interval(secs => $2)
                   WHERE id = ANY (ARRAY (
                       SELECT id FROM threads WHERE status = 'running' AND (holder IS NULL OR $3 AND leased_until < now())
                           AND id != ALL ($4)
                       ORDER BY id LIMIT 64 FOR UPDATE SKIP LOCKED
                   )) RETURNING id";
        let takes_expired = takeover == Takeover::FreeOrExpired;
        let take =
            Statement::new(sql).bind(self.node).bind(self.lease_seconds).bind(takes_expired).bind(except);
        self.priority_pool.run(take).await?.column()
    }

    async fn orphans(&self) -> Result<Vec<ThreadId>, StoreError> {
        // A node keeps a lock under its own number on the connection that listens for hints.
        let sql = "SELECT id FROM threads WHERE status = 'running' AND holder != $1 AND holder NOT IN (
                       SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
                       WHERE locktype = 'advisory' AND objsubid = 1
                   )";
        self.priority_pool.run(Statement::new(sql).bind(self.node)).await?.column()
    }

    async fn heads(&self, threads: &[ThreadId]) -> Result<Vec<(ThreadId, Head)>, StoreError> {
        let sql = "SELECT id, position, updated_at, epoch FROM threads WHERE id = ANY ($1)";
        let rows = self.priority_pool.run(Statement::new(sql).bind(threads)).await?.tuples()?;
        let read =
            |(id, position, time, epoch)| (id, Head { position, time, lease: Option::map(epoch, Epoch) });
        Ok(rows.into_iter().map(read).collect())
    }

    async fn tail(&self, thread: ThreadId, position: Position) -> Result<Vec<StoredBatch>, StoreError> {
        let sql = "SELECT position, format, body FROM records WHERE thread = $1
                       AND position >= (SELECT max(position) FROM records WHERE thread = $1 AND position < $2)
                   ORDER BY position";
        self.pool.run(Statement::new(sql).bind(thread).bind(position)).await?.structs()
    }

    fn hint(&self, hint: Hint) {
        self.hints.post(hint);
    }

    fn hints(&self) -> broadcast::Receiver<Hint> {
        self.hints.subscribe()
    }
}

impl Postgres {
    pub(super) async fn release_all(&self) -> Result<(), StoreError> {
        let sql = "UPDATE threads SET holder = NULL, epoch = NULL, leased_until = NULL
                   WHERE status = 'running' AND holder = $1";
        self.priority_pool.query(sql, &[&self.node]).await?;
        self.hint(Hint::LeaseReleased);
        Ok(())
    }
}
