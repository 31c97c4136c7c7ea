//! An outside call as its caller sees it.

use holdpoint_core::{CallId, CallState, Digest, Outcome, Refusal, Subject, Thread};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::HoldId;
use crate::base::error::Fault;

/// What a model is told of a frozen call.
pub const FROZEN: &str =
    "This call has not run: an operator has frozen calls like it. It waits until that is lifted.";

/// A call of an agent that runs elsewhere.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "OutsideCall")]
pub struct CallView {
    /// The id by which its caller follows it.
    #[schemars(with = "String")]
    pub id: CallId,
    /// Where it stands.
    pub status: CallStatus,
    /// As `LABEL/NAME`.
    tool: String,
    /// The arguments to run, which are a person's after an edit.
    arguments: Value,
    /// Whether a person has changed the arguments.
    edited: bool,
    /// Whether the request's `worker` has leave to run it now.
    claimed: bool,
    /// The hold that it waits for. Otherwise it is the approval that it had, or null if its outcome is unknown.
    hold_id: Option<HoldId>,
    /// Why it is `refused` or `unknown`, or that a freeze keeps it `waiting`, in words that a model can act on.
    reason: Option<String>,
    /// What its worker reported, or what a person gave in its place.
    result: Option<CallResult>,
}

/// Where an outside call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// It waits for a person, or for a freeze to be lifted.
    Waiting,
    /// A worker may claim it.
    Ready,
    /// A worker has claimed it, and has yet to report.
    Running,
    /// It has a result.
    Done,
    /// It did not run, and never will.
    Refused,
    /// It may have run.
    Unknown,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CallResult {
    Value(Value),
    Error(String),
}

impl CallView {
    /// `worker` is the one that the request named, if any.
    pub(crate) fn of(thread: &Thread, worker: Option<Digest>) -> Result<Self, Fault> {
        let outside = thread.outside_call().ok_or(Refusal::NoOutsideCall)?;
        let (call, hold) = (outside.call, thread.open_hold(outside.call));
        let doubt = match (hold.map(|hold| &hold.subject), &call.state) {
            (Some(Subject::UnknownOutcome { cause }), _) | (_, CallState::Lost(cause)) => {
                Some(Outcome::Unknown { cause: cause.clone() })
            }
            _ => None,
        };
        let outcome = outside.outcome().or(doubt.as_ref());
        let status = match (outcome, &call.state) {
            (Some(Outcome::Unknown { .. }), _) => CallStatus::Unknown,
            (Some(outcome), _) if outcome.denies_running() => CallStatus::Refused,
            (Some(_), _) => CallStatus::Done,
            (None, CallState::Dispatched) => CallStatus::Running,
            (None, CallState::Released) if thread.suspension().is_none() => CallStatus::Ready,
            (None, _) => CallStatus::Waiting,
        };
        let (result, reason) = match outcome {
            Some(outcome) if status == CallStatus::Done => (Some(CallResult::of(outcome)), None),
            None if call.state == CallState::Frozen => (None, Some(FROZEN.into())),
            outcome => (None, outcome.map(|outcome| outcome.output().to_text())),
        };
        Ok(Self {
            id: call.id(),
            status,
            tool: format!("{}/{}", call.server().unwrap_or_default(), call.tool_name()),
            arguments: call.unbound_arguments(),
            edited: call.is_edited,
            claimed: worker.is_some_and(|worker| outside.is_claimed_by(worker)),
            hold_id: hold
                .map(|hold| hold.id)
                .or(call.approval.filter(|_| status != CallStatus::Unknown))
                .map(HoldId),
            reason,
            result,
        })
    }
}

impl CallResult {
    fn of(outcome: &Outcome) -> Self {
        if let Outcome::Substituted { value } = outcome {
            return Self::Value(value.clone());
        }
        let output = outcome.output();
        match &output.structured {
            _ if output.is_error => Self::Error(output.to_text()),
            None if !output.parts.is_empty() => Self::Value(output.to_text().into()),
            structured => Self::Value(structured.clone().unwrap_or_default()),
        }
    }
}
