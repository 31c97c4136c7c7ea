//! What a store knows about having gone back in time, as it does when a backup is restored.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::Timestamp;

/// A stretch of a store's life. A new one begins wherever the store may have lost commits.
///
/// Each turn records the generation that it began in, so no clock decides what is from before a restore.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(i64);

impl Generation {
    /// When it began.
    pub fn began(self) -> Timestamp {
        Timestamp(self.0)
    }

    /// Whether nothing has ever happened to the store.
    pub fn is_first(&self) -> bool {
        *self == Self::default()
    }
}

/// A point at which commits were lost, or may have been.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreRewind {
    /// The generation that began there. Whatever was open in an earlier one may have run in the lost commits.
    pub generation: Generation,
    /// The evidence, as a clause.
    pub cause: String,
}

/// Which of a store's work can be trusted to be as its logs say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Continuity {
    /// The generation of the turns that begin now.
    pub generation: Generation,
    /// The last rewind that is certain.
    pub rewind: Option<StoreRewind>,
    /// A later rewind that nobody has confirmed or ruled out.
    pub doubt: Option<StoreRewind>,
}

impl Continuity {
    /// Starts a generation. It is numbered by the time, so that a restore does not bring an old number back.
    pub fn next_generation(&mut self, now: Timestamp) -> Generation {
        self.generation = Generation(now.0.max(self.generation.0.saturating_add(1)));
        self.generation
    }

    /// Why a budget with this window counts as spent, if it does: the store may have lost what was taken from it.
    pub fn why_budgets_wait(&self, window: Duration, now: Timestamp) -> Option<&'static str> {
        let is_recent = |rewind: &StoreRewind| now < rewind.generation.began().after(window);
        let rewound = self
            .rewind
            .as_ref()
            .is_some_and(is_recent)
            .then_some("the store went back in time during its window");
        rewound.or(self.doubt.as_ref().map(|_| "the store is in doubt"))
    }

    /// The certain rewind that work of this generation lies before, if any.
    pub(crate) fn rewind_after(&self, generation: Generation) -> Option<&StoreRewind> {
        self.rewind.as_ref().filter(|rewind| generation < rewind.generation)
    }

    /// The suspected rewind that work of this generation lies before, if any.
    pub(crate) fn doubt_after(&self, generation: Generation) -> Option<&StoreRewind> {
        self.doubt.as_ref().filter(|rewind| generation < rewind.generation)
    }
}

/// What a person is told about a rewind. Each holds its cause.
#[derive(Clone, Copy, Debug)]
pub enum RewindNotice<'a> {
    /// For the operator: the store is in doubt.
    StoreInDoubt(&'a str),
    /// For a reviewer: the hold is from before a doubt.
    InDoubt(&'a str),
    /// For a reviewer: the hold's turn may have gone further than its log says.
    Rewound(&'a str),
}

impl fmt::Display for RewindNotice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StoreInDoubt(cause) => write!(
                f,
                "The store may have lost recent work: {cause}. Turns that began before then wait until an \
                 operator runs \"holdpoint store confirm\" or \"holdpoint store rewound\"."
            ),
            Self::InDoubt(cause) => write!(
                f,
                "This may already have been answered, and its calls may already have run, because the store is \
                 in doubt ({cause}). Your decision is recorded, but nothing follows until an operator has checked."
            ),
            Self::Rewound(cause) => write!(
                f,
                "This may already have been answered, and its calls may already have run, because {cause}."
            ),
        }
    }
}
