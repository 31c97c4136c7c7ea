//! Where logs are kept. A store knows rows and positions, and nothing of what records mean.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

mod attempts;
mod census;
mod cluster;
mod commit;
mod continuity;
#[cfg(test)]
mod contract;
pub(crate) mod inspect;
mod location;
mod log;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod rows;
mod sqlite;

use async_trait::async_trait;
use holdpoint_core::{Author, Digest, HoldId, Position, RunId, ThreadId, Timestamp};
use serde_json::value::RawValue;

pub(crate) use self::attempts::{LikeAttempts, Precondition};
pub(crate) use self::census::{Census, Due, Footprint};
pub(crate) use self::cluster::{Cluster, Epoch, Head, Hint, HoldChange, Vacancy};
pub(crate) use self::commit::Commit;
pub(crate) use self::continuity::{Change, Continuous};
pub(crate) use self::location::{Location, Sharing};
pub(crate) use self::log::{load, reload, replay};
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::Address;
#[cfg(feature = "postgres")]
pub(crate) use self::postgres::copy;
pub(crate) use self::query::Reach;
pub use self::query::{AuditQuery, HoldOrder, HoldQuery, ThreadQuery};
pub(crate) use self::rows::{AuditRow, Delivery, HoldRow, KeyRow, Notice};
pub(crate) use self::sqlite::back_up;
use crate::base::error::Fault;

/// An append-only log for each thread, with indexes that change in the same transaction.
#[async_trait]
pub(crate) trait Store: Census + Continuous + Keys + Outbox + inspect::Inspect + Send + Sync {
    /// Returns once the commit is synced. After an error it may still have been, so read before going on.
    ///
    /// It gives the epoch of the thread's lease, if this node then has one.
    async fn append(&self, commit: Commit) -> Result<Option<Epoch>, StoreError>;

    /// Removes a thread, all but its audit trail. It is a conflict if there is none, or not as expected.
    ///
    /// Of the threads that have it as their base, the one that shares most takes those records over, and
    /// becomes the base of the others.
    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError>;

    /// The batches that are kept under a thread and begin before `end`.
    async fn batches(&self, thread: ThreadId, end: Position) -> Result<Stretch, StoreError>;

    async fn definition(&self, digest: Digest) -> Result<Option<String>, StoreError>;

    /// The thread that has claimed a name.
    async fn named(&self, tenant: &str, name: Digest) -> Result<Option<ThreadId>, StoreError>;

    /// The run of each of the first `limit` attempts, oldest first.
    async fn attempts(
        &self,
        tenant: &str,
        which: &LikeAttempts,
        limit: u32,
    ) -> Result<Vec<RunId>, StoreError>;

    async fn holds(&self, reach: &Reach, query: HoldQuery) -> Result<Vec<HoldId>, StoreError>;

    async fn threads(&self, reach: &Reach, query: ThreadQuery) -> Result<Vec<ThreadId>, StoreError>;

    /// The tenant's rows and those about the whole store, each with its number.
    async fn audit(&self, tenant: &str, query: AuditQuery) -> Result<Vec<(i64, AuditRow)>, StoreError>;

    /// The threads that have work due.
    async fn running(&self) -> Result<Vec<ThreadId>, StoreError>;

    /// Fails while writes do.
    async fn check(&self) -> Result<(), StoreError>;

    /// Finishes the writes under way, and lets another process have the store.
    async fn close(&self);

    /// `None` if this process has the store to itself, and so needs no leases.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }
}

/// API keys and console sessions. An `entry` joins the tenant's audit trail if, and as, its change is made.
#[async_trait]
pub(crate) trait Keys {
    /// Also drops the sessions that have expired by `now`.
    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError>;

    /// The key or session whose secret has this digest, expired or not.
    async fn key(&self, digest: Digest) -> Result<Option<KeyRow>, StoreError>;

    /// The keys of one tenant or of all, by id, without sessions.
    async fn keys(&self, tenant: Option<&str>, limit: u32) -> Result<Vec<KeyRow>, StoreError>;

    /// Removes a key with its sessions, or a session. It is a conflict if the tenant has none of this id.
    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError>;
}

/// The notices that commits have left for webhooks.
#[async_trait]
pub(crate) trait Outbox {
    /// Takes on a webhook's oldest notices that are due at `now`. Nobody else gets them before `until`.
    async fn claim_notices(
        &self,
        webhook: &str,
        now: Timestamp,
        until: Timestamp,
        limit: u32,
    ) -> Result<Vec<Delivery>, StoreError>;

    /// Makes a notice due again at a later time, or with `None` removes it.
    async fn reschedule_notice(&self, number: i64, due: Option<Timestamp>) -> Result<(), StoreError>;

    /// Makes a notice due again at a later time, and does not count its last claim as an attempt.
    async fn return_notice(&self, number: i64, due: Timestamp) -> Result<(), StoreError>;
}

/// Which thread to erase.
#[derive(Clone, Debug)]
pub(crate) struct Erasure {
    pub(crate) thread: ThreadId,
    /// The length that its log must have, if that matters.
    pub(crate) expected: Option<Position>,
    /// Who asks, and whose threads they may erase. `None` for the store's own tidying.
    pub(crate) by: Option<(Author, Reach)>,
    pub(crate) time: Timestamp,
}

impl Erasure {
    /// Whether it applies to a thread of this tenant, owner and length.
    fn applies_to(&self, tenant: &str, owner: &str, position: Position) -> bool {
        self.expected.is_none_or(|expected| expected == position)
            && self.by.as_ref().is_none_or(|(_, reach)| reach.covers(tenant, owner))
    }

    /// What the audit trail says of it, if a person asked.
    fn audit_row(&self, position: Position) -> Option<AuditRow> {
        Some(AuditRow::new(self.thread, position, self.time, "erase", Some(&self.by.as_ref()?.0)))
    }
}

/// A part of a log, read at one instant.
#[derive(Debug, Default)]
pub(crate) struct Stretch {
    /// The thread whose log has the records before these.
    pub(crate) base: Option<ThreadId>,
    /// Oldest first.
    pub(crate) batches: Vec<StoredBatch>,
}

/// The records of one commit, as they are stored.
#[derive(Debug)]
pub(crate) struct StoredBatch {
    pub(crate) position: Position,
    pub(crate) format: u32,
    pub(crate) body: String,
}

impl StoredBatch {
    /// Its body without the records from `end` on. One that cannot be read stays as it is.
    fn body_before(self, end: Position) -> String {
        let Ok(mut records) = serde_json::from_str::<Vec<&RawValue>>(&self.body) else { return self.body };
        records.truncate(end.saturating_sub(self.position) as usize);
        serde_json::to_string(&records).expect("they are JSON already")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    /// Another writer moved the thread on, took its lease, claimed one of the commit's names, or erased its base.
    /// Or the store's [`Standing`] has changed since the commit was worked out.
    #[error("another writer came first")]
    Conflict,
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Conflict => Self::Contended,
            StoreError::Failed(cause) => Self::Store(cause),
        }
    }
}
