//! What an operator does with a whole store. None of it starts a thread or needs a server.

mod gaps;
mod verify;

use std::fmt;
use std::path::Path;

pub use self::verify::Census;
use crate::config::store_location;
use crate::store::{self, Location};
use crate::{Config, Fault};

/// A store that has not been opened. It displays without its password.
pub struct Upkeep(Location);

impl Upkeep {
    /// The store that a configuration names.
    pub fn of(config: &Config) -> Self {
        Self(config.store.clone())
    }

    /// The store at a path or a `postgres://` URL.
    pub fn at(store: &Path) -> Result<Self, Fault> {
        store_location(store).map(Self).map_err(Fault::Misconfigured)
    }

    /// Replays every log, and compares the index tables with it. Servers may be using the store.
    ///
    /// `progress` is called after every few threads, with the problems found since the last time.
    pub async fn verify(&self, progress: impl FnMut(&Census, Vec<String>)) -> Result<Census, Fault> {
        verify::all(&*self.0.open_to_read().await?, progress).await
    }

    /// Copies a SQLite store to a new file. A server may be using it.
    pub async fn back_up(&self, destination: &Path) -> Result<(), Fault> {
        let fault = |cause: &dyn fmt::Display| Fault::Invalid(format!("cannot back up {self}: {cause}"));
        let source = self.0.file().ok_or_else(|| fault(&"use PostgreSQL's own tools, such as pg_dump"))?;
        if Self::at(destination)?.0.file().is_none() {
            return Err(fault(&"a backup is a file; `holdpoint store copy` moves a store to PostgreSQL"));
        }
        if destination.symlink_metadata().is_ok() {
            return Err(fault(&format_args!("{} exists already", destination.display())));
        }
        let (from, to) = (source.to_owned(), destination.to_owned());
        let written = tokio::task::spawn_blocking(move || store::back_up(&from, &to)).await;
        written.map_err(|_| Fault::Closed)?.map_err(|error| {
            Fault::Invalid(format!("cannot back up {self} to {}: {error}", destination.display()))
        })
    }

    /// Moves a SQLite store that no server is using to an empty PostgreSQL database, and retires the file.
    ///
    /// `progress` is told of a table, how many of its rows have been copied, and how many it has.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables, unused_mut))]
    pub async fn copy_to(
        &self,
        target: &Self,
        mut progress: impl FnMut(&str, u64, u64) + Send,
    ) -> Result<(), Fault> {
        let copied = match (&self.0, &target.0) {
            #[cfg(feature = "postgres")]
            (Location::Sqlite(file), Location::Postgres(address)) => {
                store::copy(file, address, &mut progress).await.map_err(|error| error.to_string())
            }
            _ => Err("a copy goes from a SQLite file to a postgres:// URL".to_owned()),
        };
        copied.map_err(|cause| Fault::Invalid(format!("cannot copy {self} to {target}: {cause}")))
    }
}

impl fmt::Display for Upkeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Upkeep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
