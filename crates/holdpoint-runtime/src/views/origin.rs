//! Where an outside call came from, as a reviewer sees it.

use holdpoint_core as core;
use holdpoint_core::{CallState, CallerWords, OutsideCall};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Where a call came from, if an agent made it that runs elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CallOrigin")]
pub struct Origin {
    /// The gateway that will send the call. With none, the caller runs it itself, and chose the tool's name
    /// and description.
    gateway: Option<String>,
    /// What the caller of a gateway knows of the call.
    caller_state: Option<CallerState>,
    /// The caller's own words. Nothing vouches for them.
    caller_says: CallerSays,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum CallerState {
    /// A request of its is open.
    Waiting,
    /// It has been answered that the call waits, or with its result.
    Told,
    /// It went away untold, so an approved call is sent only if it asks again.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct CallerSays {
    agent: Option<String>,
    session: Option<String>,
    context: Map<String, Value>,
}

impl Origin {
    pub(crate) fn of(outside: OutsideCall<'_>) -> Self {
        let CallerWords { agent, session, context, .. } = outside.origin.words.clone();
        let gateway = (!outside.call.runs_in_caller()).then(|| outside.call.member.name.to_string());
        let caller_state = gateway.is_some().then(|| match outside.caller_state() {
            core::CallerState::Waiting => CallerState::Waiting,
            core::CallerState::Told => CallerState::Told,
            core::CallerState::Gone => CallerState::Gone,
        });
        Self { gateway, caller_state, caller_says: CallerSays { agent, session, context } }
    }

    pub(crate) fn caller_words(&self) -> impl Iterator<Item = Value> {
        let CallerSays { agent, session, context } = self.caller_says.clone();
        agent.into_iter().chain(session).map(Value::from).chain([context.into()])
    }
}

/// What a reviewer must know if a gateway's caller has gone.
pub(super) fn absence_notice(outside: OutsideCall<'_>) -> Option<String> {
    let call = outside.call;
    if call.runs_in_caller() || call.outcome().is_some() || outside.caller_state() != core::CallerState::Gone
    {
        return None;
    }
    let window = SignedDuration::try_from(outside.origin.claim_window).unwrap_or(SignedDuration::MAX);
    let what_follows = match (call.attempts, &call.state) {
        (0, _) => format!(
            "So an approval is stored, but the call is sent only if the caller asks again within {window:#} of it."
        ),
        (_, CallState::Held(_)) => "A retry, an answer or an approval sends the call all the same.".into(),
        _ => return None,
    };
    Some(format!("The caller has gone, and may believe that this call failed. {what_follows}"))
}
