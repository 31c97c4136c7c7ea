//! A call as the answer to `tools/call`. What the tool gave comes first and unchanged, and our own words after it.

use holdpoint_core::{Call, CallState, Outcome, Part, Refusal, Schema, Subject, Thread, ToolOutput};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{GatewayTool, WAIT_TOOL};
use holdpoint_runtime::views::FROZEN;
use serde_json::{Value, json};

use crate::error::is_unknown_id;

/// Some clients show a model only the structured content, so what it must know goes there too, under this key.
const NOTE_KEY: &str = "holdpoint_note";

pub(super) enum Reply {
    Result(ToolOutput),
    /// The tool's server answered with a JSON-RPC error.
    Error {
        code: i32,
        message: String,
    },
}

impl Reply {
    /// The name and the value of its member in a JSON-RPC response.
    pub(super) fn into_member(self, is_legacy: bool) -> (&'static str, Value) {
        let ToolOutput { mut parts, mut structured, is_error, meta } = match self {
            Self::Result(output) => output,
            Self::Error { code, message } => return ("error", json!({ "code": code, "message": message })),
        };
        // Before 2026-07-28, structured content could only be an object.
        if let Some(value) = structured.take_if(|value| is_legacy && !value.is_object())
            && parts.is_empty()
        {
            parts.push(Part::Text(value.to_string()));
        }
        let content: Value = parts.into_iter().map(block).collect();
        let members = [
            ("resultType", (!is_legacy).then(|| "complete".into())),
            ("content", Some(content)),
            ("structuredContent", structured),
            ("isError", Some(is_error.into())),
            ("_meta", meta),
        ];
        ("result", members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

fn block(part: Part) -> Value {
    let text = match part {
        Part::Other { data, .. } if data.is_object() => return data,
        Part::Text(text) => text,
        other => other.as_text().into_owned(),
    };
    [("type", Value::from("text")), ("text", text.into())].into_iter().collect()
}

/// `tool` is the one that the request named, whose output schema its client may hold the result to.
pub(super) fn of(thread: &Thread, tool: Option<&GatewayTool>, has_joined: bool) -> Reply {
    let Some(outside) = thread.outside_call() else { return lost_track(&Refusal::NoOutsideCall.into()) };
    let (call, schema) = (outside.call, tool.and_then(|tool| tool.output_schema.as_deref()));
    let mut output = match outside.outcome() {
        None => pending(thread, call),
        Some(Outcome::Substituted { value }) => substitute(value, schema),
        Some(Outcome::Rejected { code, message }) if !call.is_edited && call.attempts == 1 => {
            return Reply::Error { code: *code, message: message.clone() };
        }
        Some(outcome) => ToolOutput::clone(&outcome.output()),
    };
    let mut notes = call.notes_on(&output);
    if let Some(Value::Object(fields)) = output.structured.as_ref().filter(|_| !notes.is_empty()) {
        let mut noted = fields.clone();
        noted.entry(NOTE_KEY).or_insert(notes.join(" ").into());
        output.structured = Some(noted.into()).filter(|noted| fits(noted, schema)).or(output.structured);
    }
    if has_joined {
        notes.push(format!(
            "This request joined an earlier call like it, {}, and did not make a new one.",
            call.id()
        ));
    }
    if let Some(structured) =
        output.structured.as_ref().filter(|_| output.parts.is_empty() && !notes.is_empty())
    {
        output.parts.push(Part::Text(structured.to_string()));
    }
    // Some clients join a result's texts with nothing between them.
    output.parts.extend(notes.into_iter().map(|note| Part::Text(format!("\n\n{note}"))));
    Reply::Result(output)
}

fn pending(thread: &Thread, call: &Call) -> ToolOutput {
    let hold = thread.open_hold(call);
    let state = match (hold.map(|hold| &hold.subject), &call.state) {
        (Some(Subject::UnknownOutcome { cause }), _) => format!(
            "The outcome of this call is unknown: {cause}. It may have taken effect, and a person has been asked."
        ),
        (Some(Subject::Question { .. }), _) => {
            "This call has not finished: its server has asked a question, which waits for a person.".into()
        }
        (_, CallState::Dispatched) => "This call is running, and has no result yet.".into(),
        _ if call.may_have_acted() => "This call has not finished: it waits to be sent again.".into(),
        (_, CallState::Frozen) => FROZEN.into(),
        (_, CallState::Parked) => {
            "This call has not run yet: it is approved, and waits for an administrator to renew Holdpoint's \
             sign-in to its server."
                .into()
        }
        (Some(_), _) => {
            "This call has not run: it waits for a person's approval, and will run if it gets that.".into()
        }
        (None, _) if thread.suspension().is_some() => {
            "This call has not run yet: it waits for Holdpoint's operator to confirm a restored store.".into()
        }
        (None, _) => "This call has not run yet, but it is cleared to run and will be sent.".into(),
    };
    let how = format!(
        "Do not try to do it another way. To get its result, repeat it with the same arguments, or call {WAIT_TOOL} \
         with {}.",
        json!({ "id": call.id() })
    );
    let meta = json!({ "holdpoint/call_id": call.id(), "holdpoint/hold_id": hold.map(|hold| hold.id) });
    ToolOutput { meta: Some(meta), ..ToolOutput::error(format!("{state} {how}")) }
}

/// Clients throw away a success that lacks what the tool's output schema promises, but not an error.
fn substitute(value: &Value, schema: Option<&Schema>) -> ToolOutput {
    let output = ToolOutput::clone(&Outcome::Substituted { value: value.clone() }.output());
    if schema.is_none() {
        return output;
    }
    // The Python SDK's servers wrap what is not an object in this way.
    let mut shapes = [value.clone(), json!({ "result": value })].into_iter();
    match shapes.find(|shape| shape.is_object() && fits(shape, schema)) {
        Some(structured) => ToolOutput { structured: Some(structured), ..output },
        None => ToolOutput::error(format!(
            "A person gave this in place of the tool's result: {}",
            output.to_text()
        )),
    }
}

fn fits(value: &Value, schema: Option<&Schema>) -> bool {
    schema.is_none_or(|schema| schema.check(value).is_ok())
}

/// A call could not be made.
pub(super) fn not_taken(fault: &Fault) -> Reply {
    match fault {
        Fault::Refused(Refusal::InvalidArguments(_)) => {
            error(format!("This call did not run: {fault}. Correct it and call again."))
        }
        Fault::Overloaded(_) | Fault::Invalid(_) | Fault::Contended => {
            error(format!("This call did not run: {fault}."))
        }
        _ => lost_track(fault),
    }
}

/// The gateway's own tool could not wait for a call.
pub(super) fn not_collected(fault: &Fault) -> Reply {
    if is_unknown_id(fault) {
        return error("`id` is not the id of a call that you have made through this gateway.".into());
    }
    lost_track(fault)
}

/// The call may have been stored, and may go on.
pub(super) fn lost_track(fault: &Fault) -> Reply {
    error(format!("Holdpoint cannot say where this call stands: {fault}. It may have run, or may yet."))
}

fn error(text: String) -> Reply {
    Reply::Result(ToolOutput::error(text))
}
