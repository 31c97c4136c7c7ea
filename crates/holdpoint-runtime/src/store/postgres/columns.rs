//! Values on their way into columns and out of them.

use std::error::Error;
use std::str::FromStr;

use holdpoint_core::MalformedId;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use crate::store::StoreError;

/// Spells any text without NUL, which PostgreSQL refuses.
pub(super) fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\0', r"\0")
}

pub(super) fn escape_some(text: &Option<String>) -> Option<String> {
    text.as_deref().map(escape)
}

/// A column that [`escape`] wrote.
pub(super) struct Escaped(pub(super) String);

impl<'a> FromSql<'a> for Escaped {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        let pieces = <&str>::from_sql(kind, raw)?.split(r"\\").map(|piece| piece.replace(r"\0", "\0"));
        Ok(Self(pieces.collect::<Vec<_>>().join("\\")))
    }

    fn accepts(kind: &Type) -> bool {
        <&str>::accepts(kind)
    }
}

pub(super) fn text(row: &Row, column: &str) -> Result<String, StoreError> {
    Ok(row.try_get::<_, Escaped>(column)?.0)
}

pub(super) fn optional_text(row: &Row, column: &str) -> Result<Option<String>, StoreError> {
    Ok(row.try_get::<_, Option<Escaped>>(column)?.map(|text| text.0))
}

pub(super) fn number(row: &Row, column: &str) -> Result<u64, StoreError> {
    Ok(row.try_get::<_, i64>(column)? as u64)
}

pub(super) fn id<T: FromStr<Err = MalformedId>>(row: &Row, column: &str) -> Result<T, StoreError> {
    parse(row.try_get(column)?)
}

pub(super) fn optional_id<T: FromStr<Err = MalformedId>>(
    row: &Row,
    column: &str,
) -> Result<Option<T>, StoreError> {
    row.try_get::<_, Option<&str>>(column)?.map(parse).transpose()
}

/// The column `id` of each row.
pub(super) fn ids<T: FromStr<Err = MalformedId>>(rows: Vec<Row>) -> Result<Vec<T>, StoreError> {
    rows.iter().map(|row| id(row, "id")).collect()
}

fn parse<T: FromStr<Err = MalformedId>>(text: &str) -> Result<T, StoreError> {
    text.parse().map_err(|error| StoreError::Failed(format!("a row holds what is {error}")))
}
