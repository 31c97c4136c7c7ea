//! Reads a store out for another that takes its place, and retires it.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use serde_json::Value;
use tokio::sync::mpsc;

pub(crate) use super::database::Successor;
use super::database::{Database, successor};
use super::file::{OpenError, open_existing};
use super::sql::{closed, read_row};
use crate::store::audit::KeyFile;
use crate::store::continuity::ContinuityRow;
use crate::store::error::StoreError;

/// A store that no server can open for as long as this lasts.
pub(crate) struct Export {
    database: Arc<Mutex<Database>>,
    /// The store that an earlier copy retired it for.
    pub(crate) successor: Option<Successor>,
}

pub(crate) struct Table {
    pub(crate) columns: Vec<String>,
    pub(crate) length: u64,
    pub(crate) rows: mpsc::Receiver<rusqlite::Result<Vec<Value>>>,
}

impl Export {
    pub(crate) fn begin(path: &Path, key: &KeyFile) -> Result<Self, OpenError> {
        drop(open_existing(path)?);
        let database = Database::open_even_if_retired(path, key)?;
        Ok(Self { successor: successor(&database.connection)?, database: Arc::new(Mutex::new(database)) })
    }

    pub(crate) async fn continuity_row(&self) -> Result<ContinuityRow, StoreError> {
        self.with(super::continuity::read).await
    }

    pub(crate) async fn read(&self, table: &'static str) -> Result<Table, StoreError> {
        let select = move || format!("SELECT * FROM {table}");
        let columns: Vec<_> = self
            .with(move |db| Ok(db.prepare(&select())?.column_names().map(String::from).collect()))
            .await?;
        let count = format!("SELECT count(*) FROM {table}");
        let length: i64 = self.with(move |db| db.query_row(&count, [], |row| row.get(0))).await?;
        let (database, names, (sender, rows)) = (self.database.clone(), columns.clone(), mpsc::channel(64));
        tokio::task::spawn_blocking(move || {
            let send_all = |db: &Connection| {
                let mut select = db.prepare(&select())?;
                let mut rows = select.query_map([], |row| read_row(row, &names))?;
                rows.all(|row| sender.blocking_send(row).is_ok());
                Ok(())
            };
            if let Err(error) = send_all(&database.lock().connection) {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Ok(Table { columns, length: length as u64, rows })
    }

    /// From here on no server opens it.
    pub(crate) async fn retire(&self, successor: Successor) -> Result<(), StoreError> {
        self.with(move |db| {
            db.execute("INSERT OR IGNORE INTO successor VALUES (?, ?)", [successor.id, successor.url])
                .map(drop)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = self.database.clone();
        Ok(tokio::task::spawn_blocking(move || work(&database.lock().connection))
            .await
            .map_err(|_| closed())??)
    }
}
