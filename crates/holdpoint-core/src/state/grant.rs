//! An approval that also covers later calls.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Digest, HoldId, Timestamp};
use crate::record::{Audience, Author, Continuity, Coverage, Generation, GrantBounds};

/// A grant. A store keeps a copy of each that is [shared](Self::is_shared).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// The hold on which it was given, which names it.
    pub hold: HoldId,
    /// A digest of the tool and the rule.
    pub scope: Digest,
    pub(crate) generation: Generation,
    /// Who gave it.
    pub by: Vec<Author>,
    /// Those of format 1 have none.
    pub bounds: Option<Arc<GrantBounds>>,
    /// How many calls it has covered. Only the store has the count of one that is shared.
    #[serde(skip)]
    pub used: u32,
}

impl Grant {
    /// Whether it covers calls of other threads than its own.
    pub fn is_shared(&self) -> bool {
        self.bounds.as_ref().is_some_and(|bounds| bounds.audience != Audience::Thread)
    }

    /// Whether it was asked for with `remember`.
    pub fn is_remembered(&self) -> bool {
        self.bounds.as_ref().is_none_or(|bounds| matches!(bounds.coverage, Coverage::All))
    }

    /// When it ends, if it ends before its thread.
    pub fn expires(&self) -> Option<Timestamp> {
        self.bounds.as_ref()?.expires
    }

    /// How many calls it covers in all, if that is limited.
    pub fn uses(&self) -> Option<u32> {
        self.bounds.as_ref()?.uses
    }

    /// Whether it can cover one more call.
    pub fn has_uses_left(&self) -> bool {
        self.uses().is_none_or(|uses| self.used < uses)
    }

    /// Whether neither its time nor a rewind has ended it, whether or not a log says so yet.
    pub fn is_valid(&self, continuity: &Continuity, now: Timestamp) -> bool {
        self.expires().is_none_or(|end| now < end) && continuity.rewind_after(self.generation).is_none()
    }
}
