//! Sorts a request's answers against the log, and finds what they leave waiting.

use super::submission::{Answer, Submission};
use crate::base::{CallId, Digest, Position};
use crate::machine::context::Context;
use crate::machine::decide;
use crate::record::{Decision, Event, Outcome};
use crate::refusal::Refusal;
use crate::state::{Call, CallState, Thread};

/// A submission's answers, sorted against the log.
#[derive(Default)]
pub(super) struct Sorted {
    /// The answers that are new, each as the call that it is about and the events that record it.
    pub(super) fresh: Vec<(CallId, Vec<Event>)>,
    /// The calls whose recorded answers are repeated, each with where it was answered.
    repeated: Vec<(CallId, Position)>,
    /// A function whose result differs from the recorded one.
    pub(super) diverging: Option<CallId>,
}

pub(super) fn sort(
    thread: &Thread,
    submission: &Submission,
    seen: Option<Position>,
    context: &Context<'_>,
) -> Result<Sorted, Refusal> {
    let mut sorted = Sorted::default();
    for answer in &submission.answers {
        match answer {
            Answer::Decision { hold: id, decision, reason, message_follows } => {
                let (hold, _) = thread.hold(*id).ok_or(Refusal::UnknownHold(*id))?;
                if hold.resolution.is_some() && *message_follows {
                    continue;
                }
                match decide::check(thread, *id, (decision, reason), &submission.by, context)? {
                    events if events.is_empty() => {
                        sorted.repeated.extend(hold.closed_at().map(|at| (hold.call, at)))
                    }
                    events => sorted.add(hold.call, events)?,
                }
            }
            Answer::Result { call: id, output, message_follows } => {
                let is_clients = |call: &&Call| call.runs_in_client() && call.state != CallState::Proposed;
                let call = thread.call(*id).filter(is_clients).ok_or(Refusal::UnknownCall(*id))?;
                let outcome = Outcome::Returned(output.clone());
                match (call.outcome(), call.settled_at) {
                    (Some(recorded), Some(at)) if *recorded == outcome => sorted.repeated.push((*id, at)),
                    (Some(Outcome::Returned(_)), Some(at)) if seen.is_some_and(|seen| seen < at) => {
                        sorted.diverging = Some(*id);
                    }
                    (Some(_), _) if *message_follows => {}
                    (Some(_), _) => return Err(Refusal::AlreadySettled(*id)),
                    (None, _) => sorted.add(*id, vec![Event::CallSettled { call: *id, outcome }])?,
                }
            }
        }
    }
    Ok(sorted)
}

impl Sorted {
    fn add(&mut self, call: CallId, events: Vec<Event>) -> Result<(), Refusal> {
        use Event::{CallSettled, HoldDecided, VoteCast};
        let Some((_, earlier)) = self.fresh.iter().find(|(other, _)| *other == call) else {
            self.fresh.push((call, events));
            return Ok(());
        };
        match (&earlier[0], &events[0]) {
            (
                HoldDecided { decision: first, .. } | VoteCast { decision: first, .. },
                HoldDecided { hold, decision, .. } | VoteCast { hold, decision, .. },
            ) => decision.repeats(first).then_some(()).ok_or(Refusal::Contradictory(hold.to_string())),
            (CallSettled { outcome: first, .. }, CallSettled { outcome, .. }) if first == outcome => Ok(()),
            _ => Err(Refusal::Contradictory(call.to_string())),
        }
    }

    /// Whether a person has said anything but no.
    pub(super) fn moves_a_call_on(&self) -> bool {
        self.fresh.iter().any(|(_, events)| {
            matches!(&events[0], Event::HoldDecided { decision, .. } if !matches!(decision, Decision::Deny { .. } | Decision::Abandon))
        })
    }

    /// A vote that falls short of its quorum leaves the call waiting.
    pub(super) fn answers(&self, call: &Call) -> bool {
        self.fresh.iter().any(|(id, events)| *id == call.id() && !matches!(events[0], Event::VoteCast { .. }))
    }

    /// Where the client's view resumes: where it says, or else at the end of the last run that
    /// still offered one of its answers. A repeat finds the same place, and so the same run.
    pub(super) fn view_start(&self, thread: &Thread, seen: Option<Position>) -> Position {
        let last_answered = self.repeated.iter().map(|&(_, at)| at).max().filter(|_| self.fresh.is_empty());
        let before = last_answered.unwrap_or(Position::MAX);
        let last_offer = || thread.runs.values().filter_map(|run| run.end).filter(|&end| end < before).max();
        // A snapshot is taken where a run ends.
        let first = thread.folded_from().max(thread.start() + 1);
        seen.filter(|&seen| seen < before).or_else(last_offer).unwrap_or(first)
    }

    /// Identifies the answers that were still wanted at `from`, however the client spelled them.
    pub(super) fn digest_since(&self, from: Position) -> Option<Digest> {
        let repeated = self.repeated.iter().filter(|&&(_, at)| at > from).map(|&(call, _)| call);
        let mut calls: Vec<_> = self.fresh.iter().map(|&(call, _)| call).chain(repeated).collect();
        calls.sort_unstable();
        calls.dedup();
        (!calls.is_empty()).then(|| Digest::of_bytes(format!("{calls:?}").as_bytes()))
    }
}

/// Refuses while anything waits for an answer.
pub(in crate::machine) fn check_is_answered(thread: &Thread) -> Result<(), Refusal> {
    check_nothing_waits(thread, &Sorted::default())
}

/// Text is never consent, so a new message may not pass over anything that waits for an answer.
pub(super) fn check_nothing_waits(thread: &Thread, sorted: &Sorted) -> Result<(), Refusal> {
    let (mut approvals, mut other_holds, mut functions) = (Vec::new(), Vec::new(), Vec::new());
    for call in thread.unsettled_calls().filter(|call| !sorted.answers(call)) {
        match thread.open_hold(call) {
            Some(hold) if hold.is_approval() => approvals.push(hold.id),
            Some(hold) => other_holds.push(hold.id),
            None if call.state == CallState::WithClient => functions.push(call.id()),
            None => {}
        }
    }
    let nothing_waits = approvals.is_empty() && other_holds.is_empty() && functions.is_empty();
    match nothing_waits {
        true if thread.has_frozen_call() => Err(Refusal::Frozen),
        true => Ok(()),
        false => Err(Refusal::Unanswered { approvals, other_holds, functions }),
    }
}
