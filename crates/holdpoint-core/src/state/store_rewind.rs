//! What becomes of a thread's open work when its store has gone back in time, or may have.

use super::call::{Call, CallState};
use super::fold_steps::{Folded, require};
use super::frame::FrameState;
use super::grant::Grant;
use super::hold::{Hold, HoldStatus, Resolution};
use super::thread::{RewoundTurn, Thread};
use crate::base::{HoldId, Timestamp};
use crate::model::{FailureKind, ModelFailure};
use crate::record::{Continuity, Decision, Generation, RewindNotice, Runner, StoreRewind, Subject};
use crate::refusal::Refusal;

impl RewoundTurn {
    fn why(&self) -> &str {
        match self {
            Self::Restored(cause) => cause,
            Self::Copied => "this is an imported copy of a thread that was not moved",
        }
    }
}

impl Thread {
    /// The doubt about the store that keeps the thread from going on, if any.
    pub fn suspension(&self) -> Option<&StoreRewind> {
        self.rewinds.suspension.as_ref()
    }

    /// What whoever answers an open hold should know about the store.
    pub fn rewind_notice<'a>(&'a self, hold: &Hold, continuity: &'a Continuity) -> Option<RewindNotice<'a>> {
        let call = self.calls.get(&hold.call).filter(|_| hold.status() == HoldStatus::Open)?;
        if let Some(rewind) = continuity.doubt_after(call.generation) {
            return Some(RewindNotice::InDoubt(&rewind.cause));
        }
        let unapplied = continuity.rewind_after(call.generation).map(|_| "the store has gone back in time");
        // An unknown outcome gives the cause itself.
        let applied = self.rewinds.rewound_turn.as_ref().filter(|_| !hold.is_unknown_outcome());
        unapplied.or(applied.map(RewoundTurn::why)).map(RewindNotice::Rewound)
    }

    /// The holds whose approvals are remembered, and have not ended.
    pub fn remembered<'a>(
        &'a self,
        continuity: &'a Continuity,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Grant> {
        self.grants.iter().filter(move |grant| grant.is_remembered() && grant.is_valid(continuity, now))
    }

    /// Refuses if the thread has work from before a doubt, whether or not the log says so yet.
    pub fn check_is_not_in_doubt(&self, continuity: &Continuity) -> Result<(), Refusal> {
        let doubt = self.oldest_generation().and_then(|work| continuity.doubt_after(work));
        doubt.map_or(Ok(()), |rewind| Err(Refusal::Suspended(rewind.cause.clone())))
    }

    /// The earliest generation that has an unfinished turn or call.
    pub(crate) fn oldest_generation(&self) -> Option<Generation> {
        let turn = self.root().is_in_turn().then_some(self.rewinds.generation);
        self.unsettled_calls().map(|call| call.generation).chain(turn).min()
    }

    /// Counts all that is open as new, because a person has just asked for it to go on here.
    pub(super) fn set_generation(&mut self, generation: Generation) {
        self.suspend(None);
        self.rewinds.generation = generation;
        self.unsettled.iter().for_each(|&index| self.calls[index].generation = generation);
    }

    /// A request that joins or replaces an unfinished turn may be a repeat of one that was lost, so it is not new work.
    pub(super) fn note_turn_start(&mut self, generation: Generation) {
        if !std::mem::take(&mut self.rewinds.is_superseded) && !self.root().is_in_turn() {
            (self.rewinds.generation, self.rewinds.rewound_turn) = (generation, None);
        }
    }

    pub(super) fn note_answer(&mut self, hold: HoldId) {
        let hold = &self.holds[&hold];
        let is_asked_by_core = self.calls[&hold.call].runner() == Some(Runner::Core);
        if is_asked_by_core && matches!(hold.subject, Subject::PlanReview | Subject::Question { .. }) {
            self.rewinds.rewound_turn.take_if(|turn| matches!(turn, RewoundTurn::Copied));
        }
    }

    /// The thread's source may have gone on since it was exported.
    pub(super) fn become_copy(&mut self, time: Timestamp) {
        self.lose_open_calls(time, RewoundTurn::Copied.why(), |_| true);
        self.stop_asking(RewoundTurn::Copied.why());
        self.rewinds.rewound_turn.get_or_insert(RewoundTurn::Copied);
    }

    pub(super) fn suspend(&mut self, doubt: Option<&StoreRewind>) {
        self.rewinds.suspension = doubt.cloned();
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            call.is_in_doubt =
                doubt.is_some_and(|rewind| call.generation < rewind.generation && call.is_outbound());
        }
    }

    pub(super) fn fold_rewind(&mut self, time: Timestamp, rewind: &StoreRewind) -> Folded {
        let StoreRewind { generation, cause } = rewind;
        require(!generation.is_first(), "no generation comes before the first")?;
        self.grants.retain(|grant| grant.generation >= *generation);
        let told = format!("the store has gone back in time ({cause})");
        self.lose_open_calls(time, &told, |call| call.generation < *generation);
        if self.root().is_in_turn() && self.rewinds.generation < *generation {
            (self.rewinds.generation, self.rewinds.rewound_turn) =
                (*generation, Some(RewoundTurn::Restored(told.clone())));
            self.stop_asking(&told);
        }
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            if call.generation < *generation {
                (call.generation, call.provenance) = (*generation, call.provenance.after_rewind());
                call.approvers.clear();
            }
        }
        Ok(())
    }

    /// Gives an unknown outcome to each of these calls that could have run with no record in this log.
    fn lose_open_calls(&mut self, time: Timestamp, why: &str, is_affected: impl Fn(&Call) -> bool) {
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            let could_have_run = match call.state {
                CallState::Held(hold) => {
                    self.holds[&hold].is_approval() || self.holds[&hold].is_unknown_outcome()
                }
                CallState::Released
                | CallState::Parked
                | CallState::Frozen
                | CallState::Dispatched
                | CallState::Lost(_) => true,
                CallState::Proposed => call.is_outbound(),
                CallState::Asking => !call.has_question(),
                _ => false,
            };
            if !could_have_run || !is_affected(call) {
                continue;
            }
            let caution =
                if let CallState::Held(hold) = call.state { caution(&self.holds[&hold]) } else { None };
            if let CallState::Held(hold) = call.state
                && let hold @ Hold { resolution: None, .. } = &mut self.holds[&hold]
            {
                hold.resolution = Some(Resolution::unanswered(time, self.position));
                hold.is_rewound = true;
            }
            let caution = caution.unwrap_or_default();
            call.state = CallState::Lost(format!("{why}, and the call may have run since{caution}"));
            (call.attempts, call.losses) = (call.attempts.max(1), call.losses + 1);
        }
    }

    /// Has the frames that would ask their model wait for a client's request instead.
    fn stop_asking(&mut self, why: &str) {
        let message = format!("{why}, so the turn was stopped; ask again to go on with it");
        let asking = self.live_frames().filter(|(path, frame)| self.is_asking(path, frame));
        for path in asking.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let failure = ModelFailure::new(FailureKind::Unavailable, &message);
            self.frames.entry(path).and_modify(|frame| frame.state = FrameState::Failed(failure));
        }
    }
}

/// What to know before retrying a call that has no yes here.
fn caution(hold: &Hold) -> Option<String> {
    let state = match (hold.is_approval(), hold.resolution.as_ref().map(|resolution| &resolution.answer)) {
        (false, _) | (_, Some(Some((Decision::Approve { .. }, _)))) => return None,
        (_, None) => "it had not been approved".into(),
        (_, Some(None)) => "its approval had expired".into(),
        (_, Some(Some((Decision::Deny { reason }, by)))) => {
            format!("{} had denied it ({})", by.principal, reason.as_deref().unwrap_or("no reason given"))
        }
        (_, Some(Some((_, by)))) => format!("{} had given a result in its place", by.principal),
    };
    Some(format!("; here {state}, so a retry approves it"))
}
