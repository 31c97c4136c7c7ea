//! What a driver has learnt of the budgets and grants that threads share.
//!
//! The core assumes that a budget has room, and that there is no grant, until it is told otherwise. The store
//! checks that in the commit. If it refuses, the driver notes why here, and has the step worked out again.
//! So most steps read nothing.

use std::collections::HashMap;

use crate::base::{Amount, Digest};
use crate::record::{Charge, Event};
use crate::state::Grant;

/// The shared state as far as it is known. By default, nothing is.
#[derive(Clone, Debug, Default)]
pub struct Controls {
    /// What is left of the budgets that have refused a charge, by name and key.
    pub left: HashMap<(String, String), Amount>,
    /// The shared grants of the thread's owner, by their scope.
    pub grants: HashMap<Digest, Vec<Grant>>,
}

impl Controls {
    pub(super) fn left_for(&self, charge: &Charge) -> Option<Amount> {
        self.left.get(&(charge.budget.clone(), charge.key.clone())).copied()
    }

    /// Keeps it true for the other calls of the same commit.
    pub(super) fn note(&mut self, event: &Event) {
        match event {
            Event::BudgetReserved { charges, .. } => {
                for Charge { budget, key, amount, .. } in charges {
                    self.left.entry((budget.clone(), key.clone())).and_modify(|left| *left -= amount);
                }
            }
            Event::GrantUsed { hold, .. } => {
                let grants = self.grants.values_mut().flatten();
                grants
                    .filter(|grant| grant.hold == *hold)
                    .for_each(|grant| grant.used = grant.used.saturating_add(1));
            }
            Event::GrantRevoked { hold, .. } | Event::GrantVoided { hold } => {
                self.grants.values_mut().for_each(|grants| grants.retain(|grant| grant.hold != *hold));
            }
            _ => {}
        }
    }
}
