//! One process's connections to the database.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::continuity::LossDetector;
use super::hints::Hints;
use super::pool::Pool;
use super::{pooler, tls};
use crate::config::{ClusterSettings, PostgresAddress};
use crate::store::audit::Signer;
use crate::store::error::StoreError;

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub(crate) struct Postgres {
    pub(super) pool: Pool,
    /// For leases and hints, which must not queue behind requests.
    pub(super) priority_pool: Pool,
    pub(super) hints: Hints,
    pub(super) detector: Arc<LossDetector>,
    /// Names this process as the holder of a lease.
    pub(super) node: i64,
    pub(super) lease_seconds: f64,
    /// Erasures take turns in the database, and should not fill the pool while they wait.
    pub(super) erasing: Mutex<()>,
}

impl Postgres {
    pub(super) async fn connect(
        address: &PostgresAddress,
        signer: Arc<Signer>,
        settings: ClusterSettings,
    ) -> Result<Self, StoreError> {
        let (tls, node) = (tls::connector(&address.tls).map_err(StoreError::Failed)?, rand::random());
        let mut config = address.config.clone();
        if config.get_connect_timeout().is_none() {
            // A host that is silent must leave time to try the next.
            config.connect_timeout(
                settings.query_timeout.min(LONGEST_CONNECT) / config.get_hosts().len() as u32,
            );
        }
        let limit = settings.query_timeout.min(LONGEST_CONNECT);
        let silent = |_| StoreError::Failed(format!("no connection was to be had within {limit:?}"));
        tokio::time::timeout(limit, pooler::refuse_shared_sessions(&config, &tls))
            .await
            .map_err(silent)??;
        let detector = Arc::new(LossDetector::new(node, signer));
        let pool = |size| Pool::new(&config, &tls, size, settings.query_timeout, detector.clone());
        let (pool, priority_pool) = (pool(settings.connections), pool(2));
        let hints = Hints::new(node, config, tls, priority_pool.clone(), settings.query_timeout);
        let lease_seconds = settings.lease.as_secs_f64();
        Ok(Self { pool, priority_pool, hints, detector, node, lease_seconds, erasing: Mutex::new(()) })
    }

    /// Checks whether the database has lost commits.
    pub(super) async fn check_continuity(&self) -> Result<(), StoreError> {
        self.priority_pool.with(async |client| self.detector.check(client, None).await).await
    }
}
