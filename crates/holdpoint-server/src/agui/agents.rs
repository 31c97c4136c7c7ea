//! The agents on offer, and what one of them runs on for a page.

use axum::Json;
use holdpoint_core::{CLIENT_LABEL, Host, Role, Setup, Tool};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::config::AgentEntry;
use holdpoint_runtime::engine::Scope;
use serde_json::{Map, Value, json};

use super::input::Input;
use crate::access::Runner;
use crate::error::ApiError;

pub(super) async fn info(Runner(scope): Runner) -> Json<Value> {
    let agents = scope.catalog().agents().iter().map(|(name, agent_entry)| {
        let description = agent_entry.description.as_deref().unwrap_or_default();
        (
            name.clone(),
            json!({ "name": name, "description": description, "capabilities": capabilities(name, agent_entry) }),
        )
    });
    let agents: Map<_, _> = agents.collect();
    Json(
        json!({ "version": env!("CARGO_PKG_VERSION"), "mode": "sse", "agents": agents, "telemetryDisabled": true }),
    )
}

fn capabilities(name: &str, agent_entry: &AgentEntry) -> Value {
    let is_workflow = matches!(agent_entry.role, Role::Workflow(_));
    json!({
        "identity": { "name": name, "type": "holdpoint", "version": env!("CARGO_PKG_VERSION") },
        "transport": { "streaming": true },
        "tools": { "supported": true, "parallelCalls": true, "clientProvided": !is_workflow },
        "state": { "snapshots": true, "deltas": false, "persistentState": true },
        "reasoning": { "supported": true, "streaming": true },
        "multimodal": { "input": { "image": true } },
        "multiAgent": { "supported": is_workflow },
        "humanInTheLoop": { "supported": true, "approvals": true, "feedback": true, "interrupts": true, "approveWithEdits": true },
    })
}

pub(super) fn agent_entry<'a>(scope: &'a Scope, name: &str) -> Result<&'a AgentEntry, ApiError> {
    scope.catalog().agents().get(name).ok_or_else(|| ApiError::not_found("agent", name))
}

/// The agent with the page's tools, and with its context in the instructions.
pub(super) async fn setup(scope: &Scope, name: &str, input: &Input) -> Result<Setup, Fault> {
    let mut builder = scope.catalog().setup_builder(scope.tenant(), name).await?;
    if !input.context.is_empty() {
        let lines = input.context.iter().map(|(description, value)| format!("\n- {description}: {value}"));
        builder.instruct(&format!("Context from the application:{}", lines.collect::<String>()));
    }
    if let Some((_, tools)) = builder.lead_agent() {
        tools.extend(input.tools.iter().map(|spec| Tool::new(CLIENT_LABEL, Host::Client, spec.clone())));
    }
    builder.pin().map_err(Fault::Misdefined)
}
