//! Folds the records of grants.

use std::sync::Arc;

use super::fold_steps::{Folded, require};
use super::grant::Grant;
use super::thread::Thread;
use crate::base::{CallId, Digest, HoldId};
use crate::record::{Decision, GrantBounds};

impl Thread {
    pub(super) fn make_grant(
        &mut self,
        id: HoldId,
        scope: Digest,
        bounds: Option<Arc<GrantBounds>>,
    ) -> Folded {
        let hold = self.holds.get(&id).filter(|hold| hold.decision().is_some_and(Decision::makes_grant));
        let hold = hold.ok_or("nobody asked for that")?;
        let (generation, by) =
            (self.calls[&hold.call].generation, hold.votes.iter().map(|vote| vote.by.clone()).collect());
        let grant = Grant { hold: id, scope, generation, by, bounds, used: 0 };
        self.grants.retain(|old| !(old.scope == scope && old.is_remembered() && grant.is_remembered()));
        self.grants.push(grant);
        Ok(())
    }

    pub(super) fn use_grant(&mut self, hold: HoldId, call: CallId) -> Folded {
        match self.grants.iter_mut().find(|grant| grant.hold == hold) {
            Some(grant) => grant.used = grant.used.saturating_add(1),
            None => require(hold.thread() != self.id(), "there is no such grant")?,
        }
        self.unsettled_mut(call)?.grant = Some(hold);
        Ok(())
    }
}
