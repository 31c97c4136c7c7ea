//! The settings that cannot change while a process runs.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::limits::LimitSettings;

/// The tables `[server]`, `[node]` and `[limits]`, which are read once, at the start.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "the store's address may hold a password")]
pub struct BootSettings {
    pub listen: SocketAddr,
    /// The size of the largest request body to accept.
    pub max_body_bytes: usize,
    /// The origins of the pages that may use AG-UI, as browsers spell them.
    pub cors_origins: Vec<String>,
    pub limits: LimitSettings,
    /// How it shares its store, and how it stops.
    pub node: NodeSettings,
    pub(crate) store: StoreLocation,
    /// The key that signs the audit trail, if it is not in the usual place.
    pub(crate) audit_key_file: Option<PathBuf>,
    /// How long a finished thread is kept, if not for good.
    pub(crate) retention: Option<Duration>,
    /// How long an idle `store: false` thread is kept.
    pub(crate) unstored_retention: Duration,
}

/// The `[node]` table.
#[derive(Clone, Copy, Debug)]
pub struct NodeSettings {
    pub(crate) cluster: ClusterSettings,
    /// How long a server that is told to stop serves on, while it tells a load balancer that it is not ready.
    pub notice_period: Duration,
    /// The limit on a whole stop, after the notice.
    pub grace_period: Duration,
    /// How long open requests get once no call is in flight.
    pub request_period: Duration,
}

/// How a node uses a store that it shares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterSettings {
    /// How long a node may be silent before others take its threads.
    pub(crate) lease: Duration,
    pub(crate) query_timeout: Duration,
    pub(crate) connections: usize,
}

impl Default for ClusterSettings {
    /// A dead node's threads go on within 15 s, and a lease outlasts one query that hangs.
    fn default() -> Self {
        Self { lease: Duration::from_secs(10), query_timeout: Duration::from_secs(5), connections: 10 }
    }
}

/// Where a store is. It displays without its password.
#[derive(Clone)]
pub(crate) enum StoreLocation {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<super::postgres::PostgresAddress>),
}

impl StoreLocation {
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) => Some(path),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(address) => address.fmt(f),
        }
    }
}
