//! Connections, and the time limit on all that is done with them.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, PoolError};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::continuity::LossDetector;
use super::sql::{Parameter, read_rows};
use crate::store::error::StoreError;
use crate::store::sql::{Rows, Statement};

/// Lets the server's own time limit come first, which keeps the connection.
const MARGIN: Duration = Duration::from_millis(500);

/// A longer transaction gets more time.
const STATEMENTS_PER_LIMIT: u32 = 200;

/// For a connection, however long a query may take.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A connection that has carried more in one statement is closed, since the driver never shrinks its buffers.
const MAX_BUFFERED_BYTES: usize = 4 << 20;

pub(super) type Value<'a> = &'a (dyn ToSql + Sync);

#[derive(Clone)]
pub(super) struct Pool {
    connections: deadpool_postgres::Pool,
    limit: Duration,
}

impl Pool {
    /// It connects on demand. A new connection may lead to another database, so the detector sees it first.
    pub(super) fn new(
        config: &Config,
        tls: &MakeRustlsConnect,
        size: usize,
        limit: Duration,
        detector: Arc<LossDetector>,
    ) -> Self {
        let set_up = Hook::async_fn(move |client, _| {
            let detector = detector.clone();
            Box::pin(async move {
                client.batch_execute(&settings(limit)).await.map_err(HookError::Backend)?;
                detector.check(client, None).await.map_err(|error| HookError::message(error.to_string()))
            })
        });
        let builder = deadpool_postgres::Pool::builder(Manager::new(config.clone(), tls.clone()));
        let connections = builder.max_size(size).post_create(set_up).build();
        Self { connections: connections.expect("only the pool's own timeouts need a runtime"), limit }
    }

    /// Runs a statement that is prepared once on each connection.
    pub(super) async fn query(&self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Row>, StoreError> {
        self.query_with_size(0, sql, values).await
    }

    /// The same, for values of about `size` bytes.
    pub(super) async fn query_with_size(
        &self,
        size: usize,
        sql: &str,
        values: &[Value<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        let client = self.connect().await?;
        let query = async { client.query(&client.prepare_cached(sql).await?, values).await };
        let result = timeout(self.limit + MARGIN, query).await;
        self.conclude(client, size, result.ok())
    }

    /// One that was built from filters is planned for its very values.
    pub(super) async fn run(&self, statement: Statement) -> Result<Rows, StoreError> {
        let values: Vec<_> = statement.values.into_iter().map(Parameter::escaped).collect();
        if !statement.is_filtered {
            let values: Vec<_> = values.iter().map(|value| value as Value<'_>).collect();
            return read_rows(&self.query(&statement.sql, &values).await?);
        }
        let kind = |value: &Parameter| match value.0 {
            serde_json::Value::Number(_) => Type::INT8,
            serde_json::Value::Array(_) => Type::TEXT_ARRAY,
            _ => Type::TEXT,
        };
        let values: Vec<_> = values.iter().map(|value| (value as Value<'_>, kind(value))).collect();
        let client = self.connect().await?;
        let result = timeout(self.limit + MARGIN, client.query_typed(&statement.sql, &values)).await;
        read_rows(&self.conclude(client, 0, result.ok())?)
    }

    /// It is a conflict if the guard gives no row.
    pub(super) async fn transact(
        &self,
        guard: Option<Statement>,
        rest: Vec<Statement>,
    ) -> Result<(), StoreError> {
        let limit = (self.limit + MARGIN) * (1 + rest.len() as u32 / STATEMENTS_PER_LIMIT);
        let mut client = self.connect().await?;
        let work = async {
            let transaction = client.transaction().await?;
            let run = async |statement: Statement| {
                let prepared = transaction.prepare_cached(&statement.sql).await?;
                transaction.execute_raw(&prepared, statement.values.into_iter().map(Parameter::escaped)).await
            };
            if let Some(guard) = guard
                && run(guard).await? == 0
            {
                return transaction.rollback().await.map(|()| false);
            }
            for statement in rest {
                run(statement).await?;
            }
            transaction.commit().await.map(|()| true)
        };
        let result = timeout(limit, work).await.map_err(|_| self.silence()).and_then(|done| Ok(done?));
        result.inspect_err(|_| drop(Object::take(client)))?.then_some(()).ok_or(StoreError::Conflict)
    }

    /// Does several things on one connection, which is thrown away if they fail.
    pub(super) async fn with(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut client = self.connect().await?;
        let result = timeout(self.limit + MARGIN, work(&mut client)).await;
        result.unwrap_or_else(|_| Err(self.silence())).inspect_err(|_| drop(Object::take(client)))
    }

    pub(super) async fn connect(&self) -> Result<Object, StoreError> {
        let limit = self.limit.min(LONGEST_WAIT);
        match timeout(limit, self.connections.get()).await {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)))) => {
                Err(error.into())
            }
            Ok(Err(PoolError::PostCreateHook(HookError::Message(problem)))) => {
                Err(StoreError::Failed(problem.into()))
            }
            Ok(Err(_)) => Err(StoreError::Failed("it has been closed".into())),
            Err(_) => Err(StoreError::Failed(format!(
                "no connection was to be had within {limit:?}; any pooler must allow each node `node.connections` and 3 more"
            ))),
        }
    }

    pub(super) fn close(&self) {
        self.connections.close();
    }

    fn conclude(
        &self,
        client: Object,
        sent: usize,
        result: Option<Result<Vec<Row>, tokio_postgres::Error>>,
    ) -> Result<Vec<Row>, StoreError> {
        let is_useless = |error: &tokio_postgres::Error| {
            error.code().is_none_or(|code| *code == SqlState::READ_ONLY_SQL_TRANSACTION)
        };
        let received = result.iter().flatten().flatten().map(Row::raw_size_bytes).max();
        if result.as_ref().is_none_or(|result| result.as_ref().is_err_and(is_useless)) {
            // After a failover or a cut, the idle connections lead to the same place.
            drop(Object::take(client));
            self.connections.retain(|_, _| false);
        } else if received.unwrap_or(0).max(sent) > MAX_BUFFERED_BYTES {
            drop(Object::take(client));
        }
        Ok(result.ok_or_else(|| self.silence())??)
    }

    fn silence(&self) -> StoreError {
        StoreError::Failed(format!("it did not answer within {:?}", self.limit))
    }
}

/// Whatever the server's defaults are or become: commits are synced, on any synchronous standby too, statements see
/// each other's commits, and a node that vanishes keeps no lock. Every statement has an index, which a plan made for
/// an empty table would pass over.
fn settings(limit: Duration) -> String {
    let limit = limit.as_millis();
    format!(
        "SET search_path = holdpoint; SET statement_timeout = {limit}; SET idle_in_transaction_session_timeout = {limit};
         SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
         SET default_transaction_isolation = 'read committed'; SET enable_seqscan = off; SET jit = off;
         SELECT set_config('synchronous_commit',
             CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)"
    )
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), error.source()) {
            // The server has rolled these back.
            (Some(error), _)
                if [
                    SqlState::UNIQUE_VIOLATION,
                    SqlState::T_R_DEADLOCK_DETECTED,
                    SqlState::T_R_SERIALIZATION_FAILURE,
                ]
                .contains(error.code()) =>
            {
                Self::Conflict
            }
            // `check_hold_limit` raises it.
            (Some(error), _) if error.code().code() == "HP001" => {
                Self::TooManyHolds(error.message().parse().unwrap_or_default())
            }
            // `change_accounts` and `change_grants` raise these.
            (Some(error), _) if error.code().code() == "HP002" => serde_json::from_str(error.message())
                .map_or_else(|_| Self::Failed(error.message().into()), Self::Overspent),
            (Some(error), _) if error.code().code() == "HP003" => Self::GrantsChanged,
            // Its detail may quote a row.
            (Some(error), _) => Self::Failed(error.message().into()),
            (None, Some(cause)) => Self::Failed(format!("{error}: {cause}")),
            (None, None) => Self::Failed(error.to_string()),
        }
    }
}
