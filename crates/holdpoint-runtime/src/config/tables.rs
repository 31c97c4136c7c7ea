//! The tables behind the library's builders.
//!
//! A builder only fills in the keys of the configuration file, whose reader then judges them. So
//! Rust and TOML have one set of defaults, checks and messages.

use std::fmt;

use toml::{Table, Value};

/// Keys and values, as a configuration file would have them.
#[derive(Clone, Default)]
pub struct Tables(Table);

impl Tables {
    pub fn of(key: &str, value: impl Into<Value>) -> Self {
        let mut tables = Self::default();
        tables.set(key, value);
        tables
    }

    /// Replaces any value that the key had.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn push(&mut self, key: &str, value: impl Into<Value>) {
        if let Value::Array(values) = self.0.entry(key).or_insert(Value::Array(Vec::new())) {
            values.push(value.into());
        }
    }

    /// Sets the key at the end of `path`, and says whether it is new.
    pub fn nest(&mut self, path: &[&str], value: impl Into<Value>) -> bool {
        let Some((key, tables)) = path.split_last() else { return false };
        let table = tables.iter().try_fold(&mut self.0, |table, name| {
            table.entry(*name).or_insert(Value::Table(Table::new())).as_table_mut()
        });
        table.is_some_and(|table| table.insert((*key).into(), value.into()).is_none())
    }

    /// The other's keys win.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn to_toml(&self) -> String {
        self.0.to_string()
    }
}

impl From<Tables> for Value {
    fn from(tables: Tables) -> Self {
        Self::Table(tables.0)
    }
}

/// Shows keys only, since a URL, a header or an argument may hold a secret.
impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
