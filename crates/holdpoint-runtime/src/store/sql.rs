//! Statements and their results, in a form that both databases take. A value is a JSON scalar, or a list of ids.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::{Value, json};

use super::error::StoreError;

/// The SQL that each database needs in its own form.
pub(crate) struct SqlDialect {
    /// `tenant = ?`, where the planner should not use an index on it.
    pub(super) unindexed_tenant: &'static str,
    /// Whether the column `NAME` is `?` in lower case, or has text whose case only Unicode's tables can tell.
    pub(super) may_have_name: &'static str,
    /// Whether an audit entry is `LIKE ?` in lower case, or has text whose case only Unicode's tables can tell.
    pub(super) may_have_text: &'static str,
    /// Whether an audit entry's thread and call, with a space between them, are in the list `?`.
    pub(super) among_calls: &'static str,
    /// Whether an audit entry is about no call, and its thread is in the list `?`.
    pub(super) among_threads: &'static str,
    /// Whether a thread is in the list `?`.
    pub(super) among_ids: &'static str,
    /// Whether a row of `thread_texts` has `?` in it.
    pub(super) has_word: &'static str,
    /// For finished threads and for paused ones: the indexed column that has their last change, and their condition.
    pub(super) by_activity: [(&'static str, &'static str); 2],
    /// Takes the columns of `token_usage`, and adds to any row that has its key.
    pub(super) add_usage: &'static str,
    pub(super) settled_audit_number: &'static str,
    pub(super) oldest_open_hold: &'static str,
    /// These three give the id and length of threads that are due by `$1`, and not in the list `$2`.
    pub(super) past_deadline: &'static str,
    pub(super) unstored: &'static str,
    pub(super) finished: &'static str,
    /// Takes up to `$4` notices of the webhook `$2` that are due by `$3`, and keeps them until `$1`.
    pub(super) claim_notices: &'static str,
}

/// Its parameters are `$1`, `$2` and so on. SQLite needs them to first appear in that order.
#[derive(Clone)]
pub(crate) struct Statement {
    pub(super) sql: Cow<'static, str>,
    pub(super) values: Vec<Value>,
    /// Whether it was built from filters, so that the best plan depends on its values.
    pub(super) is_filtered: bool,
}

impl Statement {
    pub(super) fn new(sql: &'static str) -> Self {
        Self { sql: sql.into(), values: Vec::new(), is_filtered: false }
    }

    pub(super) fn bind(mut self, value: impl Serialize) -> Self {
        self.values.push(json!(value));
        self
    }

    /// Adds a condition, in which each `?` stands for one of the values.
    pub(super) fn and<T: Serialize>(mut self, condition: &str, values: impl IntoIterator<Item = T>) -> Self {
        let mut sql = format!("{} {} {condition}", self.sql, if self.is_filtered { "AND" } else { "WHERE" });
        for value in values {
            self = self.bind(value);
            sql = sql.replacen('?', &format!("${}", self.values.len()), 1);
        }
        Self { sql: sql.into(), is_filtered: true, ..self }
    }

    /// Adds a condition if it has a value.
    pub(super) fn filter(self, condition: &str, value: Option<impl Serialize>) -> Self {
        if value.is_some() { self.and(condition, value) } else { self }
    }

    /// Counts its rows, up to a limit.
    pub(super) fn count(self, limit: u32) -> Self {
        Self { sql: format!("SELECT count(*) FROM ({} LIMIT {limit}) AS counted", self.sql).into(), ..self }
    }

    pub(super) fn page(self, order: &str, limit: u32) -> Self {
        Self { sql: format!("{} ORDER BY {order} LIMIT {limit}", self.sql).into(), ..self }
    }
}

/// What a statement gave.
pub(crate) struct Rows {
    pub(super) columns: Vec<String>,
    pub(super) rows: Vec<Vec<Value>>,
}

impl Rows {
    /// Each row as a struct whose fields are named after columns.
    pub(super) fn structs<T: DeserializeOwned>(self) -> Result<Vec<T>, StoreError> {
        let columns = || self.columns.iter().map(String::as_str);
        collect(self.rows.into_iter().map(|row| T::deserialize(MapDeserializer::new(columns().zip(row)))))
    }

    /// The same, less the rows that do not fit.
    pub(super) fn readable_structs<T: DeserializeOwned>(self) -> Vec<T> {
        let columns = || self.columns.iter().map(String::as_str);
        self.rows
            .into_iter()
            .filter_map(|row| T::deserialize(MapDeserializer::new(columns().zip(row))).ok())
            .collect()
    }

    pub(super) fn tuples<T: DeserializeOwned>(self) -> Result<Vec<T>, StoreError> {
        collect(self.rows.into_iter().map(|row| T::deserialize(Value::Array(row))))
    }

    /// The values of the only column.
    pub(super) fn column<T: DeserializeOwned>(self) -> Result<Vec<T>, StoreError> {
        collect(self.rows.into_iter().flatten().map(T::deserialize))
    }
}

fn collect<T>(rows: impl Iterator<Item = serde_json::Result<T>>) -> Result<Vec<T>, StoreError> {
    rows.map(|row| row.map_err(|error| StoreError::Failed(format!("a row is damaged: {error}")))).collect()
}
