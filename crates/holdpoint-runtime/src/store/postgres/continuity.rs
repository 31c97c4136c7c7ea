//! Finds out whether the database has lost commits, and keeps what is known of that.
//!
//! A node looks on every new connection and once a second. `count_commit` refuses its commits in between.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use holdpoint_core::{Status, ThreadId, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_postgres::{Client, GenericClient};

use super::Postgres;
use super::columns::ids;
use super::evidence::{Findings, Testimony};
use super::hints::Peers;
use super::schema::COUNT_NODES;
use super::writes::audit_entry;
use crate::base::clock::now;
use crate::store::StoreError;
use crate::store::continuity::{Change, Continuous, KnownStanding, RESTING, Standing};

/// How long after a failover a node waits for the others to say what they saw. Each looks once a second.
const ROLL_CALL_PATIENCE: Duration = Duration::from_secs(3);

const READ: &str = "SELECT revision, state, roll_call,
        place IS NULL AS is_new, xmin = written_by AS is_original,
        NOT EXISTS (SELECT FROM unnest(place, current_place()) AS parts (was, now) WHERE was != now) AS is_in_place,
        ARRAY (SELECT count FROM commit_counts ORDER BY slot) AS counts
    FROM continuity";

/// The one way to write the row, which records that it belongs where it is now.
pub(super) const WRITE: &str = "UPDATE continuity SET revision = $1, state = $2, roll_call = $3,
    place = current_place(), written_by = pg_current_xact_id()::xid";

/// What one process has seen of the store.
pub(super) struct Witness {
    node: i64,
    /// It is set once the schema is known to be current.
    peers: OnceLock<Peers>,
    standing: KnownStanding,
    /// The highest count that it has seen in each slot, once it has looked. `standing` changes under this lock.
    counts: Mutex<Vec<i64>>,
    /// When it stops waiting for a roll call.
    patience: Mutex<Option<Instant>>,
}

impl Witness {
    pub(super) fn new(node: i64) -> Self {
        let (peers, standing, counts, patience) = Default::default();
        Self { node, peers, standing, counts, patience }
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
    pub(super) async fn look(
        &self,
        client: &mut Client,
        change: Option<(&Change, Timestamp)>,
    ) -> Result<(), StoreError> {
        let Some(peers) = self.peers.get() else { return Ok(()) };
        // Before the database is read, so that it cannot be ahead of that.
        let testimony = self.testify(peers);
        let mut findings = read(client).await?;
        if change.is_some() || findings.clone().weigh(&testimony, now()) {
            let transaction = client.transaction().await?;
            transaction.batch_execute("SELECT FROM continuity FOR UPDATE").await?;
            findings = read(&transaction).await?;
            findings.weigh(&testimony, now());
            change.iter().for_each(|(change, time)| findings.apply(change, *time));
            write(&transaction, &findings).await?;
            transaction.commit().await?;
        }
        let mut patience = self.patience.lock();
        // Otherwise a failover that lost nothing would suspend the turns under way.
        if findings.awaits_others(&testimony)
            && Instant::now() < *patience.get_or_insert(Instant::now() + ROLL_CALL_PATIENCE)
        {
            return Err(StoreError::Failed("it has moved, and other nodes have yet to check it".into()));
        }
        *patience = None;
        self.adopt(findings);
        Ok(())
    }

    fn testify(&self, peers: &Peers) -> Testimony {
        let counts = self.counts.lock();
        let generation = self.standing.get().continuity.generation;
        Testimony { node: self.node, peers: peers.all(), generation, counts: counts.clone() }
    }

    fn adopt(&self, found: Findings) {
        let mut counts = self.counts.lock();
        let known = self.standing.get();
        // A later look has come back first.
        if found.standing.revision < known.revision {
            return;
        }
        if found.standing.continuity.generation == known.continuity.generation && !counts.is_empty() {
            counts.iter_mut().zip(found.counts).for_each(|(seen, count)| *seen = count.max(*seen));
        } else {
            *counts = found.counts;
        }
        self.standing.set(found.standing);
    }
}

async fn read(client: &impl GenericClient) -> Result<Findings, StoreError> {
    let rows = client.query_typed(READ, &[]).await?;
    let row = rows.first().ok_or_else(|| StoreError::Failed("its table `continuity` is empty".into()))?;
    let damaged = |error| StoreError::Failed(format!("its table `continuity` is damaged: {error}"));
    let roll_call: Option<&str> = row.try_get("roll_call")?;
    Ok(Findings {
        standing: Standing::read(row.try_get("revision")?, row.try_get("state")?).map_err(damaged)?,
        roll_call: roll_call.map(serde_json::from_str).transpose().map_err(damaged)?,
        is_new: row.try_get("is_new")?,
        is_in_place: row.try_get("is_in_place")?,
        is_original: row.try_get::<_, Option<bool>>("is_original")?.unwrap_or(true),
        counts: row.try_get("counts")?,
        entries: Vec::new(),
    })
}

async fn write(client: &impl GenericClient, findings: &Findings) -> Result<(), StoreError> {
    let Findings { standing, roll_call, entries, .. } = findings;
    let roll_call = roll_call.as_ref().map(|call| serde_json::json!(call).to_string());
    client.execute(WRITE, &[&standing.revision, &standing.json(), &roll_call]).await?;
    let entries = entries.iter().map(audit_entry).collect::<serde_json::Value>().to_string();
    let sql = "SELECT add_to_audit(NULL, $1::text::jsonb), count_commit($2)";
    Ok(client.execute(sql, &[&entries, &standing.revision]).await.map(drop)?)
}

#[async_trait]
impl Continuous for Postgres {
    fn standing(&self) -> Arc<Standing> {
        self.witness.standing.get()
    }

    async fn refresh_standing(&self) -> Result<(), StoreError> {
        self.reserve.with(async |client| self.witness.look(client, None).await).await
    }

    async fn change_standing(&self, change: Change, now: Timestamp) -> Result<(), StoreError> {
        self.pool.with(async |client| self.witness.look(client, Some((&change, now))).await).await
    }

    async fn is_served(&self) -> Result<bool, StoreError> {
        Ok(self.pool.query(COUNT_NODES, &[]).await?[0].try_get::<_, i64>(0)? > 0)
    }

    async fn resting(&self, status: Status, after: Option<ThreadId>) -> Result<Vec<ThreadId>, StoreError> {
        let after = after.map(|thread| thread.to_string()).unwrap_or_default();
        ids(self.pool.query(RESTING, &[&status.name(), &after]).await?)
    }
}
