//! Fills an empty database from a SQLite store, which it replaces.

use std::path::Path;
use std::pin::pin;

use tokio_postgres::Transaction;
use tokio_postgres::binary_copy::BinaryCopyInWriter;

use super::continuity::WRITE;
use super::handle::Postgres;
use super::schema;
use super::sql::{JSON_COLUMN, Parameter};
use crate::config::{ClusterSettings, PostgresAddress};
use crate::store::audit::{KeyFile, Signer};
use crate::store::error::StoreError;
use crate::store::sqlite::export::{Export, Successor, Table};

const TABLES: &[&str] = &[
    "token_usage",
    "threads",
    "thread_texts",
    "snapshots",
    "runs",
    "records",
    "definitions",
    "pins",
    "names",
    "holds",
    "audit",
    "audit_backlog",
    "audit_seals",
    "deleted_threads",
    "keys",
    "outbox",
    "slack_messages",
    "slack_turns",
    "configuration",
    "budgets",
    "charges",
    "grants",
    "mcp_sign_ins",
    "mcp_sign_in_attempts",
];

/// Is told of a table, how many of its rows have been copied, and how many it has.
pub(crate) type Progress<'a> = &'a mut (dyn FnMut(&str, u64, u64) + Send);

/// The file is retired before the database commits, so wherever this stops, no hold is open in both. If it stops
/// between the two, it can be run again, but only to the same database.
pub(crate) async fn copy(
    file: &Path,
    key: KeyFile,
    address: &PostgresAddress,
    progress: Progress<'_>,
) -> Result<(), StoreError> {
    let path = file.to_owned();
    let source = tokio::task::spawn_blocking(move || Export::begin(&path, &key))
        .await
        .map_err(failed)?
        .map_err(failed)?;
    let target = Postgres::connect(address, Signer::unsaved(), ClusterSettings::default()).await?;
    schema::migrate(&target.pool).await?;
    let mut client = target.pool.connect().await?;
    let transaction = client.transaction().await?;
    let lock = format!("LOCK TABLE {} IN EXCLUSIVE MODE", TABLES.join(", "));
    let take_time =
        "SET LOCAL statement_timeout = '12h'; SET LOCAL idle_in_transaction_session_timeout = '10min'";
    transaction.batch_execute(&format!("{lock}; {take_time}")).await?;

    // A node that was started only to try the database out has recorded its configuration, under which nothing ran.
    let sql = "SELECT id, EXISTS (TABLE threads) OR EXISTS (TABLE keys)
                   OR EXISTS (SELECT FROM audit WHERE action != 'load_config') FROM deployment";
    let row = transaction.query_one(sql, &[]).await?;
    let (id, is_used): (String, bool) = (row.try_get(0)?, row.try_get(1)?);
    if let Some(earlier) = source.successor.as_ref().filter(|earlier| is_used || earlier.id != id) {
        return Err(failed(format!(
            "it has been copied to {} already, and its holds live there. If that copy was interrupted and \
             they do not, empty every table there but `deployment`, and run this again",
            earlier.url
        )));
    }
    if is_used {
        return Err(failed(
            "the database has threads, keys or an audit trail of its own; copy to an empty one",
        ));
    }

    transaction
        .batch_execute("DELETE FROM audit; DELETE FROM audit_seals; DELETE FROM configuration")
        .await?;
    for &name in TABLES {
        fill(&transaction, name, source.read(name).await?, progress).await?;
    }
    for (table, column) in [("holds", "seq"), ("audit", "number"), ("outbox", "number")] {
        let sql = format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}"
        );
        transaction.batch_execute(&sql).await?;
    }
    transaction.batch_execute(&format!("ANALYZE {}", TABLES.join(", "))).await?;
    let row = source.continuity_row().await?;
    transaction.execute(WRITE, &[&row.revision, &row.json(), &None::<&str>]).await?;
    source.retire(Successor { id, url: address.to_string() }).await?;
    let unfinished =
        |error| failed(format!("{}; the file is retired, so run this again", StoreError::from(error)));
    transaction.commit().await.map_err(unfinished)
}

async fn fill(
    transaction: &Transaction<'_>,
    name: &str,
    mut table: Table,
    progress: Progress<'_>,
) -> Result<(), StoreError> {
    let columns = table.columns.join(", ");
    let shape = transaction.prepare(&format!("SELECT {columns} FROM {name}")).await?;
    let types: Vec<_> = shape.columns().iter().map(|column| column.type_().clone()).collect();
    let sink = transaction.copy_in(&format!("COPY {name} ({columns}) FROM STDIN BINARY")).await?;
    let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
    let mut done = 0;
    while let Some(row) = table.rows.recv().await {
        progress(name, done, table.length);
        let cells = row?.into_iter().zip(&table.columns);
        let convert = |(value, column)| {
            if column == JSON_COLUMN { Parameter(value) } else { Parameter::escaped(value) }
        };
        let cells: Vec<_> = cells.map(convert).collect();
        writer.as_mut().write_raw(cells).await?;
        done += 1;
    }
    let written = writer.finish().await?;
    if written != table.length {
        return Err(failed(format!("only {written} of the {} rows of {name} could be read", table.length)));
    }
    progress(name, written, table.length);
    Ok(())
}

fn failed(cause: impl ToString) -> StoreError {
    StoreError::Failed(cause.to_string())
}
