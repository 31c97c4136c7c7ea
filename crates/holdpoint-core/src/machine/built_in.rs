//! Runs the tools that need no I/O.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::call_events::{hold_call, settle};
use super::context::Context;
use super::frames::member_task;
use super::rule_check::{self, Clearance};
use crate::base::Schema;
use crate::definition::{BuiltIn, Host};
use crate::model::ToolOutput;
use crate::record::{Ending, Event, FrameRole, FrameStart, Outcome, Subject};
use crate::state::{Call, Frame, MAX_NESTING, Thread};

pub(super) fn run(thread: &Thread, call: &Call, context: &mut Context<'_>) -> Event {
    let invalid = |problem: &str| settle(call, Outcome::Invalid { problem: problem.into() });
    let Some((tool, Host::BuiltIn(built_in))) = call.tool(context.definitions).map(|tool| (tool, &tool.host))
    else {
        return invalid("it names no built-in tool");
    };
    match rule_check::check(thread, call, tool, context) {
        Err(obstacle) => return obstacle.resolve(thread, call, tool, None, context),
        Ok(Clearance { reservation: Some(reservation), .. }) => return reservation,
        Ok(_) => {}
    }
    let argument = |name| call.arguments().get(name).cloned().unwrap_or_default();
    let text = |name| argument(name).as_str().unwrap_or_default().to_owned();
    let question = |payload, schema| Subject::Question {
        question: text("question"),
        payload,
        schema: Arc::new(Schema::new(schema)),
    };
    let subject = match built_in {
        BuiltIn::UpdateState => return settle(call, Outcome::StateUpdated),
        BuiltIn::Handoff(target) => return settle(call, Outcome::HandedOff { to: target.clone() }),
        BuiltIn::Delegate(_) if call.frame.depth() == MAX_NESTING => {
            return invalid(&format!("agents are already nested {MAX_NESTING} deep"));
        }
        BuiltIn::Delegate(member) => {
            let task =
                member_task(&context.definitions[&call.member.setup_id], member, false, Some(text("task")));
            let start =
                FrameStart { name: member.clone(), role: FrameRole::Tool(call.id()), task, briefing: None };
            let frame = call.frame.child(thread.frames[&call.frame].children.end);
            return Event::FrameStarted { frame, start: Arc::new(start) };
        }
        BuiltIn::AskUser => match argument("options") {
            Value::Array(options) if !options.is_empty() => {
                question(Value::Null, json!({ "type": "string", "enum": options }))
            }
            _ => question(Value::Null, json!({ "type": "string" })),
        },
        BuiltIn::Ask => question(argument("payload"), argument("schema")),
        BuiltIn::ReviewPlan => Subject::PlanReview,
    };
    // Only a node's own call can set a deadline, not a model's.
    let limit = argument("expires_after_ms").as_u64().filter(|_| *built_in == BuiltIn::Ask);
    let mut terms = call.review_terms(thread, context.definitions).cloned().unwrap_or_default();
    terms.expires_after = terms.expires_after.or(limit.map(Duration::from_millis));
    hold_call(thread, call, subject, terms.starting(context.now), context)
}

/// The result of a call whose frame has ended.
pub(super) fn conclude(call: &Call, delegate: Option<&Frame>) -> Option<Event> {
    let text = || delegate.map(Frame::text).unwrap_or_default();
    // Only a rewind takes a frame away, and only after a cancel.
    let unfinished = |why: &str| ToolOutput::error(format!("{why} Calls that it had made were not undone."));
    let output = match delegate.map_or(Some(Ending::Cancelled), Frame::ending)? {
        Ending::Answered => ToolOutput::text(text()),
        Ending::Cancelled => unfinished("It was stopped before it had finished."),
        _ => unfinished(&text()),
    };
    Some(settle(call, Outcome::Returned(Arc::new(output))))
}
