//! Makes sure that the schema is ours, and migrates it.

use std::time::Duration;

use tokio_postgres::{GenericClient, Transaction};

use super::pool::Pool;
use crate::store::error::StoreError;

/// `deployment.version` counts those applied. A released one is never edited.
const MIGRATIONS: &[&str] = &[include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];

/// It includes the wait for another node's migration.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Nodes that start together take turns, and all but the first find nothing to do.
pub(super) async fn migrate(pool: &Pool) -> Result<(), StoreError> {
    let mut client = pool.connect().await?;
    let migration = async {
        let transaction = client.transaction().await?;
        transaction
            .batch_execute("SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(1213156420, 0)")
            .await?;
        apply(&transaction).await?;
        Ok(transaction.commit().await?)
    };
    let timed_out = |_| StoreError::Failed(format!("its migration took more than {TIME_LIMIT:?}"));
    tokio::time::timeout(TIME_LIMIT, migration).await.map_err(timed_out)?
}

/// Refuses a database in which [`migrate`] would create a store.
pub(super) async fn require_store(pool: &Pool) -> Result<usize, StoreError> {
    match version(&**pool.connect().await?).await? {
        None | Some(0) => refuse("the database holds no store"),
        Some(version) => Ok(version),
    }
}

/// Refuses a database that is not ready for use as it stands.
pub(super) async fn require_current(pool: &Pool) -> Result<(), StoreError> {
    if require_store(pool).await? < MIGRATIONS.len() {
        return refuse("an older version of Holdpoint wrote it; start a node of this version first");
    }
    Ok(())
}

async fn apply(transaction: &Transaction<'_>) -> Result<(), StoreError> {
    let applied = version(transaction).await?;
    if applied.is_some_and(|applied| (1..MIGRATIONS.len()).contains(&applied)) {
        refuse_older_nodes(transaction).await?;
    }
    // Even `IF NOT EXISTS` needs the right to create one.
    if applied.is_none() {
        transaction.batch_execute("CREATE SCHEMA holdpoint").await?;
    }
    for (version, sql) in (1i32..).zip(MIGRATIONS).skip(applied.unwrap_or(0)) {
        transaction.batch_execute(sql).await?;
        transaction.execute("UPDATE deployment SET version = $1", &[&version]).await?;
    }
    Ok(())
}

/// Each has a connection that does nothing but listen. A role may not be able to see those of another.
pub(super) const COUNT_NODES: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN holdpoint'";

/// They would take over threads that they cannot read.
async fn refuse_older_nodes(transaction: &Transaction<'_>) -> Result<(), StoreError> {
    match transaction.query_one(COUNT_NODES, &[]).await?.try_get::<_, i64>(0)? {
        0 => Ok(()),
        nodes => refuse(format!(
            "nodes of an older version are using it ({nodes}), and could not read what this one writes; stop them all first"
        )),
    }
}

/// `None` if there is no schema.
async fn version(client: &impl GenericClient) -> Result<Option<usize>, StoreError> {
    let sql = "SELECT current_setting('server_encoding'),
                   EXISTS (SELECT FROM pg_namespace WHERE nspname = 'holdpoint'),
                   ARRAY (SELECT tablename::text FROM pg_tables WHERE schemaname = 'holdpoint')";
    let row = client.query_one(sql, &[]).await?;
    let (encoding, tables): (&str, Vec<&str>) = (row.try_get(0)?, row.try_get(2)?);
    if encoding != "UTF8" {
        return refuse(format!("its encoding is {encoding}; create the database with ENCODING 'UTF8'"));
    }
    if tables.is_empty() {
        return Ok(row.try_get::<_, bool>(1)?.then_some(0));
    }
    if !tables.contains(&"deployment") {
        return refuse("its schema `holdpoint` has another program's tables; choose another database");
    }
    let version: i32 = client.query_one("SELECT version FROM holdpoint.deployment", &[]).await?.try_get(0)?;
    let known = MIGRATIONS.len();
    if version as usize > known {
        return refuse(format!(
            "a newer version of Holdpoint wrote it (schema {version}; this version knows up to {known}); upgrade Holdpoint"
        ));
    }
    Ok(Some(version as usize))
}

fn refuse<T>(problem: impl Into<String>) -> Result<T, StoreError> {
    Err(StoreError::Failed(problem.into()))
}
