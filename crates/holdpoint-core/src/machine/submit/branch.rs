//! Finds the requests that belong on a fork.

use super::answers::{Sorted, check_nothing_waits};
use super::submission::{Answer, Submission};
use crate::base::Position;
use crate::machine::context::Receipt;
use crate::record::{Continuity, ForkPoint, ThreadKind};
use crate::refusal::Refusal;
use crate::state::{Call, Status, Thread};

/// Sends the submission elsewhere if it continues from a run that the thread has gone on from.
pub(super) fn branch(
    thread: &Thread,
    submission: &Submission,
    sorted: &Sorted,
    seen: Option<Position>,
    continuity: &Continuity,
) -> Result<Option<Receipt>, Refusal> {
    let Some(seen) = seen else { return Ok(None) };
    // The new answers belong to this log, so the request cannot also be a branch.
    if let Some(call) = sorted.diverging.filter(|_| !sorted.fresh.is_empty()) {
        return Err(Refusal::AlreadySettled(call));
    }
    let has_moved_on = thread.root().entries().last().is_some_and(|entry| entry.at > seen);
    let must_not_grow =
        thread.header().kind == ThreadKind::Conversation || (submission.unstored && !thread.is_unstored());
    let is_new_branch =
        !submission.messages.is_empty() && sorted.fresh.is_empty() && (has_moved_on || must_not_grow);
    if !is_new_branch && sorted.diverging.is_none() {
        return Ok(None);
    }
    // A client's own function cannot be run twice by us, so a branch may answer one afresh.
    let brings_result = |call: &Call| {
        let is_for_it =
            |answer: &Answer| matches!(answer, Answer::Result { call: id, .. } if *id == call.id());
        submission.answers.iter().any(is_for_it)
    };
    let Some(position) = settled_point(thread, seen, brings_result) else {
        check_nothing_waits(thread, sorted)?;
        thread.check_is_not_in_doubt(continuity)?;
        return match thread.status() {
            Status::NeedsCredentials => Err(Refusal::NeedsCredentials),
            _ => Ok(Some(Receipt::Busy)),
        };
    };
    // Another result would have the rest of a reviewed workflow run again.
    let is_fixed =
        |call: &_| thread.calls[call].settled_at <= Some(position) || thread.has_review_before(position);
    if let Some(call) = sorted.diverging.filter(is_fixed) {
        return Err(Refusal::AlreadySettled(call));
    }
    Ok(Some(Receipt::Fork(ForkPoint { thread: thread.id(), position, history_end: Some(seen) })))
}

/// The first position from `position` on at which every call has settled, but for those exempt.
fn settled_point(
    thread: &Thread,
    mut position: Position,
    is_exempt: impl Fn(&Call) -> bool,
) -> Option<Position> {
    for call in thread.calls.values().filter(|call| !is_exempt(call)) {
        if call.proposed_at <= position {
            position = position.max(call.settled_at?);
        }
    }
    Some(position)
}
