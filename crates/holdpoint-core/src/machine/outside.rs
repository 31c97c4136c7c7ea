//! What the caller of an outside call can do. Rules, holds and the gate treat the call like any other.

use std::sync::Arc;

use serde_json::Value;

use super::call_events::{lose, settle};
use super::context::Context;
use super::dispatch;
use super::report::{Availability, CallReport};
use crate::base::{CallId, Digest, Timestamp, comparable};
use crate::definition::Setup;
use crate::model::{Arguments, ToolCall, ToolOutput};
use crate::policy::RuleInput;
use crate::record::{
    Author, CallOrigin, CancelReason, Event, FrameKind, Outcome, Proposal, ThreadKind, ToolName, Waiter,
};
use crate::refusal::Refusal;
use crate::state::{CallState, CallerState, OutsideCall, Thread};

/// How many of a caller's requests one call keeps track of, so that a loop cannot grow its log without end.
const MAX_REQUESTS: usize = 100;

/// A call of an agent that runs elsewhere.
#[derive(Clone, Debug)]
pub struct OutsideProposal {
    /// One that [`Setup::external`] made.
    pub setup: Setup,
    /// The call's arguments.
    pub arguments: Arguments,
    /// Where it comes from.
    pub origin: Arc<CallOrigin>,
    /// Who makes it.
    pub by: Author,
}

/// Something that the caller of an outside call tells its thread.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "a variant's fields are described by their types")]
pub enum CallerCommand {
    /// Makes the call, in a new thread.
    Propose(Arc<OutsideProposal>),
    /// Checks that the call is this one.
    Repeat { setup: Setup, arguments: Arc<Arguments> },
    /// A request waits for the call's result, and so wants the call sent if it has been approved.
    Wait(Waiter),
    /// A request is about to be answered with the call as it stands.
    Tell { waiter: Digest },
    /// A request has ended without an answer.
    Leave { waiter: Digest, has_cancelled: bool },
    /// Every request that waits has been cut off.
    LeaveAll,
    /// Asks for leave to run the call.
    Claim { worker: Digest },
    /// The same, but only if the call is ready as it was proposed. It is never refused.
    ClaimIfReady { worker: Digest },
    /// Says what came of running it.
    Report { worker: Digest, output: ToolOutput },
    /// Takes back a call that nobody has claimed.
    Withdraw { by: Author },
}

pub(super) fn admit(
    thread: &Thread,
    command: CallerCommand,
    context: &mut Context<'_>,
) -> Result<Vec<Event>, Refusal> {
    let outside = match (thread.outside_call(), &command) {
        (Some(outside), _) => outside,
        (None, CallerCommand::Propose(proposal)) => return propose(thread, proposal, context),
        (None, _) => return Err(Refusal::NoOutsideCall),
    };
    let call = outside.call;
    Ok(match command {
        CallerCommand::Propose(_) => return Err(Refusal::KeyReused),
        CallerCommand::Repeat { setup, arguments } => {
            let is_same = call.name == Some(ToolName::of(setup.external_tool()))
                && comparable(&call.made.arguments) == comparable(&arguments);
            is_same.then(Vec::new).ok_or(Refusal::KeyReused)?
        }
        CallerCommand::Wait(waiter) => wait(thread, outside, waiter, context.now),
        CallerCommand::Tell { waiter } => {
            outside.must_record_answer(waiter).then_some(Event::CallerTold { waiter }).into_iter().collect()
        }
        CallerCommand::Leave { waiter, has_cancelled } => {
            // This also takes back an answer that was stored, and then not sent or ignored.
            let is_news = match has_cancelled {
                true => outside.knows_request(waiter) && !outside.is_cancelled_by(waiter),
                false => outside.counts_on(waiter),
            };
            is_news.then_some(Event::CallerLeft { waiter, has_cancelled }).into_iter().collect()
        }
        CallerCommand::LeaveAll => {
            let waiters = outside.waiters().filter(|_| call.outcome().is_none());
            waiters.map(|(waiter, _)| Event::CallerLeft { waiter, has_cancelled: false }).collect()
        }
        CallerCommand::Claim { worker } => claim(thread, outside, worker, context)?,
        CallerCommand::ClaimIfReady { .. } if call.is_edited => Vec::new(),
        CallerCommand::ClaimIfReady { worker } => claim(thread, outside, worker, context).unwrap_or_default(),
        CallerCommand::Report { worker, output } => report(thread, outside, worker, output)?,
        CallerCommand::Withdraw { .. } if call.is_in_doubt => return Err(Refusal::MayHaveRun(call.id())),
        CallerCommand::Withdraw { .. } if call.attempts > 0 => {
            return Err(Refusal::AlreadyClaimed(call.id()));
        }
        CallerCommand::Withdraw { .. } if call.outcome().is_some() => Vec::new(),
        CallerCommand::Withdraw { by } => vec![Event::TurnCancelled { by, reason: CancelReason::Withdrawn }],
    })
}

/// The record that a deadline has made due, if any.
pub(super) fn next(thread: &Thread, now: Timestamp) -> Option<Event> {
    let outside = thread.outside_call()?;
    if let Some((_, waiter)) = outside.next_to_go().filter(|(time, _)| *time <= now) {
        return Some(Event::CallerLeft { waiter, has_cancelled: false });
    }
    is_overdue(outside, now).then(|| match outside.origin.timeout {
        Some(timeout) if outside.call.state == CallState::Dispatched => {
            lose(outside.call, format!("no report came within {timeout:?}"))
        }
        _ => settle(outside.call, Outcome::Lapsed),
    })
}

fn is_overdue(outside: OutsideCall<'_>, now: Timestamp) -> bool {
    outside.deadline().is_some_and(|deadline| deadline <= now)
}

/// A model is told of arguments that do not fit, in a record. A caller is refused, and nothing is stored.
fn propose(
    thread: &Thread,
    proposal: &OutsideProposal,
    context: &mut Context<'_>,
) -> Result<Vec<Event>, Refusal> {
    let OutsideProposal { setup, arguments, origin, by } = proposal;
    if thread.header().kind != ThreadKind::Call || thread.turn() > 0 {
        return Err(Refusal::NoOutsideCall);
    }
    let (agent, tool) = (&setup.manifest().lead, setup.external_tool());
    let id = CallId::mint(thread.id(), context.entropy);
    let input =
        RuleInput { tool, arguments, agent, caller: by, tenant: &thread.header().tenant, now: context.now };
    if let Ok(bound) = context.policy.bindings(&input, id) {
        let whole = arguments.clone().into_iter().chain(bound).collect();
        tool.spec.schema.check(&Value::Object(whole)).map_err(Refusal::InvalidArguments)?;
    }
    let (provider_id, name, arguments) = (String::new(), tool.alias.clone(), arguments.clone());
    let call = Arc::new(ToolCall { id, provider_id, name, arguments, is_custom: false, native: None });
    let started = Event::TurnStarted {
        setup_id: setup.digest(),
        name: agent.clone(),
        kind: FrameKind::External,
        by: by.clone(),
        generation: context.continuity.generation,
        new_definitions: Vec::new(),
    };
    let proposal = Proposal { call, tool: Some(ToolName::of(tool)), malformed: None };
    Ok(vec![started, Event::CallProposed { proposal, origin: origin.clone() }])
}

/// Once a caller has been told, nothing depends on whether it still waits, so its later requests leave no record.
fn wait(thread: &Thread, outside: OutsideCall<'_>, waiter: Waiter, now: Timestamp) -> Vec<Event> {
    let call = outside.call;
    if call.outcome().is_some() || call.runs_in_caller() || outside.is_cancelled_by(waiter.id) {
        return Vec::new();
    }
    let matters = outside.caller_state() != CallerState::Told && outside.request_count() < MAX_REQUESTS;
    let is_recorded = !outside.knows_request(waiter.id) && (matters || call.state == CallState::Parked);
    // Only a request that is on record is missed when it goes.
    let is_wanted = (is_recorded || outside.is_awaited_by(waiter.id))
        && outside.approved_untold().is_some()
        && !is_overdue(outside, now)
        && thread.suspension().is_none();
    let released = is_wanted.then(|| Event::CallReleased { call: call.id(), rule: None });
    is_recorded.then_some(Event::CallerWaits(waiter)).into_iter().chain(released).collect()
}

/// The claim is the call's dispatch. The gate may still hold the call back, so only the next state says who won.
fn claim(
    thread: &Thread,
    outside: OutsideCall<'_>,
    worker: Digest,
    context: &mut Context<'_>,
) -> Result<Vec<Event>, Refusal> {
    let call = outside.call;
    let tool = call.tool(context.definitions).filter(|_| call.runs_in_caller());
    match tool {
        _ if outside.is_claimed_by(worker) || is_overdue(outside, context.now) => Ok(Vec::new()),
        Some(tool) if call.state == CallState::Released => {
            let ready = Availability::Ready { host: tool.host.clone(), spec: tool.spec.clone() };
            Ok(dispatch::gate(thread, call.id(), ready, Some(worker), context))
        }
        _ => Err(outside.why_not_claimable()),
    }
}

fn report(
    thread: &Thread,
    outside: OutsideCall<'_>,
    worker: Digest,
    output: ToolOutput,
) -> Result<Vec<Event>, Refusal> {
    let call = outside.call;
    let attempt = outside.attempt_of(worker).ok_or(Refusal::NotClaimed(call.id()))?;
    let is_same = |outcome: &Outcome| matches!(outcome, Outcome::Returned(recorded) if **recorded == output);
    // After a retry, the result that settled the call may be another worker's.
    let is_own = |outcome: &&Outcome| {
        matches!(outcome, Outcome::Returned(_)) && (call.attempts == 1 || is_same(outcome))
    };
    match outside.late_result(attempt).or(call.outcome().filter(is_own)) {
        Some(recorded) if is_same(recorded) => Ok(Vec::new()),
        Some(_) => Err(Refusal::AlreadySettled(call.id())),
        None => Ok(dispatch::conclude(thread, call.id(), attempt, CallReport::Returned(output))
            .into_iter()
            .collect()),
    }
}
