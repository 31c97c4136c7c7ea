//! What both kinds of store do with the same statements, since they have the same tables.

use async_trait::async_trait;
use holdpoint_core::{CallId, Digest, HoldId, Position, RunId, Status, ThreadId, Timestamp};

use super::attempts::{LikeAttempts, run_of};
use super::error::StoreError;
use super::query::{Due, HoldQuery, Reach, ThreadQuery};
use super::rows::{Delivery, KeyRow, OpenHolds, Segment, StoredBatch, ThreadRow};
use super::sql::{Rows, SqlDialect, Statement};
use super::usage::{UsageQuery, UsageSum};
use super::{lists, outside_calls};

/// A store implements the first four methods, and the rest follow.
#[async_trait]
pub(crate) trait Tables: Send + Sync {
    fn dialect(&self) -> &'static SqlDialect;

    /// Runs a statement that only reads.
    async fn select(&self, statement: Statement) -> Result<Rows, StoreError>;

    /// Runs a statement that writes, and returns once that is synced.
    async fn execute(&self, statement: Statement) -> Result<Rows, StoreError>;

    /// Runs statements in one transaction, and returns once that is synced.
    ///
    /// A `guard` goes first. If it gives no row it must have changed nothing, and the whole is a conflict.
    async fn transact(&self, guard: Option<Statement>, rest: Vec<Statement>) -> Result<(), StoreError>;

    /// The batches that are kept under a thread and begin before `end`.
    async fn batches(&self, thread: ThreadId, end: Position) -> Result<Segment, StoreError> {
        let sql =
            "SELECT r.position, r.format, r.body, t.base FROM threads t JOIN records r ON r.thread = t.id
                   WHERE t.id = $1 AND r.position < $2 ORDER BY r.position";
        let rows = self.select(Statement::new(sql).bind(thread).bind(end)).await?.tuples()?;
        let base = rows.first().and_then(|&(_, _, _, base)| base);
        let batches =
            rows.into_iter().map(|(position, format, body, _)| StoredBatch { position, format, body });
        Ok(Segment { base, batches: batches.collect() })
    }

    async fn definition(&self, digest: Digest) -> Result<Option<String>, StoreError> {
        let sql = "SELECT body FROM definitions WHERE digest = $1";
        Ok(self.select(Statement::new(sql).bind(digest)).await?.column()?.pop())
    }

    /// The thread that has claimed a name.
    async fn named(&self, tenant: &str, name: Digest) -> Result<Option<ThreadId>, StoreError> {
        let sql = "SELECT thread FROM names WHERE tenant = $1 AND name = $2";
        Ok(self.select(Statement::new(sql).bind(tenant).bind(name)).await?.column()?.pop())
    }

    /// The run of each of the first `limit` attempts, oldest first.
    async fn attempts(
        &self,
        tenant: &str,
        which: &LikeAttempts,
        limit: u32,
    ) -> Result<Vec<RunId>, StoreError> {
        let names = self.select(which.select(tenant, limit as usize)).await?.column::<String>()?;
        Ok(names.iter().filter_map(|name| run_of(name)).collect())
    }

    /// The last few outside calls that are named under this digest, newest first, each with its number.
    async fn named_calls(&self, tenant: &str, digest: Digest) -> Result<Vec<(CallId, u64)>, StoreError> {
        let sql =
            "SELECT name FROM names WHERE tenant = $1 AND name > $2 AND name < $3 ORDER BY name DESC LIMIT 4";
        let range = Statement::new(sql).bind(tenant).bind(format!("{digest}/")).bind(format!("{digest}0"));
        let names = self.select(range).await?.column::<String>()?;
        Ok(names.iter().filter_map(|name| outside_calls::read_name(name)).collect())
    }

    async fn thread_row(&self, thread: ThreadId) -> Result<Option<ThreadRow>, StoreError> {
        // A row for each open hold, or one without a hold.
        let sql = "SELECT t.tenant, t.owner, t.position, t.unstored AS is_unstored,
                       (SELECT coalesce(max(format), 0) FROM records WHERE thread = $1), h.id
                   FROM threads t LEFT JOIN holds h ON h.thread = t.id AND h.status = 'open'
                   WHERE t.id = $1 ORDER BY h.seq";
        let mut rows = self.select(Statement::new(sql).bind(thread)).await?.tuples()?;
        let open_holds = rows.iter().filter_map(|&(_, _, _, _, _, hold)| hold).collect::<Vec<HoldId>>();
        let Some((tenant, owner, length, is_unstored, format, _)) = rows.pop() else { return Ok(None) };
        Ok(Some(ThreadRow { tenant, owner, length, format, is_unstored, open_holds }))
    }

    async fn holds(&self, reach: &Reach, query: HoldQuery) -> Result<Vec<HoldId>, StoreError> {
        let (mut after, mut found) = (None, Vec::new());
        if let Some(hold) = query.after {
            after = self.select(lists::place_of(hold)).await?.tuples()?.pop();
            if after.is_none() {
                return Ok(found);
            }
        }
        let holds = lists::matching("SELECT id FROM holds", self.dialect(), reach, &query, false);
        for statement in lists::pages(holds, &query, after) {
            if found.len() < query.limit as usize {
                found.extend(self.select(statement).await?.column::<HoldId>()?);
            }
        }
        found.truncate(query.limit as usize);
        Ok(found)
    }

    async fn threads(&self, reach: &Reach, query: ThreadQuery) -> Result<Vec<ThreadId>, StoreError> {
        self.select(lists::threads(self.dialect(), reach, query)).await?.column()
    }

    async fn usage(&self, tenant: &str, query: &UsageQuery) -> Result<Vec<UsageSum>, StoreError> {
        self.select(query.select(tenant)).await?.structs()
    }

    /// The threads that have work due.
    async fn running(&self) -> Result<Vec<ThreadId>, StoreError> {
        let sql = "SELECT id FROM threads WHERE status = 'running' AND status != 'idle'";
        self.select(Statement::new(sql)).await?.column()
    }

    /// The next few threads of all tenants that have a status other than idle or running, in order.
    async fn paused(&self, status: Status, after: Option<ThreadId>) -> Result<Vec<ThreadId>, StoreError> {
        // It repeats the conditions of the partial indexes, so that they are used.
        let sql = "SELECT id FROM threads WHERE status = $1 AND status != 'idle' AND status != 'running'
                   AND id > $2 ORDER BY id LIMIT 64";
        let after = after.map(|thread| thread.to_string()).unwrap_or_default();
        self.select(Statement::new(sql).bind(status.name()).bind(after)).await?.column()
    }

    /// Some of the threads that are due by `time`, earliest first, each with the length of its log.
    async fn due(
        &self,
        due: Due,
        time: Timestamp,
        except: &[ThreadId],
    ) -> Result<Vec<(ThreadId, Position)>, StoreError> {
        let sql = match due {
            Due::Deadline => self.dialect().past_deadline,
            Due::Unstored => self.dialect().unstored,
            Due::Finished => self.dialect().finished,
        };
        self.select(Statement::new(sql).bind(time).bind(except)).await?.tuples()
    }

    /// Triggers keep the counts, so this costs no more as paused threads pile up.
    async fn open_holds(&self) -> Result<OpenHolds, StoreError> {
        let sql = "SELECT kind, CAST(sum(count) AS bigint) FROM open_holds
                   GROUP BY kind HAVING sum(count) > 0 ORDER BY kind";
        let by_kind = self.select(Statement::new(sql)).await?.tuples()?;
        let oldest = self.select(Statement::new(self.dialect().oldest_open_hold)).await?.column()?.pop();
        Ok(OpenHolds { by_kind, oldest })
    }

    /// The API key or session whose secret has this digest, expired or not.
    async fn key(&self, digest: Digest) -> Result<Option<KeyRow>, StoreError> {
        let sql = "SELECT * FROM keys WHERE digest = $1";
        Ok(self.select(Statement::new(sql).bind(digest)).await?.structs()?.pop())
    }

    /// The keys of one tenant or of all, by id, without sessions.
    async fn keys(&self, tenant: Option<&str>, limit: u32) -> Result<Vec<KeyRow>, StoreError> {
        let sql =
            "SELECT * FROM keys WHERE NOT is_session AND tenant = coalesce($1, tenant) ORDER BY id LIMIT $2";
        self.select(Statement::new(sql).bind(tenant).bind(limit)).await?.structs()
    }

    async fn has_due_notices(&self, webhook: &str, now: Timestamp) -> Result<bool, StoreError> {
        let sql = "SELECT number FROM outbox WHERE webhook = $1 AND due_at <= $2 LIMIT 1";
        Ok(!self.select(Statement::new(sql).bind(webhook).bind(now)).await?.rows.is_empty())
    }

    /// Takes on a webhook's oldest notices that are due at `now`. Nobody else gets them before `until`.
    async fn claim_notices(
        &self,
        webhook: &str,
        now: Timestamp,
        until: Timestamp,
        limit: u32,
    ) -> Result<Vec<Delivery>, StoreError> {
        // A write that changes nothing would pass for a sign that the disk takes writes again.
        if !self.has_due_notices(webhook, now).await? {
            return Ok(Vec::new());
        }
        let claim =
            Statement::new(self.dialect().claim_notices).bind(until).bind(webhook).bind(now).bind(limit);
        let mut claimed: Vec<Delivery> = self.execute(claim).await?.structs()?;
        claimed.sort_by_key(|delivery| delivery.number);
        Ok(claimed)
    }

    /// Runs `change` if `find` gives a row, so that a sweep with nothing to do writes nothing.
    async fn execute_if_any(&self, find: Statement, change: Statement) -> Result<bool, StoreError> {
        if self.select(find).await?.rows.is_empty() {
            return Ok(false);
        }
        self.execute(change).await.map(|_| true)
    }

    /// Makes a notice due again at a later time, or with `None` removes it.
    async fn reschedule_notice(&self, number: i64, due: Option<Timestamp>) -> Result<(), StoreError> {
        let statement = match due {
            Some(due) => Statement::new("UPDATE outbox SET due_at = $1 WHERE number = $2").bind(due),
            None => Statement::new("DELETE FROM outbox WHERE number = $1"),
        };
        self.execute(statement.bind(number)).await.map(drop)
    }

    /// Makes a notice due again at a later time, and does not count its last claim as an attempt.
    async fn return_notice(&self, number: i64, due: Timestamp) -> Result<(), StoreError> {
        let sql = "UPDATE outbox SET due_at = $1, attempts = attempts - 1 WHERE number = $2";
        self.execute(Statement::new(sql).bind(due).bind(number)).await.map(drop)
    }
}
