//! Stop, which ends the turn that its client was shown and no later one.

use axum::Json;
use holdpoint_core::{Refusal, Thread};
use holdpoint_runtime::base::error::Fault;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::agents::agent_entry;
use crate::access::Runner;
use crate::error::ApiError;
use crate::extract::{Body, Params, read};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    turn: Option<u32>,
    /// What CopilotKit sends.
    run_id: Option<String>,
}

/// What is stored with a run, so that any node can tell which turn a `runId` means.
pub(super) fn run_details(run_id: &str) -> Box<RawValue> {
    to_raw_value(&json!({ "runId": run_id })).expect("a value is JSON")
}

pub(super) async fn stop(
    Runner(scope): Runner,
    Params((name, alias)): Params<(String, String)>,
    Body(body): Body,
) -> Result<Json<Value>, ApiError> {
    agent_entry(&scope, &name)?;
    let request: Request = read(&body, "")?;
    let reply = |stopped: bool| Ok(Json(json!({ "stopped": stopped })));
    let Some(id) = scope.find(&alias).await? else { return reply(false) };
    let Some(turn) = request.turn_in(&scope.read(id).await?) else { return reply(false) };
    match scope.cancel(id, Some(turn)).await {
        Ok(_) => reply(true),
        Err(Fault::Refused(Refusal::TurnEnded(_))) => reply(false),
        Err(fault) => Err(fault.into()),
    }
}

impl Request {
    /// A run that only followed the thread left no record, so it means the turn that is under way.
    fn turn_in(&self, thread: &Thread) -> Option<u32> {
        let of_run = || {
            let details = run_details(self.run_id.as_ref()?);
            thread.runs().rfind(|run| run.start.details.get() == details.get()).map(|run| run.turn)
        };
        self.turn.or_else(of_run).or(thread.root().is_in_turn().then_some(thread.turn()))
    }
}
