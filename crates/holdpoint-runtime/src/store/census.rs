//! What operations ask of a store as a whole. No answer costs more as paused threads pile up.

use async_trait::async_trait;
use holdpoint_core::{HoldId, Position, ThreadId, Timestamp};

use super::StoreError;

#[async_trait]
pub(crate) trait Census {
    async fn open_holds(&self) -> Result<OpenHolds, StoreError>;

    /// Some of the threads that are due by `time`, earliest first, each with the length of its log.
    async fn due(
        &self,
        due: Due,
        time: Timestamp,
        except: &[ThreadId],
    ) -> Result<Vec<(ThreadId, Position)>, StoreError>;

    async fn footprint(&self, thread: ThreadId) -> Result<Option<Footprint>, StoreError>;
}

/// What a periodic task looks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    /// Threads with a deadline at or before the time.
    Deadline,
    /// Unstored threads that have been at rest since before it.
    Unstored,
    /// Threads that have been idle or failed since before it. None has an open hold or work due.
    Finished,
}

/// What the indexes say of a thread at one instant, whether or not its log can be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub(crate) tenant: String,
    pub(crate) owner: String,
    pub(crate) length: Position,
    /// The newest that any of its records has.
    pub(crate) format: u32,
    pub(crate) open_holds: Vec<HoldId>,
}

/// The open holds of all tenants.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct OpenHolds {
    /// How many there are of each kind that has any.
    pub(crate) by_kind: Vec<(String, i64)>,
    /// The one that the store has had for longest.
    pub(crate) oldest: Option<HoldId>,
}
