//! What a thread keeps of its outside call.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::base::{Digest, Timestamp};
use crate::record::{CallOrigin, Outcome};

/// What a thread knows of its outside call, beyond what any call has.
#[derive(Clone, Debug)]
pub(super) struct OutsideState {
    pub(super) origin: Arc<CallOrigin>,
    /// The caller's requests that are on record.
    pub(super) requests: IndexMap<Digest, Attendance>,
    /// The workers that were given leave, each with the number of its attempt.
    pub(super) claims: Vec<(Digest, u32)>,
    /// The results that came after their attempts had been given up.
    pub(super) late_results: Vec<(u32, Outcome)>,
    /// When the call was last released, dispatched or settled.
    pub(super) since: Timestamp,
}

/// What became of one request of the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attendance {
    Waiting { until: Timestamp },
    Gone { at: Timestamp, has_cancelled: bool },
    Told,
    Collected,
}
