//! What a store adds when several nodes share it.

use async_trait::async_trait;
use holdpoint_core::{HoldId, Position, ThreadId, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use super::error::StoreError;
use super::rows::StoredBatch;

/// Leases on the threads that have work due, and hints of what other nodes have done.
///
/// A commit that leaves a thread running takes its lease if that is free, and any other commit frees it.
/// A lease that has run out stays its holder's until another node takes it over.
#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    /// Takes a running thread's lease if it is free. Gives its epoch if this node has it.
    async fn claim(&self, thread: ThreadId) -> Result<Option<Epoch>, StoreError>;

    /// Extends one lease, and says whether this node still has it.
    async fn confirm(&self, thread: ThreadId, epoch: Epoch) -> Result<bool, StoreError>;

    /// Extends those of these leases that need it, waiting for none.
    async fn renew(&self, leases: &[(ThreadId, Epoch)]) -> Result<(), StoreError>;

    async fn release(&self, thread: ThreadId, epoch: Epoch) -> Result<(), StoreError>;

    /// Takes some of the leases that are to be had.
    async fn take_over(&self, takeover: Takeover, except: &[ThreadId]) -> Result<Vec<ThreadId>, StoreError>;

    /// The running threads whose lease's holder has no connection to the store. It may only be cut off.
    async fn orphans(&self) -> Result<Vec<ThreadId>, StoreError>;

    /// Where those of these threads stand that exist.
    async fn heads(&self, threads: &[ThreadId]) -> Result<Vec<(ThreadId, Head)>, StoreError>;

    /// A thread's own batches, from the last that begins before `position`.
    async fn tail(&self, thread: ThreadId, position: Position) -> Result<Vec<StoredBatch>, StoreError>;

    /// Tells the other nodes soon, or never.
    fn hint(&self, hint: Hint);

    /// The other nodes' hints from now on.
    fn hints(&self) -> broadcast::Receiver<Hint>;
}

/// Numbers one grant of a lease. No two have the same, and a later one has a higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(pub(super) i64);

/// Which leases are to be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takeover {
    Free,
    FreeOrExpired,
}

/// The end of a log, and its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) position: Position,
    /// Of the last record. It tells a log from another that an import has put in its place.
    pub(crate) time: Timestamp,
    /// Whichever node has it.
    pub(crate) lease: Option<Epoch>,
}

/// A reason to look at the store now rather than at the next poll.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hint {
    /// Its log has grown or gone.
    Thread(ThreadId),
    Hold(HoldChange),
    /// A lease has been given up with work still due.
    LeaseReleased,
    /// Some hints may have been lost.
    Missed,
}

/// A hold has opened, closed, had a vote, or gone with its thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HoldChange {
    pub(crate) hold: HoldId,
    pub(crate) tenant: String,
    pub(crate) owner: String,
}
