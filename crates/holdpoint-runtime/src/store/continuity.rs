//! The one row that every commit is worked out under: whether the store has gone back in time, and its freezes.
//!
//! Each kind of store detects lost commits in its own way, and records what it finds as a [`Change`].

use std::sync::Arc;

use holdpoint_core::{Author, Continuity, Freeze, Generation, RewindNotice, StoreRewind, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rows::AuditRow;

/// The row of the table `continuity`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ContinuityRow {
    /// A commit must name the revision that it was worked out under. It has a column of its own.
    #[serde(skip)]
    pub(crate) revision: i64,
    pub(crate) continuity: Continuity,
    /// Those of all tenants, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) freezes: Vec<Freeze>,
    /// The last rewind that has been applied to every thread with an open turn.
    swept: Generation,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// Commits may have been lost just now.
    Doubt(&'static str),
    /// Commits were lost where this generation began, or else just now.
    Rewind(&'static str, Option<Generation>),
    /// The operator says that commits were lost: where the store is in doubt if `settles_doubt`, or else just now.
    Declare {
        by: Author,
        settles_doubt: bool,
    },
    /// The operator, or else every live node, says that none were.
    Confirm(Option<Author>),
    /// See [`ContinuityRow::swept`].
    Swept(Generation),
    /// It changes nothing if a like freeze is in force, or the tenant has [`MAX_FREEZES`].
    Freeze(Freeze, Author),
    Unfreeze(Freeze, Author),
}

/// Every node keeps them all in memory.
pub(crate) const MAX_FREEZES: usize = 100;

impl Change {
    /// The one tenant whose audit trail it is in, if it is not in all.
    pub(super) fn tenant(&self) -> Option<&str> {
        if let Self::Freeze(freeze, _) | Self::Unfreeze(freeze, _) = self {
            Some(&freeze.tenant)
        } else {
            None
        }
    }
}

impl ContinuityRow {
    pub(super) fn read(revision: i64, json: &str) -> Result<Self, serde_json::Error> {
        Ok(Self { revision, ..serde_json::from_str(json)? })
    }

    pub(super) fn json(&self) -> String {
        serde_json::to_string(self).expect("it has only string keys")
    }

    /// A rewind that some threads' logs do not have yet.
    pub(crate) fn unswept(&self) -> Option<Generation> {
        self.continuity.rewind.as_ref().map(|rewind| rewind.generation).filter(|rewind| *rewind > self.swept)
    }

    /// Gives the entry that the change adds to the audit trail.
    pub(super) fn apply(&mut self, change: &Change, now: Timestamp) -> Option<AuditRow> {
        // By the time, so that a restore does not bring an old revision back with another meaning.
        self.revision = now.0.max(self.revision + 1);
        let continuity = &mut self.continuity;
        let entry = |action, by, rewind: &StoreRewind| {
            Some(AuditRow::without_thread(now, action, by, Some(json!({ "cause": rewind.cause }))))
        };
        let (generation, cause, by) = match change {
            Change::Doubt(cause) => {
                let rewind =
                    StoreRewind { generation: continuity.next_generation(now), cause: (*cause).into() };
                return entry("store_in_doubt", None, continuity.doubt.insert(rewind));
            }
            Change::Confirm(by) => return entry("store_confirmed", by.as_ref(), &continuity.doubt.take()?),
            Change::Swept(generation) => {
                self.swept = self.swept.max(*generation);
                return None;
            }
            Change::Freeze(new, by) => {
                let mut own = self.freezes.iter().filter(|freeze| freeze.tenant == new.tenant);
                if own.clone().count() >= MAX_FREEZES || own.any(|freeze| freeze.is_like(new)) {
                    return None;
                }
                self.freezes.push(new.clone());
                return Some(freeze_entry(now, "freeze", by, new));
            }
            Change::Unfreeze(freeze, by) => {
                self.freezes.remove(self.freezes.iter().position(|other| other == freeze)?);
                return Some(freeze_entry(now, "unfreeze", by, freeze));
            }
            Change::Rewind(cause, at) => (*at, *cause, None),
            Change::Declare { by, settles_doubt } => {
                let doubted =
                    continuity.doubt.as_ref().filter(|_| *settles_doubt).map(|doubt| doubt.generation);
                (doubted, "an operator said so", Some(by))
            }
        };
        let generation = generation.unwrap_or_else(|| continuity.next_generation(now));
        continuity.doubt.take_if(|doubt| doubt.generation <= generation);
        entry("store_rewound", by, continuity.rewind.insert(StoreRewind { generation, cause: cause.into() }))
    }
}

fn freeze_entry(now: Timestamp, action: &str, by: &Author, freeze: &Freeze) -> AuditRow {
    let Freeze { id, reason, tool, agent, caller, .. } = freeze;
    let detail = json!({ "id": id, "reason": reason, "tool": tool, "agent": agent, "caller": caller });
    AuditRow::without_thread(now, action, Some(by), Some(detail))
}

/// The row that a process acts on.
#[derive(Default)]
pub(super) struct CachedContinuity(Mutex<Arc<ContinuityRow>>);

impl CachedContinuity {
    pub(super) fn get(&self) -> Arc<ContinuityRow> {
        self.0.lock().clone()
    }

    /// Logs what is news.
    pub(super) fn set(&self, new: ContinuityRow) {
        let new = Arc::new(new);
        let old = std::mem::replace(&mut *self.0.lock(), new.clone());
        let (before, after) = (&old.continuity, &new.continuity);
        match (&before.doubt, &after.doubt) {
            (_, Some(rewind)) if before.doubt != after.doubt => {
                tracing::warn!("{}", RewindNotice::StoreInDoubt(&rewind.cause));
            }
            (Some(_), None) => tracing::info!("the store is no longer in doubt"),
            _ => {}
        }
        if let Some(rewind) = after.rewind.as_ref().filter(|_| new.unswept() > old.unswept()) {
            tracing::warn!(
                "The store has gone back in time: {}. Each call that was open or due gets an unknown outcome.",
                rewind.cause
            );
        }
    }
}
