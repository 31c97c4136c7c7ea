//! A client's view of a stretch of the log.

use std::sync::Arc;

use crate::base::{Position, Timestamp};
use crate::record::{RequestAttempt, RunStart};

/// One response, in the Responses API's terms.
///
/// A run does no work. The thread moves on whether or not anyone watches, and a run only fixes
/// which records a client is shown, so that they can be shown again unchanged.
#[derive(Clone, Debug)]
pub struct Run {
    /// What the client asked for.
    pub start: Arc<RunStart>,
    /// When.
    pub started: Timestamp,
    /// The [number](crate::Thread::turn) of the turn that it began, or found.
    pub turn: u32,
    /// Where it ended.
    pub end: Option<Position>,
    /// Whether it ended on something other than an answer or a question for its client.
    pub(crate) stalled: bool,
    pub(crate) deleted: bool,
    /// When it ended.
    pub(super) ended: Option<Timestamp>,
    /// The later attempts of its request that it has answered.
    pub(super) retries: Vec<RequestAttempt>,
    /// When its client was found to have gone, unless that has come back.
    pub(super) reply_lost: Option<Timestamp>,
}

impl Run {
    /// Whether a client may have it shown again, or go on from it.
    pub fn is_kept(&self) -> bool {
        !self.start.unstored && !self.deleted
    }
}
