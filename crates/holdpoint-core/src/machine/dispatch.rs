//! The single point at which a call is allowed out, and what is made of its result.

use std::sync::Arc;

use super::call_events::{doubt, lose, settle};
use super::context::Context;
use super::previews::{self, Recheck};
use super::report::{Availability, CallReport};
use super::rule_check::{Obstacle, check_arguments};
use super::{freezes, rule_check, store_rewind};
use crate::base::{CallId, Digest, is_too_deep};
use crate::definition::{Host, Tool};
use crate::model::{Part, ToolOutput};
use crate::record::{Event, InputRound, Outcome};
use crate::state::{Call, CallState, CallerState, Hold, Thread};

/// How often a server may ask for input in one call.
const MAX_INPUT_ROUNDS: u32 = 10;

/// Checks a released call against the freezes, the rules, their budgets and the tool as they are now. No other code
/// writes [`Event::CallDispatched`]. A call that its caller runs comes with the `worker` that claims it.
pub(super) fn gate(
    thread: &Thread,
    id: CallId,
    availability: Availability,
    worker: Option<Digest>,
    context: &mut Context<'_>,
) -> Vec<Event> {
    let mut reservation = None;
    let verdict = judge(thread, id, availability, worker, &mut reservation, context);
    reservation.into_iter().chain(verdict).collect()
}

fn judge(
    thread: &Thread,
    id: CallId,
    availability: Availability,
    worker: Option<Digest>,
    reservation: &mut Option<Event>,
    context: &mut Context<'_>,
) -> Option<Event> {
    let call = thread.call(id).filter(|call| {
        call.state == CallState::Released && call.cancelled.is_none() && call.awaited_preview().is_none()
    })?;
    if call.runs_in_caller() != worker.is_some()
        || thread.suspension().is_some()
        || store_rewind::next(thread, context.continuity).is_some()
    {
        return None;
    }
    if let Some(frozen) = freezes::stop(thread, call, context) {
        return Some(frozen);
    }
    let known = call.tool(context.definitions)?;
    if let Some(binding) = rule_check::bind(thread, call, known, context) {
        return Some(binding);
    }
    let is_forbidden = || match rule_check::check(thread, call, known, context) {
        Err(Obstacle::Forbidden(rule)) => Some(settle(call, Outcome::Forbidden { rule })),
        _ => None,
    };
    // Rules may rest on a tool's annotations, so they see it as its server describes it now.
    let tool = match availability {
        Availability::NeedsCredentials => return is_forbidden().or(Some(Event::CallParked { call: id })),
        Availability::Unauthorised(cause) => return is_forbidden().or(Some(await_credentials(call, cause))),
        Availability::Missing(cause) => return is_forbidden().or(Some(not_sent(call, cause))),
        Availability::Ready { host, spec } => Tool { host, spec, ..known.clone() },
    };
    let is_same = tool.host == known.host
        && (Arc::ptr_eq(&tool.spec, &known.spec) || tool.spec.schema == known.spec.schema);
    if (!is_same || call.bound.is_some())
        && let Err(problem) = check_arguments(call, &tool)
    {
        let problem = format!("the tool has changed, and {problem}");
        return Some(settle(call, Outcome::Invalid { problem }));
    }
    let mut checked = rule_check::check(thread, call, &tool, context);
    if checked.is_ok() && !call.approvers.is_empty() {
        let verdict = || Box::new(context.policy.verdict(&context.rule_input(thread, call, &tool)));
        match previews::recheck(thread, call, &tool, context) {
            _ if !is_same => checked = Err(Obstacle::Unapproved(verdict())),
            Recheck::Passed => {}
            Recheck::Due => return previews::want(call, &tool, context),
            Recheck::Failed(reason) => checked = Err(Obstacle::Outdated(verdict(), reason)),
        }
    }
    Some(match checked {
        Err(obstacle) => {
            obstacle.resolve(thread, call, &tool, (!is_same).then(|| Arc::new(tool.clone())), context)
        }
        Ok(clearance) => {
            *reservation = clearance.reservation;
            Event::CallDispatched { call: id, worker, rule: clearance.rule }
        }
    })
}

pub(super) fn conclude(thread: &Thread, id: CallId, attempt: u32, report: CallReport) -> Option<Event> {
    let call = thread.call(id)?;
    let is_awaited = call.state == CallState::Dispatched && call.attempts == attempt;
    let outcome = match report {
        CallReport::Returned(output) => Outcome::Returned(Arc::new(storable(output))),
        CallReport::Rejected { code, message } => Outcome::Rejected { code, message },
        CallReport::InputRequired(round) => return is_awaited.then(|| ask(call, round)),
        CallReport::Forgotten(words) => return is_awaited.then(|| forget_input(call, &words)),
        CallReport::NotRun(cause) => return is_awaited.then(|| not_sent(call, cause)),
        CallReport::Unauthorised(cause) => return is_awaited.then(|| await_credentials(call, cause)),
        CallReport::Lost(cause) => return is_awaited.then(|| lose(call, cause)),
    };
    // Any attempt's success tells what happened. An error says nothing of the attempts after it.
    let is_success = matches!(&outcome, Outcome::Returned(output) if !output.is_error);
    let is_asked_about = thread.open_hold(call).is_some_and(Hold::is_unknown_outcome);
    let is_being_repeated = call.losses > 0
        && matches!(
            call.state,
            CallState::Released | CallState::Parked | CallState::Frozen | CallState::Dispatched
        );
    let ends_doubt = if is_success {
        is_asked_about || is_being_repeated
    } else {
        is_asked_about && attempt == call.attempts
    };
    Some(if is_awaited || ends_doubt {
        Event::CallSettled { call: id, outcome }
    } else {
        Event::ResultCameLate { call: id, attempt, outcome }
    })
}

fn ask(call: &Call, round: Arc<InputRound>) -> Event {
    if call.rounds < MAX_INPUT_ROUNDS {
        return Event::InputRequired { call: call.id(), round };
    }
    let cause = format!("the server asked for input more than {MAX_INPUT_ROUNDS} times");
    lose(call, cause)
}

/// The server may have acted before it asked, so starting afresh is a repeat, which somebody must ask for.
fn forget_input(call: &Call, words: &str) -> Event {
    let cause = format!(
        "its server stopped to ask for input, and now refuses the answer, so a retry starts the call afresh. \
         The server said: {}",
        words.trim_end_matches('.')
    );
    Event::CallLost { call: call.id(), cause, starts_afresh: true }
}

/// What a person has put into a call is worth waiting for. Of any other call the model is told.
fn await_credentials(call: &Call, cause: String) -> Event {
    if call.has_asked { Event::CallParked { call: call.id() } } else { not_sent(call, cause) }
}

/// Each passes the gate again, so one that still lacks its credentials is parked again.
pub(super) fn retry_parked(thread: &Thread, servers: &[String], context: &Context<'_>) -> Vec<Event> {
    // A gateway's caller that went away untold may believe that the call failed. Its next request releases it.
    let is_gone = thread.outside_call().is_some_and(|outside| outside.caller_state() == CallerState::Gone);
    let is_theirs =
        |tool: &Tool| matches!(tool.host, Host::Configured { .. }) && servers.contains(&tool.label);
    let is_due = |call: &&Call| {
        call.state == CallState::Parked
            && call.tool(context.definitions).is_some_and(is_theirs)
            && (!is_gone || call.may_have_acted())
            && !thread.approval_of_parked(call).is_some_and(|hold| hold.is_overdue(context.now))
    };
    let calls = thread.unsettled_calls().filter(|_| thread.suspension().is_none());
    calls.filter(is_due).map(|call| Event::CallReleased { call: call.id(), rule: None }).collect()
}

/// A repeat that cannot be sent leaves the first attempt as uncertain as it was.
fn not_sent(call: &Call, cause: String) -> Event {
    match doubt(call) {
        None => settle(call, Outcome::NotRun { cause }),
        Some(doubt) => lose(call, format!("{doubt}, and it could not be sent again: {cause}")),
    }
}

/// Turns JSON that nests too deeply to be read back into its text.
fn storable(mut output: ToolOutput) -> ToolOutput {
    let others = output.parts.iter_mut().filter_map(|part| match part {
        Part::Other { data, .. } => Some(data),
        Part::Text(_) | Part::Image(_) | Part::File { .. } => None,
    });
    for value in
        others.chain(&mut output.structured).chain(&mut output.meta).filter(|value| is_too_deep(value))
    {
        *value = value.to_string().into();
    }
    output
}
