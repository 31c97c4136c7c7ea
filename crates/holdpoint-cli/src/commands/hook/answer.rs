//! What each agent takes on its hook's stdout. To Codex an unknown field is a failed hook, and the tool then runs.

use serde_json::{Value, json};

use super::event::Event;
use crate::commands::coding_agent::CodingAgent;

/// JavaScript rounds the integers beyond this.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub(super) enum Verdict {
    /// A rule lets it run.
    Allowed,
    /// A person lets it run.
    Approved,
    /// A person lets it run with these arguments.
    Edited(Value),
    /// With words for the model.
    Denied(String),
}

pub(super) fn before(agent: CodingAgent, verdict: Verdict) -> Value {
    let decision = |mut fields: Value| {
        fields["hookEventName"] = agent.before_event().into();
        json!({ "hookSpecificOutput": fields })
    };
    match (agent, verdict) {
        (CodingAgent::Gemini, Verdict::Denied(reason)) => json!({ "decision": "deny", "reason": reason }),
        (CodingAgent::Gemini, Verdict::Edited(arguments)) => decision(json!({ "tool_input": arguments })),
        (_, Verdict::Denied(reason)) => {
            decision(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
        }
        (_, Verdict::Edited(arguments)) => decision(json!({
            "permissionDecision": "allow",
            "additionalContext": edit_notice(&arguments),
            "updatedInput": arguments,
        })),
        // `allow` skips Claude Code's own prompt. A person has just answered one, but a rule must not loosen the agent.
        (CodingAgent::ClaudeCode, Verdict::Approved) => decision(json!({ "permissionDecision": "allow" })),
        (_, Verdict::Allowed | Verdict::Approved) => json!({}),
    }
}

/// Only here can a hook tell Gemini's model anything about a call that runs.
pub(super) fn after(agent: CodingAgent, event: &Event, is_edited: bool) -> Value {
    match event.arguments() {
        Ok(arguments) if is_edited && agent == CodingAgent::Gemini => {
            json!({ "hookSpecificOutput": { "hookEventName": "AfterTool", "additionalContext": edit_notice(&arguments) } })
        }
        _ => json!({}),
    }
}

fn edit_notice(arguments: &Value) -> String {
    format!("A reviewer edited this call in Holdpoint. These arguments took the place of yours: {arguments}")
}

/// Whether the agent would run exactly the edited arguments.
pub(super) fn applies_edit(agent: CodingAgent, tool: &str, proposed: &Value, edited: &Value) -> bool {
    let (Some(proposed), Some(fields)) = (proposed.as_object(), edited.as_object()) else { return false };
    match agent {
        CodingAgent::ClaudeCode => !has_unsafe_integer(edited),
        // Some versions merge the edit into the proposal, which brings back what the reviewer removed.
        CodingAgent::Gemini => {
            !has_unsafe_integer(edited) && proposed.keys().all(|key| fields.contains_key(key))
        }
        // Of these it takes `command`, and ignores the rest.
        CodingAgent::Codex if matches!(tool, "Bash" | "apply_patch") => {
            let is_kept = |key: &String| key == "command" || fields.get(key) == proposed.get(key);
            edited["command"].is_string() && proposed.keys().chain(fields.keys()).all(is_kept)
        }
        CodingAgent::Codex => tool.starts_with("mcp__"),
    }
}

fn has_unsafe_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            !number.is_f64() && number.as_f64().is_none_or(|n| n.abs() > MAX_SAFE_INTEGER)
        }
        Value::Array(items) => items.iter().any(has_unsafe_integer),
        Value::Object(fields) => fields.values().any(has_unsafe_integer),
        _ => false,
    }
}
