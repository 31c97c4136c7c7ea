//! Runs the statements that both stores share, and has SQLite's form of the others.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Row, params_from_iter};
use serde_json::Value;

use crate::store::audit::SignedRow;
use crate::store::error::StoreError;
use crate::store::sql::{Rows, SqlDialect, Statement};

pub(super) const DIALECT: SqlDialect = SqlDialect {
    unindexed_tenant: "+tenant = ?",
    may_have_name: "(lower(NAME) = ? OR length(NAME) != octet_length(NAME))",
    may_have_text: "(SELECT text LIKE ? ESCAPE '!' OR length(text) != octet_length(text) FROM (
        SELECT concat(thread, hold, call, principal, key_id, key_made_by, tool, rule, detail, content) AS text
    ))",
    among_calls: "(thread, call) IN (SELECT substr(value, 1, 31), substr(value, 33) FROM json_each(?))",
    among_threads: "call IS NULL AND thread IN (SELECT value FROM json_each(?))",
    among_ids: "id IN (SELECT value FROM json_each(?))",
    has_word: "instr(text, ?)",
    by_activity: [
        ("updated_at", "status IN ('idle', 'failed')"),
        ("updated_at", "status != 'running' AND status != 'failed' AND +status != 'idle'"),
    ],
    add_usage: super::usage::ADD,
    settled_audit_number: "SELECT max(number) FROM audit",
    oldest_open_hold: "SELECT id FROM holds WHERE seq = (
        SELECT min((SELECT min(seq) FROM holds WHERE tenant = counted.tenant AND status = 'open'))
        FROM open_holds counted WHERE count > 0
    )",
    past_deadline: "SELECT id, position FROM threads INDEXED BY threads_by_wake
        WHERE wake_at <= $1 AND id NOT IN (SELECT value FROM json_each($2)) ORDER BY wake_at LIMIT 256",
    unstored: "SELECT id, position FROM threads INDEXED BY threads_unstored
        WHERE unstored AND updated_at < $1 AND status != 'running' AND id NOT IN (SELECT value FROM json_each($2))
        ORDER BY updated_at LIMIT 1000",
    // Few enough that erasing them holds up no commit for long.
    finished: "SELECT id, position FROM threads INDEXED BY threads_finished
        WHERE status IN ('idle', 'failed') AND updated_at < $1 AND id NOT IN (SELECT value FROM json_each($2))
        ORDER BY updated_at LIMIT 128",
    claim_notices: "UPDATE outbox SET due_at = $1, attempts = attempts + 1 WHERE number IN (
        SELECT number FROM outbox WHERE webhook = $2 AND due_at <= $3 ORDER BY due_at, number LIMIT $4
    ) RETURNING *",
};

pub(super) fn run(db: &Connection, statement: &Statement) -> rusqlite::Result<Rows> {
    let mut prepared = db.prepare_cached(&statement.sql)?;
    let columns: Vec<_> = prepared.column_names().map(String::from).collect();
    let values = statement.values.iter().map(parameter);
    let rows = prepared.query_map(params_from_iter(values), |row| read_row(row, &columns))?;
    Ok(Rows { rows: rows.collect::<Result<_, _>>()?, columns })
}

fn parameter(value: &Value) -> ToSqlOutput<'_> {
    match value {
        Value::Null => rusqlite::types::Null.into(),
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        _ => value.as_i64().map_or_else(|| value.to_string().into(), ToSqlOutput::from),
    }
}

/// SQLite has no booleans, so a column's name says that it is one.
pub(super) fn read_row(row: &Row<'_>, columns: &[String]) -> rusqlite::Result<Vec<Value>> {
    let read = |(index, column): (usize, &String)| {
        Ok(match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(flag) if column.starts_with("is_") => (flag != 0).into(),
            ValueRef::Integer(number) => number.into(),
            _ => Value::String(row.get(index)?),
        })
    };
    columns.iter().enumerate().map(read).collect()
}

pub(super) fn add_to_audit(db: &Connection, entry: &SignedRow) -> rusqlite::Result<()> {
    db.prepare_cached(SignedRow::insert_sql())?
        .execute(params_from_iter(entry.0.iter().map(parameter)))
        .map(drop)
}

/// Gives `false`, with nothing changed, if the guard gives no row.
pub(super) fn transact(
    db: &Connection,
    guard: Option<&Statement>,
    rest: &[Statement],
) -> rusqlite::Result<bool> {
    if guard.map(|guard| run(db, guard)).transpose()?.is_some_and(|found| found.rows.is_empty()) {
        return Ok(false);
    }
    rest.iter().try_for_each(|statement| run(db, statement).map(drop)).map(|()| true)
}

pub(super) fn closed() -> StoreError {
    StoreError::Failed("it has been closed".into())
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
