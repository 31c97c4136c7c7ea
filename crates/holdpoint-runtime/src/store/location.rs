//! Which store to open.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
#[cfg(feature = "postgres")]
use super::postgres::Address;
#[cfg(feature = "postgres")]
use super::postgres::Postgres;
use super::sqlite::Sqlite;
use crate::base::error::Fault;

/// Where a store is. It displays without its password.
#[derive(Clone)]
pub(crate) enum Location {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<Address>),
}

/// How a node uses a store that it shares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// How long a node may be silent before others take its threads.
    pub(crate) lease: Duration,
    pub(crate) query_timeout: Duration,
    pub(crate) connections: usize,
}

impl Default for Sharing {
    /// A dead node's threads go on within 15 s, and a lease outlasts one query that hangs.
    fn default() -> Self {
        Self { lease: Duration::from_secs(10), query_timeout: Duration::from_secs(5), connections: 10 }
    }
}

impl Location {
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) => Some(path),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }

    /// Creates or migrates the store if need be.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub(crate) async fn open(&self, sharing: Sharing) -> Result<Box<dyn Store>, Fault> {
        Ok(match self {
            Self::Sqlite(path) => {
                let path = path.clone();
                let opened = tokio::task::spawn_blocking(move || Sqlite::open(&path)).await;
                Box::new(opened.map_err(|_| Fault::Closed)?.map_err(|error| self.unopened(error))?)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => {
                Box::new(Postgres::open(address, sharing).await.map_err(|error| self.unopened(error))?)
            }
        })
    }

    /// Does not keep a server from using the store, and joins no cluster. It refuses to create one.
    pub(crate) async fn open_beside_servers(&self) -> Result<Box<dyn Store>, Fault> {
        Ok(match self {
            Self::Sqlite(path) => {
                Box::new(Sqlite::open_beside_server(path).map_err(|error| self.unopened(error))?)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => {
                Box::new(Postgres::open_beside_nodes(address).await.map_err(|error| self.unopened(error))?)
            }
        })
    }

    /// Changes nothing, and does not keep a server from using the store.
    pub(crate) async fn open_to_read(&self) -> Result<Box<dyn Store>, Fault> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(Sqlite::open_to_read(path).map_err(|error| self.unopened(error))?),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => {
                Box::new(Postgres::open_to_read(address).await.map_err(|error| self.unopened(error))?)
            }
        })
    }

    fn unopened(&self, cause: impl fmt::Display) -> Fault {
        Fault::Unopened { store: self.to_string(), cause: cause.to_string() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => address.fmt(f),
        }
    }
}
