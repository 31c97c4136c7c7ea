//! What follows from a state without any I/O, one record at a time.

use std::sync::Arc;

use serde_json::json;

use super::call_events::{cancel, hold_call, settle};
use super::context::Context;
use super::reply::parse_arguments;
use super::rule_check::{Clearance, Obstacle, check_arguments};
use super::{built_in, frames, freezes, outside, rule_check, store_rewind};
use crate::base::{Schema, Timestamp};
use crate::definition::{LoopSettings, Tool, ToolExecution};
use crate::policy::OnUnknown;
use crate::record::{
    CallMatching, Decision, Event, FrameKind, InputMode, InputRequest, Outcome, Subject, Terms,
};
use crate::state::{Call, CallState, CallerState, Hold, HoldStatus, OutsideCall, Provenance, Thread};

/// How often a tool that is declared safe to repeat is tried in all.
const MAX_AUTOMATIC_ATTEMPTS: u32 = 3;

/// The next record that is due, if any.
pub(super) fn next(thread: &Thread, context: &mut Context<'_>) -> Option<Event> {
    thread.check_is_here().ok()?;
    if let Some(event) =
        store_rewind::next(thread, context.continuity).or_else(|| outside::next(thread, context.now))
    {
        return Some(event);
    }
    let calls = thread.unsettled_calls().find_map(|call| step_call(thread, call, context));
    let frames = || {
        let mut live = thread.live.iter().filter(|_| thread.suspension().is_none());
        live.find_map(|path| frames::step(thread, path, context))
    };
    let runs = || {
        let mut open = thread.runs[thread.first_open_run.filter(|_| thread.is_at_rest())?..].values();
        open.any(|run| thread.must_end(run)).then_some(Event::RunsEnded)
    };
    calls.or_else(frames).or_else(runs)
}

fn step_call(thread: &Thread, call: &Call, context: &mut Context<'_>) -> Option<Event> {
    match (&call.state, call.cancelled) {
        (CallState::Delegated(frame), _) => built_in::conclude(call, thread.frame(frame)),
        (CallState::Dispatched, _) => call.awaited_until.filter(|until| *until <= context.now).map(|_| {
            settle(call, Outcome::Unknown { cause: "it was still running when its turn was stopped".into() })
        }),
        (_, Some(reason)) => Some(cancel(call, reason)),
        _ if thread.suspension().is_some() => pass_deadline(thread.open_hold(call)?, context.now),
        _ if call.awaited_preview().is_some() => None,
        (CallState::Proposed, _) => classify(thread, call, context),
        (CallState::Held(hold), _) => follow_decision(thread, thread.hold(*hold)?.0, call, context),
        (CallState::Released, _) => freezes::stop(thread, call, context),
        (CallState::Frozen, _) if freezes::stop(thread, call, context).is_none() => {
            thaw(thread, call, context)
        }
        (CallState::InCore, _) => Some(built_in::run(thread, call, context)),
        (CallState::Asking, _) => Some(match call.input.as_ref()?.unanswered() {
            Some(request) => hold_call(thread, call, question(request, call), Terms::default(), context),
            None => Event::CallReleased { call: call.id(), rule: None },
        }),
        (CallState::Lost(cause), _) => Some(after_loss(thread, call, cause, context)),
        (CallState::Parked, _) => {
            thread.approval_of_parked(call)?.is_overdue(context.now).then(|| settle(call, Outcome::Expired))
        }
        _ => None,
    }
}

/// The words are the server's, so the payload says who is asking, and for what call.
fn question(request: &InputRequest, call: &Call) -> Subject {
    let mut payload = json!({
        "call_id": call.id(),
        "server": call.server(),
        "tool": call.tool_name(),
        "arguments": call.arguments(),
    });
    let schema = match &request.mode {
        InputMode::Form(schema) => {
            payload["mode"] = "form".into();
            schema.clone()
        }
        InputMode::Url(url) => {
            (payload["mode"], payload["url"]) = ("url".into(), url.as_str().into());
            Arc::new(Schema::new(json!({ "type": "boolean", "const": true })))
        }
    };
    Subject::Question { question: request.message.clone(), payload, schema }
}

/// The record of the next of an open hold's deadlines that has passed. One that has expired troubles nobody.
fn pass_deadline(hold: &Hold, now: Timestamp) -> Option<Event> {
    if hold.is_overdue(now) {
        return Some(Event::HoldExpired { hold: hold.id });
    }
    let reminder = hold.reminder().filter(|time| *time <= now).map(|_| Event::HoldReminded { hold: hold.id });
    let escalation = hold.next_escalation().filter(|after| hold.opened.after(*after) <= now);
    reminder.or(escalation.map(|after| Event::HoldEscalated { hold: hold.id, after }))
}

fn follow_decision(thread: &Thread, hold: &Hold, call: &Call, context: &Context<'_>) -> Option<Event> {
    match hold.status() {
        HoldStatus::Open => return pass_deadline(hold, context.now),
        HoldStatus::Expired => return Some(settle(call, Outcome::Expired)),
        _ => {}
    }
    let outcome = match (hold.decision()?, &hold.subject) {
        (Decision::Approve { .. }, Subject::PlanReview) => {
            Outcome::Answered { value: json!({ "action": "approve" }) }
        }
        _ if thread.outside_call().is_some_and(|outside| outside.approved_untold().is_some()) => return None,
        (Decision::Approve { .. } | Decision::Retry, _) => {
            return release(thread, call, Clearance::default(), context);
        }
        (Decision::Revise { feedback }, _) => {
            Outcome::Answered { value: json!({ "action": "revise", "feedback": feedback }) }
        }
        (Decision::Answer { value }, _) => Outcome::Answered { value: value.clone() },
        (Decision::Deny { reason }, _) => Outcome::Denied { reason: reason.clone() },
        (Decision::Substitute { value }, _) => Outcome::Substituted { value: value.clone() },
        (Decision::SubstituteError { error }, _) => Outcome::SubstitutedError { error: error.clone() },
        (Decision::Abandon, Subject::UnknownOutcome { cause }) => Outcome::Unknown { cause: cause.clone() },
        (Decision::Abandon, _) => return None,
    };
    Some(settle(call, outcome))
}

fn classify(thread: &Thread, call: &Call, context: &mut Context<'_>) -> Option<Event> {
    let tool = call.tool(context.definitions);
    if let Some(binding) = tool.and_then(|tool| rule_check::bind(thread, call, tool, context)) {
        return Some(binding);
    }
    let tool = match validate(call, tool) {
        Ok(tool) => tool,
        Err(problem) => return Some(settle(call, Outcome::Invalid { problem })),
    };
    let max_repeats = || loop_settings(call, context).max_repeats_after_denial;
    match rule_check::check(thread, call, tool, context) {
        Err(Obstacle::Forbidden(rule)) => Some(settle(call, Outcome::Forbidden { rule })),
        _ if is_over_limit(thread, call, context) => Some(settle(call, Outcome::OverLimit)),
        Ok(clearance) => release(thread, call, clearance, context),
        Err(_) if times_turned_down(thread, call) > max_repeats() => Some(settle(call, Outcome::Repeated)),
        Err(obstacle) => Some(obstacle.resolve(thread, call, tool, None, context)),
    }
}

/// What follows for a frozen call once no freeze matches it.
fn thaw(thread: &Thread, call: &Call, context: &mut Context<'_>) -> Option<Event> {
    // A gateway's caller that went away untold may believe that the call failed.
    let is_gone = |outside: OutsideCall<'_>| outside.caller_state() == CallerState::Gone;
    if !call.runs_in_caller() && !call.may_have_acted() && thread.outside_call().is_some_and(is_gone) {
        return Some(settle(call, Outcome::Lapsed));
    }
    let tool = call.tool(context.definitions)?;
    Some(match rule_check::check(thread, call, tool, context) {
        // The gate takes from its budgets, since its caller may have given up and never claim it.
        Ok(_) => Event::CallReleased { call: call.id(), rule: None },
        Err(obstacle) => obstacle.resolve(thread, call, tool, None, context),
    })
}

/// A call counts towards the limit when it is made, unless it is known not to have run.
fn is_over_limit(thread: &Thread, call: &Call, context: &Context<'_>) -> bool {
    let setup = &context.definitions[&call.member.setup_id];
    let limit = setup.agent(&setup.manifest().lead).and_then(|lead| lead.loop_settings.max_tool_calls);
    let Some(limit) = limit.filter(|_| call.is_outbound()) else { return false };
    let since = thread.root().started_at.min(call.proposed_at);
    let recent = thread.calls.values().rev().take_while(|other| other.proposed_at >= since);
    let earlier = recent.skip_while(|other| other.id() != call.id()).skip(1);
    let counts = |other: &&Call| other.is_outbound() && !other.outcome().is_some_and(Outcome::denies_running);
    earlier.filter(counts).count() >= limit as usize
}

fn validate<'a>(call: &Call, tool: Option<&'a Tool>) -> Result<&'a Tool, String> {
    let tool = tool.ok_or_else(|| format!("there is no tool named {:?}", call.made.name))?;
    if let Some(text) = &call.malformed {
        parse_arguments(text)?;
    }
    // A client runs its own function, so a schema that we cannot read is its affair.
    if !(call.runs_in_client() && tool.spec.schema.defect().is_some()) {
        check_arguments(call, tool)?;
    }
    Ok(tool)
}

/// How often a person has denied or edited this very call since the user last spoke.
fn times_turned_down(thread: &Thread, call: &Call) -> u32 {
    let since = thread.root().last_user_message();
    let recent = thread.calls.values().rev().take_while(|earlier| earlier.proposed_at > since);
    let same =
        recent.filter(|earlier| earlier.name == call.name && earlier.made.arguments == call.made.arguments);
    same.map(|earlier| u32::from(earlier.was_turned_down())).sum()
}

fn release(thread: &Thread, call: &Call, clearance: Clearance, context: &Context<'_>) -> Option<Event> {
    let is_first =
        || thread.unsettled_calls().find(|other| other.frame == call.frame).map(Call::id) == Some(call.id());
    let may_go = loop_settings(call, context).tool_execution == ToolExecution::Concurrent || is_first();
    let released =
        Event::CallReleased { call: call.id(), rule: clearance.rule.filter(|_| !call.is_outbound()) };
    may_go.then(|| clearance.reservation.unwrap_or(released))
}

fn after_loss(thread: &Thread, call: &Call, cause: &str, context: &mut Context<'_>) -> Event {
    let declared = call.tool(context.definitions).and_then(|tool| context.policy.options(tool)?.on_unknown);
    let has_key = |outside: OutsideCall<'_>| matches!(outside.origin.matching, CallMatching::Key(_));
    let asks = match declared {
        // Without a key, no caller could come back to this call for a person's answer.
        _ if call.runs_in_caller() && !thread.outside_call().is_some_and(has_key) => false,
        _ if matches!(call.provenance, Provenance::Imported | Provenance::Rewound) => true,
        Some(OnUnknown::Retry)
            if call.losses < MAX_AUTOMATIC_ATTEMPTS && context.continuity.doubt.is_none() =>
        {
            return Event::CallReleased { call: call.id(), rule: None };
        }
        Some(OnUnknown::Ask) => true,
        Some(OnUnknown::TellModel) => false,
        // Its server has forgotten a question, and the person who answered it should not find the call gone.
        None if call.has_asked && call.rounds > 0 && call.input.is_none() => true,
        Some(OnUnknown::Retry) | None => {
            // A workflow's own call has no model that could be told.
            call.is_gated() || thread.frame(&call.frame).is_some_and(|frame| frame.kind == FrameKind::Step)
        }
    };
    if asks {
        let terms = rule_check::terms_after_loss(thread, call, context);
        hold_call(thread, call, Subject::UnknownOutcome { cause: cause.into() }, terms, context)
    } else {
        settle(call, Outcome::Unknown { cause: cause.into() })
    }
}

fn loop_settings(call: &Call, context: &Context<'_>) -> LoopSettings {
    let agent = context.definitions[&call.member.setup_id].agent(&call.member.name);
    agent.map(|agent| agent.loop_settings).unwrap_or_default()
}
