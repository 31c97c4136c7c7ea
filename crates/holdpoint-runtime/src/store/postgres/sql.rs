//! Values on their way into columns and out of them, and PostgreSQL's form of the statements that differ.

use std::error::Error;

use bytes::BytesMut;
use serde_json::Value;
use tokio_postgres::Row;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use crate::store::audit::{COLUMNS, SignedRow};
use crate::store::error::StoreError;
use crate::store::rows::Topic;
use crate::store::sql::{Rows, SqlDialect};

pub(super) const DIALECT: SqlDialect = SqlDialect {
    unindexed_tenant: "tenant = ?",
    may_have_name: r#"(lower(NAME COLLATE "C") = ? OR length(NAME) != octet_length(NAME))"#,
    may_have_text: r#"(SELECT lower(text) LIKE ? ESCAPE '!' OR length(text) != octet_length(text) FROM (
        SELECT concat(thread, hold, call, principal, key_id, key_made_by, tool, rule, detail, content) COLLATE "C" AS text
        OFFSET 0
    ) AS searched)"#,
    among_calls: "(thread, call) IN (SELECT split_part(ids, ' ', 1), split_part(ids, ' ', 2) FROM unnest(?) ids)",
    among_threads: "call IS NULL AND thread = ANY (?)",
    among_ids: "id = ANY (?)",
    has_word: "strpos(text, ?) > 0",
    by_activity: [("finished_at", "finished_at IS NOT NULL"), ("paused_at", "paused_at IS NOT NULL")],
    add_usage: "INSERT INTO token_usage AS kept VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, $9, $10, $11)
        ON CONFLICT ON CONSTRAINT token_usage_pkey DO UPDATE SET
            replies = kept.replies + $7, input_tokens = kept.input_tokens + $8, cached_tokens = kept.cached_tokens + $9,
            output_tokens = kept.output_tokens + $10, reasoning_tokens = kept.reasoning_tokens + $11",
    settled_audit_number: "SELECT settled_audit_number()",
    // The range on `status` keeps the planner to `holds_by_status`. With `=` it may walk every closed hold by `seq`.
    oldest_open_hold: "SELECT first.id
        FROM (SELECT tenant FROM open_holds GROUP BY tenant HAVING sum(count) > 0) counted, LATERAL (
            SELECT id, seq FROM holds WHERE tenant = counted.tenant AND status BETWEEN 'open' AND 'open'
            ORDER BY status, seq LIMIT 1
        ) first ORDER BY first.seq LIMIT 1",
    past_deadline: "SELECT id, position FROM threads WHERE wake_at <= $1 AND id != ALL ($2)
        ORDER BY wake_at LIMIT 64",
    unstored: "SELECT id, position FROM threads WHERE unwanted_since < $1 AND id != ALL ($2)
        ORDER BY unwanted_since LIMIT 64",
    finished: "SELECT id, position FROM threads WHERE finished_at < $1 AND id != ALL ($2)
        ORDER BY finished_at LIMIT 64",
    claim_notices: "UPDATE outbox SET due_at = $1, attempts = attempts + 1 WHERE number = ANY (ARRAY (
        SELECT number FROM outbox WHERE webhook = $2 AND due_at <= $3
        ORDER BY due_at, number LIMIT $4 FOR UPDATE SKIP LOCKED
    )) RETURNING *",
};

/// The columns of this name hold JSON, which has no NUL and so is not escaped.
pub(super) const JSON_COLUMN: &str = "body";

/// Spells any text without NUL, which PostgreSQL refuses.
pub(super) fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\0', r"\0")
}

pub(super) fn escape_some(text: &Option<String>) -> Option<String> {
    text.as_deref().map(escape)
}

fn unescape(text: &str) -> String {
    text.split(r"\\").map(|piece| piece.replace(r"\0", "\0")).collect::<Vec<_>>().join("\\")
}

/// A value that takes the type of its place in a statement.
#[derive(Debug)]
pub(super) struct Parameter(pub(super) Value);

impl Parameter {
    pub(super) fn escaped(value: Value) -> Self {
        Self(
            value
                .as_str()
                .filter(|text| text.contains(['\\', '\0']))
                .map(escape)
                .map_or(value, Value::String),
        )
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match &self.0 {
            Value::Null => Ok(IsNull::Yes),
            // SQLite has numbers for booleans.
            flag if *kind == Type::BOOL => (*flag != false && *flag != 0).to_sql(kind, out),
            Value::Number(number) if *kind == Type::FLOAT8 => number.as_f64().to_sql(kind, out),
            Value::Number(number) => number.as_i64().to_sql_checked(kind, out),
            Value::Array(ids) => Vec::from_iter(ids.iter().map(Value::as_str)).to_sql_checked(kind, out),
            text => text.as_str().to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub(super) fn read_rows(rows: &[Row]) -> Result<Rows, StoreError> {
    let columns = rows.first().map_or(&[][..], Row::columns);
    let read = |row: &Row, index: usize| {
        Ok::<Value, StoreError>(match *columns[index].type_() {
            Type::BOOL => row.try_get::<_, Option<bool>>(index)?.into(),
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
            _ if columns[index].name() == JSON_COLUMN => row.try_get::<_, Option<&str>>(index)?.into(),
            _ => row.try_get::<_, Option<&str>>(index)?.map(unescape).into(),
        })
    };
    let rows = rows.iter().map(|row| (0..columns.len()).map(|index| read(row, index)).collect());
    let names = columns.iter().map(|column| column.name().into());
    Ok(Rows { columns: names.collect(), rows: rows.collect::<Result<_, _>>()? })
}

/// An element of the list that the function `add_to_audit` takes.
pub(super) fn audit_entry(entry: SignedRow) -> Value {
    let fields = COLUMNS.into_iter().zip(entry.0).filter(|(_, value)| !value.is_null());
    fields.map(|(column, value)| (column, Parameter::escaped(value).0)).collect()
}

pub(super) fn about(topic: &Topic, mut row: Value) -> Value {
    for (column, text) in [("kind", &topic.kind), ("tool", &topic.tool), ("rule", &topic.rule)] {
        row[column] = escape_some(text).into();
    }
    row
}

/// The list that the function `add_to_audit` takes.
pub(super) fn audit_entries(rows: impl IntoIterator<Item = SignedRow>) -> String {
    rows.into_iter().map(audit_entry).collect::<Value>().to_string()
}
