//! The spans that can outlast a process: frames and holds. Each is read from the log when it ends.

use std::sync::Arc;

use holdpoint_core::{
    Author, Call, Ending, Event, FailureKind, FrameKind, FramePath, Hold, Position, Record, Task, Thread,
    ThreadId, Timestamp,
};

use super::Telemetry;
use super::records::closed_since;
use super::span::{Span, Turn};
use crate::store::{HoldRow, Log};

/// A frame that has begun, and not ended.
struct Begun<'a> {
    path: FramePath,
    name: &'a str,
    kind: FrameKind,
    time: Timestamp,
}

impl Telemetry {
    pub(crate) fn is_tracing(&self) -> bool {
        self.exporter.is_some()
    }

    /// Sends the spans that the records from `first` on have ended. `thread` is the fold of all of `log`.
    pub(crate) fn trace_records(&self, thread: &Thread, log: &Log, first: Position) {
        let Some(exporter) = &self.exporter else { return };
        for (hold, call) in closed_since(thread, first) {
            wait(thread, log, hold, call).into_iter().for_each(|span| exporter.send(span));
        }
        for (record, position) in log.since(first).iter().zip(first..) {
            if let Event::VoteCast { hold, decision, by, .. } | Event::HoldDecided { hold, decision, by, .. } =
                &record.event
                && let Some((hold, _)) = thread.hold(*hold)
                && let Some(turn) = turn_at(thread.id(), log, hold.opened_at)
                && let Some(span) = decision_span(turn, hold, by, record.at)
            {
                let link = Some(turn.span(hold.id, None, "", "").into());
                exporter.send(Span { link, ..span }.text("holdpoint.hold.action", decision.action()));
            }
            let Some((top, ending)) = ending_in(&record.event) else { continue };
            let Some(turn) = turn_at(thread.id(), log, position) else { continue };
            let frames = unended(&log.since(turn.started_at - 1)[..=(position - turn.started_at) as usize]);
            for frame in frames.iter().filter(|frame| frame.path.is_within(&top)) {
                let ending = ending.map(|ending| if frame.path == top { ending } else { Ending::Cancelled });
                exporter.send(
                    frame.span(turn, record.at, ending).text("holdpoint.tenant", &thread.header().tenant),
                );
            }
        }
    }
}

/// The frame that an event ends, with all beneath it. A turn that the next one joins has no ending.
fn ending_in(event: &Event) -> Option<(FramePath, Option<Ending>)> {
    match event {
        Event::FrameEnded { frame, ending, .. } => Some((frame.clone(), Some(*ending))),
        Event::TurnCancelled { .. } => Some((FramePath::ROOT, Some(Ending::Cancelled))),
        Event::ModelFailed { failure, .. } if failure.kind == FailureKind::SafetyStop => {
            Some((FramePath::ROOT, Some(Ending::Failed)))
        }
        Event::TurnStarted { .. } => Some((FramePath::ROOT, None)),
        _ => None,
    }
}

fn turn_at(thread: ThreadId, log: &Log, position: Position) -> Option<Turn<'_>> {
    log.before(position).iter().enumerate().rev().find_map(|(index, record)| match &record.event {
        Event::TurnStarted { by, .. } => Some(Turn {
            thread,
            started_at: log.start() + index as Position + 1,
            incoming: by.trace.as_ref(),
        }),
        _ => None,
    })
}

fn unended(turn: &[Arc<Record>]) -> Vec<Begun<'_>> {
    let mut frames = Vec::<Begun<'_>>::new();
    for record in turn {
        if let Some((top, _)) = ending_in(&record.event) {
            frames.retain(|frame| !frame.path.is_within(&top));
        }
        let (path, name, kind) = match &record.event {
            Event::TurnStarted { name, kind, .. } => (FramePath::ROOT, name, *kind),
            Event::FrameStarted { frame, start } => match start.task {
                Task::Member { kind, .. } => (frame.clone(), &start.name, kind),
                Task::Call(_) | Task::Value(_) => (frame.clone(), &start.name, FrameKind::Step),
            },
            _ => continue,
        };
        frames.push(Begun { path, name, kind, time: record.at });
    }
    frames
}

impl Begun<'_> {
    fn span(&self, turn: Turn<'_>, end: Timestamp, ending: Option<Ending>) -> Span {
        let (path, parent, name) = (&self.path, self.path.parent(), self.name);
        let span = match self.kind {
            FrameKind::Agent => {
                turn.operation(path, parent.as_ref(), "invoke_agent", name).text("gen_ai.agent.name", name)
            }
            FrameKind::Workflow => turn
                .operation(path, parent.as_ref(), "invoke_workflow", name)
                .text("gen_ai.workflow.name", name),
            FrameKind::Step => turn.span(path, parent.as_ref(), "step", name),
            FrameKind::External => turn.span(path, parent.as_ref(), "outside_call", name),
        };
        let error = ending.filter(|ending| matches!(ending, Ending::Failed | Ending::OutcomeUnknown));
        Span { error: error.map(Ending::name), ..span }
            .between(self.time, end)
            .text("holdpoint.ending", ending.map_or("continued", Ending::name))
    }
}

fn wait(thread: &Thread, log: &Log, hold: &Hold, call: &Call) -> Option<Span> {
    let (resolution, topic) = (hold.resolution.as_ref()?, HoldRow::of(thread, hold, call).topic);
    let turn = turn_at(thread.id(), log, hold.opened_at)?;
    let span = turn
        .span(hold.id, Some(&call.frame), "await_person", hold.subject.kind())
        .between(hold.opened, resolution.time)
        .text("holdpoint.hold.id", hold.id)
        .text("holdpoint.hold.kind", hold.subject.kind())
        .text("holdpoint.hold.status", hold.status().name())
        .maybe_text("holdpoint.hold.action", hold.decision().map(|decision| decision.action()))
        .maybe_text("holdpoint.hold.rule", topic.rule)
        .maybe_text("gen_ai.tool.name", topic.tool.map(|_| call.tool_name()))
        .text("gen_ai.tool.call.id", call.id());
    let link = resolution.answer.as_ref().and_then(|(_, by)| decision_span(turn, hold, by, resolution.time));
    Some(Span { link: link.map(Box::new), ..span })
}

/// A decision that came in a trace has a span there. The turn stays whole in its own, so the two are linked.
fn decision_span(turn: Turn<'_>, hold: &Hold, by: &Author, time: Timestamp) -> Option<Span> {
    let key = format!("{} {} {}", hold.id, by.principal, time.0);
    let span =
        Turn { incoming: Some(by.trace.as_ref()?), ..turn }.span(key, None, "decide", hold.subject.kind());
    Some(span.between(time, time).text("holdpoint.hold.id", hold.id))
}
