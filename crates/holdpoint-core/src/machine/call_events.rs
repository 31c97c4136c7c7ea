//! The events that settle or hold a call, whichever step decides on them.

use super::context::Context;
use crate::base::HoldId;
use crate::record::{CancelReason, Event, Outcome, Subject, Terms};
use crate::state::{Call, CallState, Thread};

/// Why a call may have had effects although it has no result.
pub(super) fn doubt(call: &Call) -> Option<&'static str> {
    let doubt = if call.losses > 0 { "its result was lost" } else { "its server stopped to ask for input" };
    call.may_have_acted().then_some(doubt)
}

/// Settles a call, and never says that it did not run if it may have.
pub(super) fn settle(call: &Call, mut outcome: Outcome) -> Event {
    let lost_commits = call.is_in_doubt.then_some("the store may have lost the record of its being sent");
    if let Some(doubt) = doubt(call).or(lost_commits).filter(|_| outcome.denies_running()) {
        outcome = Outcome::Unknown { cause: format!("{doubt}, and it was not sent again") };
    }
    Event::CallSettled { call: call.id(), outcome }
}

pub(super) fn lose(call: &Call, cause: String) -> Event {
    Event::CallLost { call: call.id(), cause, starts_afresh: false }
}

pub(super) fn hold_call(
    thread: &Thread,
    call: &Call,
    subject: Subject,
    terms: Terms,
    context: &mut Context<'_>,
) -> Event {
    Event::HoldOpened { hold: HoldId::mint(thread.id(), context.entropy), call: call.id(), subject, terms }
}

pub(super) fn cancel(call: &Call, reason: CancelReason) -> Event {
    let cause = match reason {
        CancelReason::Stopped => "a person cancelled the turn",
        CancelReason::Superseded => "the user sent a new message instead",
        CancelReason::SafetyStop => "the provider's safety system stopped the turn",
        CancelReason::Withdrawn => "its caller withdrew it",
        CancelReason::Abandoned => "its workflow ended first",
    };
    if call.state == CallState::WithClient {
        let cause = format!("the client had not sent its result when {cause}");
        return settle(call, Outcome::Unknown { cause });
    }
    settle(call, Outcome::NotRun { cause: cause.into() })
}
