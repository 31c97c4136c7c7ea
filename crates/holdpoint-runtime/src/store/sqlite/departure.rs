//! Reads a store out for another that takes its place, and retires it.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::types::Value;
use tokio::sync::mpsc;

use super::file::{Database, OpenError, Successor};
use super::{closed, file};
use crate::store::StoreError;
use crate::store::continuity::Standing;

/// A store that no server can open for as long as this lasts.
pub(in crate::store) struct Departure {
    database: Arc<Mutex<Database>>,
    /// The store that an earlier copy retired it for.
    pub(in crate::store) successor: Option<Successor>,
}

pub(in crate::store) struct Table {
    pub(in crate::store) columns: Vec<String>,
    pub(in crate::store) length: u64,
    pub(in crate::store) rows: mpsc::Receiver<rusqlite::Result<Vec<Value>>>,
}

impl Departure {
    pub(in crate::store) fn begin(path: &Path) -> Result<Self, OpenError> {
        drop(file::open_existing(path)?);
        let database = Database::open_even_if_retired(path)?;
        Ok(Self {
            successor: file::successor(&database.connection)?,
            database: Arc::new(Mutex::new(database)),
        })
    }

    pub(in crate::store) async fn standing(&self) -> Result<Standing, StoreError> {
        self.with(super::continuity::read).await
    }

    pub(in crate::store) async fn read(&self, table: &'static str) -> Result<Table, StoreError> {
        let select = format!("SELECT * FROM {table}");
        let (columns, length) = self
            .with({
                let select = select.clone();
                move |db| {
                    let columns = db.prepare(&select)?.column_names().map(String::from).collect();
                    Ok((
                        columns,
                        db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
                            row.get::<_, i64>(0)
                        })?,
                    ))
                }
            })
            .await?;
        let (database, (sender, rows)) = (self.database.clone(), mpsc::channel(64));
        tokio::task::spawn_blocking(move || {
            let send_all = |db: &Connection| {
                let mut select = db.prepare(&select)?;
                let width = select.column_count();
                let mut rows =
                    select.query_map([], |row| (0..width).map(|index| row.get(index)).collect())?;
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
    pub(in crate::store) async fn retire(&self, successor: Successor) -> Result<(), StoreError> {
        self.with(move |db| {
            db.execute("INSERT OR IGNORE INTO successor VALUES (?, ?)", [successor.id, successor.place])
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
