//! Checks the promises for an outside call. It reads what was stored, run and answered, and never the core's fold.

use std::collections::HashSet;

use holdpoint_core::{Arguments, Decision, Digest, Event, Outcome, Record};

use crate::checker::{Violation, require};

#[derive(Clone, Default)]
pub(crate) struct OutsideChecker {
    pub(crate) is_gated: bool,
    arguments: Arguments,
    is_approved: bool,
    is_stopped: bool,
    /// How often a person has asked for a repeat.
    retries: u32,
    pub(crate) runs: u32,
    pub(crate) outcome: Option<Outcome>,
    /// The requests whose clients may have been answered that the call goes on.
    told: HashSet<Digest>,
    /// The open requests that have wanted the call since it was approved.
    asking: HashSet<Digest>,
}

impl OutsideChecker {
    pub(crate) fn stored(&mut self, record: &Record) -> Result<(), Violation> {
        match &record.event {
            Event::CallProposed { proposal, .. } => self.arguments = proposal.call.arguments.clone(),
            Event::HoldDecided { decision: Decision::Approve { arguments, .. }, .. } => {
                self.arguments = arguments.as_deref().unwrap_or(&self.arguments).clone();
                self.is_approved = true;
            }
            Event::HoldDecided { decision: Decision::Retry, .. } => self.retries += 1,
            Event::TurnCancelled { .. } => self.is_stopped = true,
            Event::CallSettled { outcome, .. } => {
                require(6, self.outcome.is_none(), format_args!("the call has two results"))?;
                let is_true = self.runs == 0 || !outcome.denies_running();
                require(3, is_true, format_args!("a call that ran is said not to have: {outcome:?}"))?;
                self.outcome = Some(outcome.clone());
            }
            _ => {}
        }
        Ok(())
    }

    /// A request is open, and its client listens.
    pub(crate) fn caller_asks(&mut self, request: Digest) {
        self.asking.extend(self.is_approved.then_some(request));
    }

    pub(crate) fn caller_is_answered(&mut self, request: Digest) {
        self.told.insert(request);
    }

    /// It has not had an answer, or ignores it.
    pub(crate) fn caller_leaves(&mut self, request: Digest) {
        self.told.remove(&request);
        self.asking.remove(&request);
    }

    pub(crate) fn callers_are_cut_off(&mut self) {
        self.asking.clear();
    }

    pub(crate) fn ran(&mut self, arguments: &Arguments, by_caller: bool) -> Result<(), Violation> {
        self.runs += 1;
        let has_yes = !self.is_stopped && (self.is_approved || !self.is_gated);
        require(1, has_yes, format_args!("the call ran without a yes"))?;
        let is_wanted = !self.told.is_empty() || !self.asking.is_empty() || self.retries > 0;
        let is_expected = by_caller || !self.is_gated || is_wanted;
        require(1, is_expected, format_args!("the call ran although its caller believes that it failed"))?;
        require(
            2,
            *arguments == self.arguments,
            format_args!("{arguments:?} ran in place of {:?}", self.arguments),
        )?;
        require(3, self.runs <= 1 + self.retries, format_args!("the call ran {} times", self.runs))
    }
}
