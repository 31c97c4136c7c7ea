//! Holds as interrupts, and the entries of `resume` as decisions.

use std::sync::Arc;

use holdpoint_core::{
    Arguments, Author, Call, Continuity, Decision, Definitions, Hold, Policy, Subject, Thread,
};
use holdpoint_runtime::views::show_hold;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{Resume, ResumeStatus};
use super::numbers;
use crate::decision;
use crate::error::ApiError;
use crate::extract::read_object;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ApprovalPayload {
    approved: bool,
    edited_args: Option<Arc<Arguments>>,
    reason: Option<String>,
    #[serde(default)]
    remember: bool,
}

/// Leaves out `expiresAt`, since an interrupt that has expired strands CopilotKit.
pub(super) fn show(
    thread: &Thread,
    hold: &Hold,
    call: &Call,
    definitions: &Definitions,
    policy: &Policy,
    viewer: &Author,
) -> Value {
    let tool = call.tool_name();
    let (reason, message) = match &hold.subject {
        Subject::Approval { .. } => ("tool_call", format!("May {tool} run?")),
        Subject::PlanReview => ("confirmation", "May the team follow this plan?".into()),
        Subject::Question { question, .. } => ("input_required", question.clone()),
        Subject::UnknownOutcome { cause } => {
            ("holdpoint:unknown_outcome", format!("{tool} may or may not have run: {cause}."))
        }
    };
    // A thread that is being followed has the store's standing in its own log.
    let mut metadata =
        json!(show_hold(thread, hold, call, definitions, policy, &Continuity::default(), None));
    metadata["can_decide"] = hold.awaits(viewer).into();
    if numbers::find_unsafe(&metadata, &Value::Null).is_some() {
        metadata["exact"] = metadata.to_string().into();
    }
    let schema =
        if hold.is_approval() { approval_schema(call, definitions) } else { decision::schema(&hold.subject) };
    let mut interrupt = json!({ "id": hold.id, "reason": reason, "message": message, "responseSchema": schema, "metadata": metadata });
    if call.is_outbound() || hold.is_approval() {
        interrupt["toolCallId"] = json!(call.id());
    }
    interrupt
}

fn approval_schema(call: &Call, definitions: &Definitions) -> Value {
    let arguments = call.tool(definitions).map_or(json!({ "type": "object" }), |tool| {
        decision::embed(tool.spec.schema.understood(), "editedArgs")
    });
    json!({
        "type": "object",
        "properties": { "approved": { "type": "boolean" }, "editedArgs": arguments, "reason": { "type": "string" }, "remember": { "type": "boolean" } },
        "required": ["approved"],
    })
}

pub(super) fn decision(
    hold: &Hold,
    call: &Call,
    entry: &Resume,
    index: usize,
) -> Result<decision::Reasoned, ApiError> {
    let at = format!("resume[{index}].payload");
    match (entry.status, &entry.payload) {
        (ResumeStatus::Cancelled, _) if hold.is_unknown_outcome() => Ok((Decision::Abandon, None)),
        (ResumeStatus::Cancelled, _) => Ok((Decision::Deny { reason: None }, None)),
        (ResumeStatus::Resolved, Value::String(text)) => {
            read_payload(hold, &decision::parse_text(text, &at)?, &at)
        }
        (ResumeStatus::Resolved, payload) => {
            let arguments = hold.arguments(call);
            match numbers::find_unsafe(payload, &json!({ "editedArgs": arguments, "arguments": arguments })) {
                Some(number) => Err(ApiError::invalid(
                    at,
                    format_args!(
                        "JavaScript may have rounded {number}; send the payload as a string of JSON"
                    ),
                )),
                None => read_payload(hold, payload, &at),
            }
        }
    }
}

fn read_payload(hold: &Hold, payload: &Value, at: &str) -> Result<decision::Reasoned, ApiError> {
    if payload.get("action").is_some() || (!hold.is_approval() && payload.get("approved").is_none()) {
        return decision::read(payload, at);
    }
    let ApprovalPayload { approved, edited_args, reason, remember } = read_object(payload, at)?;
    Ok(decision::yes_or_no(
        approved.then_some(Decision::Approve { arguments: edited_args, remember, grant: None }),
        reason,
    ))
}
