//! A thread as the messages that a client shows. Their ids are the same in every run and every process.

use holdpoint_core::{
    Call, Content, Definitions, Entry, FramePath, Message, Part, Position, Prompt, Reply, Thread, ToolCall,
    ToolOutput,
};
use serde_json::{Value, json};

/// The client gives up on a frame of 10 MiB, and the chat could then never go on.
const MAX_SNAPSHOT_BYTES: usize = 8 << 20;
const ELIDED: &str = "[too large to show again]";
const REASONING_SUFFIX: &str = "_reasoning";

const PLAN_ACTIVITY: &str = "holdpoint.plan";

/// The id of the message for one of the root's entries, if there is one.
pub(super) fn entry_id(index: usize, entry: &Entry) -> Option<String> {
    let given = match &entry.content {
        Content::Given(Message::System(prompt) | Message::User(prompt)) => prompt.id.as_deref(),
        Content::Given(Message::Assistant { reply, .. }) | Content::Replied { reply, .. } => {
            Some(reply.id.as_str())
        }
        Content::Instructed(_) | Content::Participant(_) => return None,
    };
    // A thread that began on another protocol has messages without ids.
    Some(
        given.filter(|id| !id.is_empty()).map_or_else(|| format!("entry_{}_{index}", entry.at), String::from),
    )
}

pub(super) fn reasoning_id(reply: &str) -> String {
    format!("{reply}{REASONING_SUFFIX}")
}

pub(super) fn is_reasoning_id(id: &str) -> bool {
    id.ends_with(REASONING_SUFFIX)
}

pub(super) fn result_id(call: &ToolCall) -> String {
    call.id.with_prefix("result_")
}

fn plan_id(started_at: Position) -> String {
    format!("plan_{started_at}")
}

/// `definitions` must have the setup of the root's latest turn.
pub(super) fn messages(thread: &Thread, definitions: &Definitions) -> Vec<Value> {
    let mut plans = plans(thread, definitions).into_iter().peekable();
    let mut root_entries = thread.root().entries().iter().enumerate();
    let mut messages = Vec::new();
    for (path, entry) in thread.transcript() {
        messages.extend(std::iter::from_fn(|| plans.next_if(|(at, _)| *at < entry.at)).map(|(_, plan)| plan));
        let index = path.is_root().then(|| root_entries.find(|(_, own)| std::ptr::eq(*own, entry))).flatten();
        let id = entry_id(index.map_or(0, |(index, _)| index), entry).unwrap_or_default();
        match &entry.content {
            Content::Given(Message::System(prompt)) => {
                messages.push(json!({ "id": id, "role": "system", "content": Part::join(&prompt.parts) }));
            }
            Content::Given(Message::User(prompt)) => {
                let metadata = json!({ "holdpoint": { "seen": thread.position() } });
                messages.push(
                    json!({ "id": id, "role": "user", "content": content(prompt), "metadata": metadata }),
                );
            }
            Content::Given(Message::Assistant { reply, exchanges }) => {
                let calls = exchanges.iter().map(|exchange| {
                    (&*exchange.call, tool_call(&exchange.call, None), Some(exchange.result.clone()))
                });
                add_reply(&mut messages, id, None, reply, calls.collect());
            }
            Content::Replied { reply, calls, .. } => {
                let calls = thread.calls_in(calls).filter(|call| thread.shows(call));
                let calls = calls.map(|call| {
                    (
                        &*call.made,
                        tool_call(&call.made, Some(call)),
                        call.outcome().map(|outcome| outcome.output()),
                    )
                });
                add_reply(&mut messages, id, speaker(thread, path), reply, calls.collect());
            }
            Content::Instructed(_) | Content::Participant(_) => {}
        }
    }
    messages.extend(plans.map(|(_, plan)| plan));
    messages
}

/// For a partial snapshot. A client that got no further must not seem to have cut its history on purpose.
pub(super) fn without_seen(message: &Value) -> Value {
    let mut message = message.clone();
    if let Some(fields) = message.as_object_mut() {
        fields.remove("metadata");
    }
    message
}

/// A page runs every call that has the name of one of its tools. So it knows those by their own
/// names, and all others as the model does, with a prefix where two collide.
pub(super) fn tool_name(call: &Call) -> &str {
    if call.runs_in_client() { call.tool_name() } else { &call.made.name }
}

/// The name that a frame's messages carry.
pub(super) fn speaker<'a>(thread: &'a Thread, path: &FramePath) -> Option<&'a str> {
    Some(thread.frame(path).filter(|_| !path.is_root())?.name())
}

/// Takes the content out of the largest messages until a client can read them all.
pub(super) fn fit(messages: &mut [Value]) {
    let mut sizes: Vec<_> = messages.iter().map(|message| message.to_string().len()).enumerate().collect();
    let mut total: usize = sizes.iter().map(|(_, size)| size).sum();
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    for (index, size) in sizes {
        let message = &mut messages[index];
        if total > MAX_SNAPSHOT_BYTES && message["role"] != "activity" {
            message["content"] = ELIDED.into();
            for call in message.get_mut("toolCalls").and_then(Value::as_array_mut).into_iter().flatten() {
                call["function"]["arguments"] = json!({ "elided": ELIDED }).to_string().into();
            }
            total = total - size + message.to_string().len();
        }
    }
}

pub(super) fn is_elided(parts: &[Part]) -> bool {
    matches!(parts, [Part::Text(text)] if text == ELIDED)
}

/// The Magentic teams of the latest turn, each with where it began.
pub(super) fn plans(thread: &Thread, definitions: &Definitions) -> Vec<(Position, Value)> {
    let plans = thread.frames_of_turn().filter_map(|(path, frame)| {
        let content = thread.team_progress(path, definitions).filter(|team| !team.plan.is_empty())?;
        let plan = json!({ "id": plan_id(frame.started_at), "role": "activity", "activityType": PLAN_ACTIVITY, "content": content });
        Some((frame.started_at, plan))
    });
    let mut plans: Vec<_> = plans.collect();
    plans.sort_by_key(|(at, _)| *at);
    plans
}

type ShownCall<'a> = (&'a ToolCall, Value, Option<std::sync::Arc<ToolOutput>>);

fn add_reply(
    messages: &mut Vec<Value>,
    id: String,
    speaker: Option<&str>,
    reply: &Reply,
    calls: Vec<ShownCall<'_>>,
) {
    if !reply.reasoning.is_empty() {
        messages.push(json!({ "id": reasoning_id(&id), "role": "reasoning", "content": reply.reasoning }));
    }
    if reply.text.is_empty() && calls.is_empty() {
        return;
    }
    let mut message = json!({ "id": id, "role": "assistant" });
    if let Some(name) = speaker {
        message["name"] = name.into();
    }
    if !reply.text.is_empty() {
        message["content"] = reply.text.as_str().into();
    }
    if !calls.is_empty() {
        message["toolCalls"] = calls.iter().map(|(_, shown, _)| shown.clone()).collect();
    }
    messages.push(message);
    for (call, output) in calls.iter().filter_map(|(call, _, output)| Some((call, output.as_ref()?))) {
        let mut result = json!({ "id": result_id(call), "role": "tool", "toolCallId": call.id, "content": output.to_text() });
        if output.is_error {
            result["error"] = result["content"].clone();
        }
        messages.push(result);
    }
}

/// A page is shown the arguments that really ran.
fn tool_call(made: &ToolCall, call: Option<&Call>) -> Value {
    let (name, arguments) =
        call.map_or((made.name.as_str(), &made.arguments), |call| (tool_name(call), call.arguments()));
    json!({ "id": made.id, "type": "function", "function": { "name": name, "arguments": json!(arguments).to_string() } })
}

fn content(prompt: &Prompt) -> Value {
    if let [Part::Text(text)] = &prompt.parts[..] {
        return text.as_str().into();
    }
    prompt.parts.iter().map(super::attachments::show).collect()
}
