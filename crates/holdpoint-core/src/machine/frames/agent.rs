//! Ends an agent's turn once it has nothing more to ask its model.

use std::sync::Arc;

use serde_json::Value;

use super::active::ActiveFrame;
use crate::base::{Schema, lenient};
use crate::definition::Agent;
use crate::model::{CutOff, Reply};
use crate::record::{Ending, Event, Limit, Outcome, Output};
use crate::state::{Call, Content, Entry};

/// How often a model is told that its answer does not fit its schema.
const MAX_CORRECTIONS: usize = 2;

pub(super) fn step(active: &mut ActiveFrame<'_>, agent: &Agent) -> Option<Event> {
    let last = active.frame.entries().last().filter(|_| active.frame.replies > 0)?;
    let Content::Replied { reply, calls, cut_off } = &last.content else { return None };
    let thread = active.thread;
    let is_invalid = |call: &Call| matches!(call.outcome(), Some(Outcome::Invalid { .. }));
    let ending = match (cut_off, &agent.output) {
        // Asking again would only be cut off again.
        (Some(cut_off), _) if thread.calls_in(calls).all(is_invalid) => Ending::CutOff(*cut_off),
        (_, Some(schema)) if calls.is_empty() => return Some(check_output(active, reply, schema)),
        _ if calls.is_empty() => Ending::Answered,
        _ if thread.calls_in(calls).any(|call| call.handoff().is_some()) => Ending::HandedOff,
        _ if active.frame.replies >= agent.loop_settings.max_turns => Ending::Limit(Limit::Turns),
        _ => return None,
    };
    Some(match ending {
        _ if active.path.is_root() => active.end_with(ending, None),
        Ending::Limit(_) => {
            let (name, replies) = (&agent.name, active.frame.replies);
            let notice = format!("{name} stopped without an answer, at its limit of {replies} replies.");
            active.end(ending, notice)
        }
        // What it had written would be refused wherever it was passed on.
        Ending::CutOff(CutOff::ContentFilter) => active.end(
            ending,
            format!("The provider's content filter stopped {} before it had answered.", agent.name),
        ),
        _ => answer(active, ending, reply, reply.text.as_str().into()),
    })
}

fn check_output(active: &mut ActiveFrame<'_>, reply: &Reply, schema: &Schema) -> Event {
    let json = lenient::only_value(&reply.text);
    // Models leave the quotes off a lone string, and that is the answer even if it reads as a number.
    let text = Value::from(reply.text.trim());
    let problem = match json.as_ref().map(|json| (json, schema.check(json))) {
        Some((json, Ok(()))) => return answer(active, Ending::Answered, reply, json.clone()),
        _ if is_for_strings(schema) && schema.check(&text).is_ok() => {
            return answer(active, Ending::Answered, reply, text);
        }
        Some((_, Err(misfit))) => misfit,
        None => "it is not one JSON value".into(),
    };
    let is_correction = |entry: &&Entry| matches!(entry.content, Content::Instructed(_));
    let of_turn = active.frame.entries().iter().rev().take_while(|entry| entry.at >= active.frame.started_at);
    if of_turn.filter(is_correction).count() >= MAX_CORRECTIONS {
        return active.end(Ending::Failed, format!("The model's answer does not fit its schema: {problem}"));
    }
    let text = format!(
        "That answer cannot be used: {problem}. Reply with only JSON that fits this schema: {}",
        schema.understood()
    );
    Event::AnswerRefused { frame: active.path.clone(), text }
}

/// A schema that only lists `properties` would take any text, which is not what its author meant.
fn is_for_strings(schema: &Schema) -> bool {
    schema.understood()["type"] == "string" || schema.understood()["enum"].is_array()
}

fn answer(active: &ActiveFrame<'_>, ending: Ending, reply: &Reply, value: Value) -> Event {
    active.end_with(ending, Some(Arc::new(Output { id: reply.id.clone(), value })))
}
