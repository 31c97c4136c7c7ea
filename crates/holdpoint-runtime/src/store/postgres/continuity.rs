//! Finds out whether the database has lost commits, and keeps what is known of that.
//!
//! A node checks on every new connection and once a second. `count_commit` refuses its commits in between.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use holdpoint_core::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_postgres::{Client, GenericClient};

use super::comparison::{DatabaseView, NodeView};
use super::sql::{audit_entries, escape_some};
use crate::base::clock::now;
use crate::store::audit::Signer;
use crate::store::continuity::{CachedContinuity, Change, ContinuityRow};
use crate::store::error::StoreError;

/// How long after a failover a node waits for the others to say what they saw. Each checks once a second.
const OTHER_NODES_TIMEOUT: Duration = Duration::from_secs(3);

const READ: &str = "SELECT revision, state, roll_call,
        place IS NULL AS is_new, xmin = written_by AS is_original,
        NOT EXISTS (SELECT FROM unnest(place, current_place()) AS parts (was, now) WHERE was != now) AS is_in_place,
        ARRAY (SELECT count FROM commit_counts ORDER BY slot) AS counts
    FROM continuity";

/// The one way to write the row, which records that it belongs where it is now.
pub(super) const WRITE: &str = "UPDATE continuity SET revision = $1, state = $2, roll_call = $3,
    place = current_place(), written_by = pg_current_xact_id()::xid";

/// The other nodes, with the number and time of their last hints. None is forgotten while this one is cut off.
#[derive(Clone, Default)]
pub(super) struct Peers(pub(super) Arc<Mutex<HashMap<i64, (u64, Instant)>>>);

impl Peers {
    fn all(&self) -> Vec<i64> {
        self.0.lock().keys().copied().collect()
    }
}

/// What one process has seen of the store.
pub(super) struct LossDetector {
    node: i64,
    pub(super) signer: Arc<Signer>,
    /// It is set once the schema is known to be current.
    peers: OnceLock<Peers>,
    pub(super) row: CachedContinuity,
    /// The highest count that it has seen in each slot, once it has checked. `row` changes under this lock.
    counts: Mutex<Vec<i64>>,
    /// When it stops waiting for the other nodes' checks.
    wait_until: Mutex<Option<Instant>>,
}

impl LossDetector {
    pub(super) fn new(node: i64, signer: Arc<Signer>) -> Self {
        let (peers, row, counts, wait_until) = Default::default();
        Self { node, signer, peers, row, counts, wait_until }
    }

    pub(super) fn start(&self, peers: Peers) {
        let _ = self.peers.set(peers);
    }

    /// Takes what `count_commit` gave.
    pub(super) fn note_commit(&self, counted: &[i64]) {
        if let &[slot, count] = counted
            && let Some(seen) = self.counts.lock().get_mut(slot as usize)
        {
            *seen = count.max(*seen);
        }
    }

    /// Compares the database with what it has seen, and commits what follows, along with any `change`.
    pub(super) async fn check(
        &self,
        client: &mut Client,
        change: Option<(&Change, Timestamp)>,
    ) -> Result<(), StoreError> {
        let Some(peers) = self.peers.get() else { return Ok(()) };
        // Before the database is read, so that it cannot be ahead of that.
        let seen = self.view(peers);
        let mut database = read(client).await?;
        if change.is_some() || database.clone().compare(&seen, now()) {
            let transaction = client.transaction().await?;
            transaction.batch_execute("SELECT FROM continuity FOR UPDATE").await?;
            database = read(&transaction).await?;
            database.compare(&seen, now());
            change.iter().for_each(|(change, time)| database.apply(change, *time));
            write(&transaction, &self.signer, &database).await?;
            transaction.commit().await?;
        }
        let mut wait_until = self.wait_until.lock();
        // Otherwise a failover that lost nothing would suspend the turns under way.
        if database.awaits_others(&seen)
            && Instant::now() < *wait_until.get_or_insert(Instant::now() + OTHER_NODES_TIMEOUT)
        {
            return Err(StoreError::Failed("it has moved, and other nodes have yet to check it".into()));
        }
        *wait_until = None;
        self.adopt(database);
        Ok(())
    }

    fn view(&self, peers: &Peers) -> NodeView {
        let counts = self.counts.lock();
        let generation = self.row.get().continuity.generation;
        NodeView { node: self.node, peers: peers.all(), generation, counts: counts.clone() }
    }

    fn adopt(&self, found: DatabaseView) {
        let mut counts = self.counts.lock();
        let known = self.row.get();
        // A later check has come back first.
        if found.row.revision < known.revision {
            return;
        }
        if found.row.continuity.generation == known.continuity.generation && !counts.is_empty() {
            counts.iter_mut().zip(found.counts).for_each(|(seen, count)| *seen = count.max(*seen));
        } else {
            self.signer.forget_seals();
            *counts = found.counts;
        }
        self.row.set(found.row);
    }
}

async fn read(client: &impl GenericClient) -> Result<DatabaseView, StoreError> {
    let rows = client.query_typed(READ, &[]).await?;
    let found = rows.first().ok_or_else(|| StoreError::Failed("its table `continuity` is empty".into()))?;
    let damaged = |error| StoreError::Failed(format!("its table `continuity` is damaged: {error}"));
    let node_checks: Option<&str> = found.try_get("roll_call")?;
    Ok(DatabaseView {
        row: ContinuityRow::read(found.try_get("revision")?, found.try_get("state")?).map_err(damaged)?,
        node_checks: node_checks.map(serde_json::from_str).transpose().map_err(damaged)?,
        is_new: found.try_get("is_new")?,
        is_in_place: found.try_get("is_in_place")?,
        is_original: found.try_get::<_, Option<bool>>("is_original")?.unwrap_or(true),
        counts: found.try_get("counts")?,
        entries: Vec::new(),
    })
}

async fn write(
    client: &impl GenericClient,
    signer: &Signer,
    database: &DatabaseView,
) -> Result<(), StoreError> {
    let DatabaseView { row, node_checks, entries, .. } = database;
    let node_checks = node_checks.as_ref().map(|checks| serde_json::json!(checks).to_string());
    client.execute(WRITE, &[&row.revision, &row.json(), &node_checks]).await?;
    if entries.iter().any(|(tenant, _)| tenant.is_none()) {
        signer.forget_seals();
    }
    for (tenant, entry) in entries {
        let sql = "SELECT add_to_audit($1, $2::text::jsonb)";
        client
            .execute(
                sql,
                &[&escape_some(tenant), &audit_entries([signer.sign(tenant.as_deref(), entry.clone())])],
            )
            .await?;
    }
    Ok(client.execute("SELECT count_commit($1)", &[&row.revision]).await.map(drop)?)
}
