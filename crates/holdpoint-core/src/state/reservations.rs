//! What a thread's calls have taken from budgets, and given back.

use std::collections::HashSet;
use std::sync::Arc;

use super::call::CallState;
use super::call::Reservation;
use super::fold_steps::{Folded, require};
use super::thread::{BudgetChange, Thread};
use crate::base::{CallId, Position, Timestamp};
use crate::record::Charge;

impl Thread {
    /// Each call whose reservation has changed after `position`, with the one that it had then and the one that it has.
    pub fn reservations_since(
        &self,
        position: Position,
    ) -> impl Iterator<Item = (CallId, Option<&Reservation>, Option<&Reservation>)> {
        let (first, mut seen) =
            (self.budget_changes.partition_point(|change| change.at <= position), HashSet::new());
        let earliest = self.budget_changes[first..].iter().filter(move |change| seen.insert(change.call));
        earliest.map(|change| {
            (change.call, change.before.as_deref(), self.calls[&change.call].reservation.as_deref())
        })
    }

    pub(super) fn reserve(&mut self, time: Timestamp, id: CallId, charges: &[Charge]) -> Folded {
        let state = &self.unsettled_mut(id)?.state;
        let is_due = matches!(state, CallState::Proposed | CallState::Released | CallState::InCore);
        require(is_due, "the call is not due")?;
        self.replace_reservation(id, Some(Arc::new(Reservation { at: time, charges: charges.into() })));
        Ok(())
    }

    /// Gives back what a call has taken, unless it may have run.
    pub(super) fn give_back(&mut self, id: CallId) {
        if self.calls[&id].reservation.is_some() && !self.calls[&id].may_have_acted() {
            self.replace_reservation(id, None);
        }
    }

    /// What another log has taken is not this one's to give back.
    pub(super) fn forget_reservations(&mut self) {
        for change in std::mem::take(&mut self.budget_changes) {
            self.calls[&change.call].reservation = None;
        }
    }

    fn replace_reservation(&mut self, call: CallId, reservation: Option<Arc<Reservation>>) {
        let before = std::mem::replace(&mut self.calls[&call].reservation, reservation);
        self.budget_changes.push(BudgetChange { at: self.position, call, before });
    }
}
