//! What each kind of store does in its own way.

use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::Timestamp;

use super::audit::Signer;
use super::cluster::{Cluster, Epoch};
use super::commit::{Commit, Erasure};
use super::continuity::{Change, ContinuityRow};
use super::error::StoreError;
use super::rows::{AuditRow, KeyRow};
use super::tables::Tables;
use super::usage::UsageRow;
use crate::config::ClusterSettings;

/// An append-only log for each thread, with indexes that change in the same transaction.
///
/// The `entry` of a change to keys joins the tenant's audit trail if, and as, that change is made.
#[async_trait]
pub(crate) trait Store: Tables {
    /// Returns once the commit is synced. After an error it may still have been, so read before going on.
    ///
    /// It gives the epoch of the thread's lease, if this node then has one.
    async fn append(&self, commit: Commit) -> Result<Option<Epoch>, StoreError>;

    /// Removes a thread, all but its audit trail. It is a conflict if there is none, or not as expected.
    ///
    /// Of the threads that have it as their base, the one that shares most takes those records over, and
    /// becomes the base of the others.
    async fn erase(&self, erasure: Erasure) -> Result<(), StoreError>;

    /// Drops what the store still has of erased rows, as far as it can.
    async fn scrub(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn signer(&self) -> &Signer;

    /// Also drops the sessions that have expired by `now`.
    async fn add_key(&self, key: KeyRow, now: Timestamp, entry: Option<AuditRow>) -> Result<(), StoreError>;

    /// Removes a key with its sessions, or a session. It is a conflict if the tenant has none of this id.
    async fn remove_key(&self, tenant: &str, id: &str, entry: Option<AuditRow>) -> Result<(), StoreError>;

    /// Counts the tokens of replies that no log has.
    async fn add_usage(&self, rows: Vec<UsageRow>) -> Result<(), StoreError>;

    /// Adds an entry that goes with no other change to the store.
    async fn add_to_audit(&self, tenant: &str, entry: AuditRow) -> Result<(), StoreError>;

    /// Whether the store has gone back in time, as of the last reading.
    fn continuity_row(&self) -> Arc<ContinuityRow>;

    /// Reads it again, since another process may have changed it.
    async fn refresh_continuity(&self) -> Result<(), StoreError>;

    /// Commits a change, and reads it again.
    async fn change_continuity(&self, change: Change, now: Timestamp) -> Result<(), StoreError>;

    /// For a process that has opened the store beside its servers: whether there is one.
    async fn is_served(&self) -> Result<bool, StoreError>;

    /// Fails while writes do.
    async fn check(&self) -> Result<(), StoreError>;

    /// Finishes the writes under way, and lets another process have the store.
    async fn close(&self);

    /// `None` if this process has the store to itself, and so needs no leases.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }
}

/// What a process opens a store for.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// It creates or migrates the store if need be.
    Serve(ClusterSettings),
    /// To change the row of `continuity`. It keeps no server out, joins no cluster and creates no store.
    Administer,
    /// It changes nothing, and keeps no server out.
    Read,
}
