//! Takes a model's reply into the log.

use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use crate::base::{CallId, MAX_DEPTH, Position, ReplyId, is_too_deep, is_too_heavy, rounds_an_integer};
use crate::model::{Arguments, CutOff, ModelFailure, ModelOutput, RawCall, Reply, ToolCall};
use crate::record::{Event, FramePath, Proposal, ToolName};
use crate::state::{Effect, Thread};

/// Gives `None` for a reply that the thread no longer waits for, as after a cancel.
pub(super) fn record(
    thread: &Thread,
    frame: FramePath,
    revision: Position,
    id: ReplyId,
    result: Result<ModelOutput, ModelFailure>,
    context: &mut Context<'_>,
) -> Option<Event> {
    let asked = Effect::AskModel { frame: frame.clone(), revision };
    thread.effects().find(|effect| *effect == asked)?;
    let output = match result {
        Ok(output) => output,
        Err(failure) => return Some(Event::ModelFailed { frame, failure }),
    };
    let member = thread.frames[&frame].member.as_ref()?;
    let setup = &context.definitions[&member.setup_id];
    let (agent, toolbox) = (setup.agent(&member.name)?, setup.toolbox(&member.name)?);
    let storable = |native: Option<Value>| native.filter(|native| !is_too_deep(native));
    // The provider has disowned the whole of a reply that its filter stopped, finished calls included.
    let is_filtered = output.cut_off == Some(CutOff::ContentFilter);
    let storable_items = |items: Vec<Value>| items.into_iter().filter(|item| !is_too_deep(item)).collect();
    let calls = output.calls.into_iter().filter(|_| !is_filtered).map(|raw| {
        let tool = toolbox.get(&raw.name);
        let (is_custom, tool) = (tool.is_some_and(|tool| tool.is_custom), tool.map(ToolName::of));
        let (arguments, malformed) = match parse_arguments(&raw.arguments) {
            Ok(arguments) => (arguments, None),
            Err(_) => (Arguments::new(), Some(raw.arguments)),
        };
        let id = CallId::mint(thread.id(), context.entropy);
        let RawCall { provider_id, name, native, .. } = raw;
        let call = ToolCall { id, provider_id, name, arguments, is_custom, native: storable(native) };
        Proposal { call: Arc::new(call), tool, malformed }
    });
    let reply = Reply {
        id: id.to_string(),
        text: output.text,
        is_refusal: output.is_refusal,
        reasoning: output.reasoning,
        hosted_calls: storable_items(output.hosted_calls),
        annotations: storable_items(output.annotations),
        provider: Some(agent.provider.clone()),
        native: storable(output.native),
    };
    let (calls, reply) = (calls.collect(), Arc::new(reply));
    Some(Event::ModelReplied { frame, reply, calls, cut_off: output.cut_off, usage: output.usage })
}

/// Reads a call's arguments as models write them. Nothing at all means no arguments.
pub fn parse_arguments(text: &str) -> Result<Arguments, String> {
    if text.trim().is_empty() {
        return Ok(Arguments::new());
    }
    if is_too_heavy(text) {
        return Err("its arguments have too many values".into());
    }
    match serde_json::from_str(text) {
        Ok(value) if is_too_deep(&value) => {
            Err(format!("its arguments nest more than {MAX_DEPTH} levels deep"))
        }
        Ok(value) if rounds_an_integer(text, &value) => {
            Err("its arguments have an integer that does not fit in 64 bits; write it as a string".into())
        }
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(Value::Null) => Ok(Arguments::new()),
        Ok(_) => Err("its arguments must be a JSON object".into()),
        Err(error) => Err(format!("its arguments are not valid JSON ({error})")),
    }
}
