//! Folds the records that move a thread to another store, and that import one.
//!
//! Whatever precedes an import is only a claim. Its history is believed, but it lets no call out.

use super::call::{Call, CallState, Provenance};
use super::fold_steps::{Folded, require};
use super::thread::{Thread, Transfer};
use crate::base::{Digest, Position, Timestamp};
use crate::record::{Decision, Generation, ThreadKind};
use crate::refusal::Refusal;

const IMPORTED_MID_CALL: &str = "the thread was imported before the call had a result";

impl Transfer {
    pub(super) fn provenance(&self, setup_id: Digest) -> Provenance {
        match (self.is_unattended, self.foreign_setups.contains(&setup_id)) {
            (true, _) => Provenance::Imported,
            (false, true) => Provenance::Adopted,
            (false, false) => Provenance::Local,
        }
    }

    pub(super) fn note_turn(&mut self, setup_id: Digest) {
        self.is_unattended = false;
        self.foreign_setups.remove(&setup_id);
    }

    /// Gives `true` if the decision takes up a call that was distrusted.
    pub(super) fn note_decision(&mut self, call: &mut Call, decision: &Decision) -> bool {
        self.is_unattended = false;
        call.provenance = match (call.provenance, decision) {
            (Provenance::Imported, Decision::Approve { .. } | Decision::Retry) => Provenance::Adopted,
            (Provenance::Rewound, Decision::Approve { .. } | Decision::Retry) => Provenance::Local,
            _ => return false,
        };
        true
    }
}

impl Thread {
    /// Whether it has been moved to another store, and cannot change here.
    pub fn is_moved(&self) -> bool {
        self.transfer.is_moved
    }

    /// The position just after its last import, or 0.
    pub fn imported_at(&self) -> Position {
        self.transfer.imported_at
    }

    /// Where it has been moved to, if whoever moved it said.
    pub fn moved_to(&self) -> Option<&str> {
        self.transfer.moved_to.as_deref()
    }

    /// Refuses if it has been moved.
    pub fn check_is_here(&self) -> Result<(), Refusal> {
        if self.is_moved() { Err(Refusal::Moved { to: self.transfer.moved_to.clone() }) } else { Ok(()) }
    }

    /// Refuses if it takes no further turn, and no fork may either.
    pub(crate) fn check_can_go_on(&self) -> Result<(), Refusal> {
        self.check_is_here()?;
        if self.header.kind == ThreadKind::Call { Err(Refusal::OutsideThread) } else { Ok(()) }
    }

    /// Refuses while a call is on its way, whose result would have no log to go to.
    pub(crate) fn check_nothing_is_in_flight(&self) -> Result<(), Refusal> {
        let is_in_flight = |call: &&Call| matches!(call.state, CallState::Released | CallState::Dispatched);
        self.unsettled_calls().find(is_in_flight).map_or(Ok(()), |call| Err(Refusal::InFlight(call.id())))
    }

    pub(super) fn move_away(&mut self, to: Option<&String>) -> Folded {
        require(self.check_nothing_is_in_flight().is_ok(), "a call is in flight")?;
        (self.transfer.is_moved, self.transfer.moved_to) = (true, to.cloned());
        self.mark_open_holds();
        Ok(())
    }

    pub(super) fn import(&mut self, time: Timestamp, is_copy: bool, generation: Generation) {
        self.set_generation(generation);
        let (imported_at, foreign_setups) = (self.position, self.setup_ids().collect());
        self.transfer = Transfer { imported_at, foreign_setups, is_unattended: true, ..Transfer::default() };
        self.mark_open_holds();
        self.grants.clear();
        self.forget_reservations();
        if is_copy {
            self.become_copy(time);
        }
        self.holds.values_mut().filter(|hold| hold.resolution.is_none()).for_each(|hold| hold.votes.clear());
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            (call.provenance, call.approvers) = (Provenance::Imported, Vec::new());
            let has_yes = matches!(call.state, CallState::Held(hold)
                if matches!(self.holds[&hold].decision(), Some(Decision::Approve { .. } | Decision::Retry)));
            let was_released = matches!(
                call.state,
                CallState::Released | CallState::Parked | CallState::Frozen | CallState::Dispatched
            );
            if was_released || (has_yes && call.attempts > 0) {
                // The other store may have sent it after the export was taken.
                call.state = CallState::Lost(IMPORTED_MID_CALL.into());
                call.attempts = call.attempts.max(1);
                call.losses += 1;
            } else if has_yes && call.is_outbound() {
                call.state = CallState::Proposed;
            }
        }
    }

    fn mark_open_holds(&mut self) {
        for hold in self.holds.values_mut().filter(|hold| hold.resolution.is_none()) {
            (hold.is_moved, hold.marked_at) = (self.transfer.is_moved, self.position);
        }
    }
}
