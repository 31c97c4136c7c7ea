//! An outside call and its caller: who waits for it, who has been told of it, and who has leave to run it.

use std::time::Duration;

use super::call::{Call, CallState};
use super::hold::Hold;
use super::outside_state::{Attendance, OutsideState};
use super::thread::Thread;
use crate::base::{Digest, Timestamp};
use crate::record::{CallMatching, CallOrigin, CancelReason, Decision, EarlierCall, Outcome};
use crate::refusal::Refusal;

/// How long an allowed call is kept for the retry of a caller that has gone without its result.
const RETRY_WINDOW: Duration = Duration::from_secs(60);

/// How long after its time a request that was never answered counts as gone, as it is after a crash.
const ANSWER_GRACE: Duration = Duration::from_secs(5);

/// What the caller of a gateway's call knows of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerState {
    /// A request of its waits.
    Waiting,
    /// It was answered that the call waits, or with the call's result.
    Told,
    /// It went away untold, and may believe that the call failed.
    Gone,
}

/// The one call of a thread whose root frame is external.
#[derive(Clone, Copy, Debug)]
pub struct OutsideCall<'a> {
    /// The call.
    pub call: &'a Call,
    /// Where it came from.
    pub origin: &'a CallOrigin,
    thread: &'a Thread,
    state: &'a OutsideState,
}

impl Thread {
    /// Its call, if an agent made it that runs elsewhere.
    pub fn outside_call(&self) -> Option<OutsideCall<'_>> {
        let (state, (_, call)) = self.outside.as_deref().zip(self.calls.first())?;
        Some(OutsideCall { call, origin: &state.origin, thread: self, state })
    }
}

impl<'a> OutsideCall<'a> {
    /// What its caller knows. Only a gateway's calls keep track of that.
    pub fn caller_state(self) -> CallerState {
        if self.has(|request| matches!(request, Attendance::Told | Attendance::Collected)) {
            CallerState::Told
        } else if self.waiters().next().is_some() {
            CallerState::Waiting
        } else {
            CallerState::Gone
        }
    }

    /// Whether a like call that is made now is this one.
    pub fn is_joinable(self, now: Timestamp) -> bool {
        let call = self.call;
        if call.runs_in_caller() && call.attempts > 0 {
            return false;
        }
        match call.outcome() {
            None => self.is_deferred() || call.runs_in_caller() || self.caller_state() == CallerState::Gone,
            // Its caller let it go, and so means a new one.
            Some(Outcome::Lapsed) => false,
            Some(_) if call.cancelled == Some(CancelReason::Withdrawn) => false,
            Some(outcome) if self.is_deferred() => {
                let is_kept = matches!(outcome, Outcome::Unknown { .. }) || !self.is_collected();
                is_kept && now < self.state.since.after(self.origin.claim_window)
            }
            Some(_) => self.awaits_retry(now),
        }
    }

    /// Whether it ran for a caller that has just gone without its result.
    fn awaits_retry(self, now: Timestamp) -> bool {
        let left = self.state.requests.values().filter_map(|request| match request {
            Attendance::Gone { at, .. } => Some(*at),
            _ => None,
        });
        self.call.attempts > 0
            && self.caller_state() == CallerState::Gone
            && now < left.fold(self.state.since, Timestamp::max).after(RETRY_WINDOW)
    }

    /// What the card of a later like call mentions: this call if it may have run, or else the last that may have.
    pub fn as_earlier(self) -> Option<EarlierCall> {
        let may_have_run = self.call.attempts > 0 && !self.outcome().is_some_and(Outcome::denies_running);
        let has_run = matches!(self.outcome(), Some(Outcome::Returned(_)));
        match &self.origin.matching {
            _ if may_have_run => Some(EarlierCall { id: self.call.id(), at: self.thread.created(), has_run }),
            CallMatching::Like(likeness) => likeness.earlier,
            CallMatching::Key(_) => None,
        }
    }

    /// What became of it. A result that came late takes the place of an unknown outcome.
    pub fn outcome(self) -> Option<&'a Outcome> {
        let late = self.late_result(self.call.attempts);
        self.call.outcome().map(|outcome| match outcome {
            Outcome::Unknown { .. } => late.unwrap_or(outcome),
            _ => outcome,
        })
    }

    /// Whether this worker has leave to run it now.
    pub fn is_claimed_by(self, worker: Digest) -> bool {
        self.call.state == CallState::Dispatched && self.attempt_of(worker) == Some(self.call.attempts)
    }

    /// Why a worker that does not have leave now was not given it.
    pub fn why_not_claimable(self) -> Refusal {
        let why = match (&self.call.state, self.thread.suspension()) {
            _ if !self.call.runs_in_caller() => "it is a gateway's call, which Holdpoint sends".into(),
            (CallState::Dispatched, _) => return Refusal::AlreadyClaimed(self.call.id()),
            (CallState::Settled(Outcome::Returned(_)), _) => return Refusal::AlreadyClaimed(self.call.id()),
            (CallState::Settled(outcome), _) if outcome.denies_running() => "it was refused".into(),
            (CallState::Settled(_), _) => "it is over".into(),
            (_, Some(doubt)) => format!("the store is in doubt ({})", doubt.cause),
            (CallState::Frozen, _) => "an operator has frozen calls like it".into(),
            _ => "it waits for a person".into(),
        };
        Refusal::NotReady { call: self.call.id(), why }
    }

    /// Whether this request is on record as waiting.
    pub fn is_awaited_by(self, waiter: Digest) -> bool {
        self.waiters().any(|(id, _)| id == waiter)
    }

    /// Whether this request is on record as waiting, or as answered.
    pub(crate) fn counts_on(self, waiter: Digest) -> bool {
        self.state.requests.get(&waiter).is_some_and(|request| !matches!(request, Attendance::Gone { .. }))
    }

    /// Whether its client has cancelled this request.
    pub fn is_cancelled_by(self, waiter: Digest) -> bool {
        matches!(self.state.requests.get(&waiter), Some(Attendance::Gone { has_cancelled: true, .. }))
    }

    /// When it was approved, if it is sent only once its caller asks for it.
    ///
    /// Nothing but a stored word to the caller lifts that, so a crash at any point leaves it unsent.
    pub fn approved_untold(self) -> Option<Timestamp> {
        let hold = self.unannounced_approval().filter(|hold| self.call.state == CallState::Held(hold.id))?;
        Some(hold.resolution.as_ref()?.time)
    }

    /// Its approval, if the call has never been sent and its caller has not been told that it will be.
    pub(super) fn unannounced_approval(self) -> Option<&'a Hold> {
        let hold = &self.thread.holds[&self.call.approval?];
        let is_approved = matches!(hold.decision(), Some(Decision::Approve { .. }));
        let is_unsent = !self.call.runs_in_caller() && self.call.attempts == 0;
        (is_approved && is_unsent && self.caller_state() != CallerState::Told).then_some(hold)
    }

    /// Whether an answer to this request tells the caller something that changes what follows.
    pub fn must_record_answer(self, waiter: Digest) -> bool {
        let has_gone = self.has(|request| matches!(request, Attendance::Gone { .. }));
        let is_news = match self.call.outcome() {
            Some(_) => !self.is_collected() && (self.is_deferred() || has_gone),
            None => !self.call.runs_in_caller() && self.caller_state() != CallerState::Told,
        };
        is_news && matches!(self.origin.matching, CallMatching::Like(_)) && !self.is_cancelled_by(waiter)
    }

    /// When its approval lapses, or its worker's time to report is up.
    pub(crate) fn deadline(self) -> Option<Timestamp> {
        let CallOrigin { claim_window, timeout, .. } = *self.origin;
        let deadline = match self.call.state {
            CallState::Released => timeout.map(|_| self.state.since.after(claim_window)),
            CallState::Dispatched => timeout.map(|timeout| self.state.since.after(timeout)),
            _ => self.approved_untold().map(|time| time.after(claim_window)),
        };
        deadline.filter(|_| self.thread.suspension().is_none())
    }

    /// The waiting request that is the first to count as gone, and when. One for an allowed call has no limit.
    pub(crate) fn next_to_go(self) -> Option<(Timestamp, Digest)> {
        let is_held = self.call.has_asked && self.call.outcome().is_none();
        self.waiters().filter(|_| is_held).map(|(id, until)| (until.after(ANSWER_GRACE), id)).min()
    }

    pub(crate) fn waiters(self) -> impl Iterator<Item = (Digest, Timestamp)> {
        self.state.requests.iter().filter_map(|(id, request)| match request {
            Attendance::Waiting { until } => Some((*id, *until)),
            _ => None,
        })
    }

    /// How many of the caller's requests are on record.
    pub(crate) fn request_count(self) -> usize {
        self.state.requests.len()
    }

    /// Whether this request is on record.
    pub fn knows_request(self, waiter: Digest) -> bool {
        self.state.requests.contains_key(&waiter)
    }

    /// The last attempt that this worker was given leave for.
    pub(crate) fn attempt_of(self, worker: Digest) -> Option<u32> {
        self.state.claims.iter().rfind(|(claimant, _)| *claimant == worker).map(|(_, attempt)| *attempt)
    }

    pub(crate) fn late_result(self, attempt: u32) -> Option<&'a Outcome> {
        self.state.late_results.iter().find(|(other, _)| *other == attempt).map(|(_, outcome)| outcome)
    }

    /// Whether it was held, or a stopping server told its caller to come back for it.
    fn is_deferred(self) -> bool {
        self.call.has_asked || self.has(|request| *request == Attendance::Told)
    }

    fn is_collected(self) -> bool {
        self.has(|request| *request == Attendance::Collected)
    }

    fn has(self, is_it: impl Fn(&Attendance) -> bool) -> bool {
        self.state.requests.values().any(is_it)
    }
}
