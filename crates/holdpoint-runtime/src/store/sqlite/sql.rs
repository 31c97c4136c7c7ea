//! Runs the statements that both stores share, and has SQLite's form of the others.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Row, params, params_from_iter};
use serde_json::Value;

use crate::store::error::StoreError;
use crate::store::rows::AuditRow;
use crate::store::sql::{Rows, SqlDialect, Statement};

pub(super) const DIALECT: SqlDialect = SqlDialect {
    unindexed_tenant: "+tenant = ?",
    principal: "iif(instr(principal, '@'), lower(principal), principal) = ?",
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
    let values = statement.values.iter().map(|value| match value {
        Value::Null => rusqlite::types::Null.into(),
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        _ => value.as_i64().map_or_else(|| value.to_string().into(), ToSqlOutput::from),
    });
    let rows = prepared.query_map(params_from_iter(values), |row| read_row(row, &columns))?;
    Ok(Rows { rows: rows.collect::<Result<_, _>>()?, columns })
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

/// Without a tenant, the row is in every tenant's trail.
pub(super) fn add_to_audit(db: &Connection, tenant: Option<&str>, row: &AuditRow) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            tenant,
            row.thread.map(|thread| thread.to_string()),
            row.position as i64,
            row.time.0,
            row.action,
            row.is_vote,
            row.principal,
            row.via,
            row.hold.map(|hold| hold.to_string()),
            row.topic.kind,
            row.topic.tool,
            row.topic.rule,
            row.key_id,
            row.key_made_by,
            row.detail,
        ])?;
    Ok(())
}

pub(super) fn closed() -> StoreError {
    StoreError::Failed("it has been closed".into())
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
