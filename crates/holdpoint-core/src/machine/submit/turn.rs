//! Whether a request starts a turn, and what must be closed first.

use super::answers::{Sorted, check_nothing_waits};
use super::submission::{Submission, Supersede};
use crate::machine::call_events;
use crate::record::{CancelReason, Event, FrameKind};
use crate::refusal::Refusal;
use crate::state::{Call, CallState, Content, FrameState, Thread};

pub(super) fn starts_turn(thread: &Thread, submission: &Submission, sorted: &Sorted) -> bool {
    let root = thread.root();
    let is_agents = root.kind == FrameKind::Agent && submission.lead_kind() == Some(FrameKind::Agent);
    // A client that runs its own loop changes tools and instructions between its results. A turn
    // that waits for a person, though, finishes on the definitions that the person was shown.
    let continues_own_loop = sorted.fresh.iter().any(|(call, _)| {
        let is_plain = || is_agents && thread.batch_of(*call).is_some_and(|batch| !batch.has_holds());
        thread.calls[call].runs_in_client() && (!root.is_in_turn() || is_plain())
    });
    let has_unanswered_seed = root.entries().last().is_some_and(|entry| {
        matches!(entry.content, Content::Given(_))
            && (root.state == FrameState::New || (!root.is_in_turn() && entry.at > root.started_at))
    });
    submission.has_new_input() || continues_own_loop || has_unanswered_seed
}

/// The events that must come before a new turn's, or why there cannot be one.
pub(super) fn close_previous_turn(
    thread: &Thread,
    submission: &Submission,
    sorted: &Sorted,
) -> Result<Vec<Event>, Refusal> {
    let starts_workflow = submission.lead_kind() == Some(FrameKind::Workflow);
    if let Some(keep) = submission.rewind {
        let end = thread.end_of_entries(keep);
        let has_sent = thread.calls.values().any(|call| call.attempts > 0 && call.proposed_at > end);
        if keep > thread.root().entries().len()
            || (starts_workflow && submission.messages.is_empty() && has_sent)
        {
            return Err(Refusal::WouldRepeat);
        }
    }
    let cancel =
        || Ok(vec![Event::TurnCancelled { by: submission.by.clone(), reason: CancelReason::Superseded }]);
    // An agent takes a message after its batch. Nothing else can go on beside a new turn.
    let is_agents_turn = thread.root().kind == FrameKind::Agent && !starts_workflow && thread.live.len() == 1;
    // A cancel would throw away an answer that came with the message.
    let keeps_answers = submission.rewind.is_none() && sorted.moves_a_call_on();
    match (check_nothing_waits(thread, sorted), submission.supersede) {
        (Ok(()), _) => {}
        (Err(_), Supersede::Everything) if keeps_answers => {}
        (Err(_), Supersede::Everything) => return cancel(),
        (Err(Refusal::Unanswered { approvals, other_holds, .. }), Supersede::Functions)
            if approvals.is_empty() && other_holds.is_empty() => {}
        (Err(refusal), _) => return Err(refusal),
    }
    if !thread.root().is_in_turn() || (is_agents_turn && submission.rewind.is_none()) {
        let waits = |call: &&Call| thread.open_hold(call).is_some() || call.state == CallState::WithClient;
        let unanswered = thread.unsettled_calls().filter(|call| !sorted.answers(call)).filter(waits);
        return Ok(unanswered.map(|call| call_events::cancel(call, CancelReason::Superseded)).collect());
    }
    // Whoever types "go on" after a failure does not mean the workflow to begin again with that for its task.
    let can_go_on = submission.supersede != Supersede::Nothing
        && submission.rewind.is_none()
        && (thread.root().kind == FrameKind::Workflow || thread.live.len() > 1)
        && thread.failure().is_some();
    if sorted.fresh.is_empty() && !can_go_on { cancel() } else { Err(Refusal::MidWorkflow) }
}
