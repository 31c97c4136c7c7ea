//! What each kind of frame does next.
//!
//! A workflow keeps no state of its own beyond the frames that it has started. Its next step is a
//! function of them, and is one record, so a crash can fall between any two.

mod active;
mod agent;
mod graph;
mod magentic;
mod team;

use self::active::ActiveFrame;
pub(super) use self::active::member_task;
pub use self::magentic::TeamProgress;
use super::context::Context;
use crate::base::lenient;
use crate::definition::{Role, Workflow};
use crate::record::{Ending, Event, FrameKind, FramePath, FrameStart, Outcome, Task};
use crate::state::{Call, CallState, Frame, FrameState, Thread};

/// The next record that an active frame has due, if any.
pub(super) fn step(thread: &Thread, path: &FramePath, context: &mut Context<'_>) -> Option<Event> {
    next(thread, path, context).filter(|event| match event {
        // Whoever learns that a workflow has ended may run it again, so every call's fate must be known first.
        Event::FrameEnded { frame, .. } => !has_call_in_doubt(thread, frame),
        _ => true,
    })
}

fn has_call_in_doubt(thread: &Thread, top: &FramePath) -> bool {
    let may_have_acted = |call: &Call| call.state == CallState::Dispatched || call.may_have_acted();
    let is_awaited =
        |call: &Call| call.frame.is_within(top) && call.cancelled.is_none() && may_have_acted(call);
    // Such a step is about to end, and to pass its doubt on.
    let is_abandoned = |(path, frame): (&FramePath, &Frame)| {
        path != top
            && path.is_within(top)
            && matches!(outcome_of_step(thread, frame), Some(Outcome::Unknown { .. }))
    };
    thread.unsettled_calls().any(is_awaited) || thread.live_frames().any(is_abandoned)
}

fn outcome_of_step<'a>(thread: &'a Thread, frame: &'a Frame) -> Option<&'a Outcome> {
    let entry = frame.entries().first().filter(|_| frame.kind == FrameKind::Step)?;
    thread.calls_in(entry.calls()).next()?.outcome()
}

fn next(thread: &Thread, path: &FramePath, context: &mut Context<'_>) -> Option<Event> {
    let frame = &thread.frames[path];
    let member =
        frame.member.as_ref().filter(|_| frame.state == FrameState::Active && thread.has_settled(path))?;
    let setup = &context.definitions[&member.setup_id];
    let active =
        &mut ActiveFrame { thread, path, frame, member: &member.name, setup, entropy: context.entropy };
    match (frame.kind, setup.role(&member.name)) {
        (FrameKind::Step, _) => Some(finish_step(active)),
        (FrameKind::External, _) => Some(active.end_with(ending_of_outside_call(thread), None)),
        (FrameKind::Agent, Some(Role::Agent(agent))) => agent::step(active, agent),
        (FrameKind::Workflow, Some(Role::Workflow(workflow))) => match &**workflow {
            Workflow::Graph(graph) => graph::step(active, graph),
            Workflow::Sequential { participants } => team::sequential(active, participants),
            Workflow::Concurrent { participants, aggregator } => {
                team::concurrent(active, participants, aggregator.as_ref())
            }
            Workflow::Handoff(handoff) => team::handoff(active, handoff),
            Workflow::GroupChat(chat) => team::group_chat(active, chat),
            Workflow::Magentic(team) => magentic::step(active, team),
        },
        _ => Some(active.end(Ending::Failed, format!("{:?} is not defined as the log says", member.name))),
    }
}

fn ending_of_outside_call(thread: &Thread) -> Ending {
    match thread.outside_call().and_then(|outside| outside.call.outcome()) {
        Some(Outcome::Denied { .. } | Outcome::Forbidden { .. }) => Ending::Denied,
        Some(Outcome::Expired | Outcome::Lapsed) => Ending::Expired,
        Some(Outcome::Unknown { .. }) => Ending::OutcomeUnknown,
        Some(outcome) if !outcome.denies_running() => Ending::Answered,
        _ => Ending::Failed,
    }
}

fn finish_step(active: &mut ActiveFrame<'_>) -> Event {
    if let Some(FrameStart { task: Task::Value(value), .. }) = active.frame.start.as_deref() {
        return active.end(Ending::Answered, value.clone());
    }
    let (ending, value) = match outcome_of_step(active.thread, active.frame) {
        Some(Outcome::Answered { value } | Outcome::Substituted { value }) => {
            (Ending::Answered, value.clone())
        }
        Some(Outcome::Returned(output)) if !output.is_error => (
            Ending::Answered,
            output.structured.clone().unwrap_or_else(|| lenient::structure(output.to_text())),
        ),
        Some(Outcome::Denied { reason: Some(reason) }) => {
            (Ending::Denied, format!("A person denied it: {reason}").into())
        }
        Some(Outcome::Denied { reason: None } | Outcome::Repeated) => {
            (Ending::Denied, "A person denied it.".into())
        }
        Some(Outcome::Expired) => (Ending::Expired, "Nobody answered before its deadline.".into()),
        Some(Outcome::Forbidden { .. }) => (Ending::Denied, "The operator's rules deny it.".into()),
        Some(Outcome::Unknown { cause }) => (
            Ending::OutcomeUnknown,
            format!("The outcome of its call is unknown: {cause}. It may have taken effect.").into(),
        ),
        Some(Outcome::Invalid { problem }) => {
            (Ending::Failed, format!("Its call did not run: {problem}.").into())
        }
        other => (Ending::Failed, other.map(|outcome| outcome.output().to_text()).into()),
    };
    active.end(ending, value)
}
