//! What pages call the kinds, actions, channels and outcomes that the API names.

use holdpoint_core::{Decision, Outcome};

pub(super) const KINDS: &[(&str, &str)] = &[
    ("approval", "Approval"),
    ("plan_review", "Plan review"),
    ("question", "Question"),
    ("unknown_outcome", "Unknown outcome"),
];

pub(super) const ACTIONS: &[(&str, &str)] = &[
    ("abandon", "Abandoned"),
    ("allow", "Allowed"),
    ("answer", "Answered"),
    ("approve", "Approved"),
    ("cancel", "Turn stopped"),
    ("create_key", "Key made"),
    ("delete", "Thread deleted"),
    ("deny", "Denied"),
    ("erase", "Erased"),
    ("escalate", "Escalated"),
    ("expire", "Expired"),
    ("freeze", "Freeze made"),
    ("import", "Imported"),
    ("load_config", "Loaded"),
    ("mcp_login", "Signed in"),
    ("mcp_logout", "Signed out"),
    ("move", "Moved"),
    ("preview", "Previewed"),
    ("refuse", "Refused"),
    ("refuse_config", "Reload refused"),
    ("reload_config", "Reloaded"),
    ("retry", "Sent again"),
    ("reuse", "Approval reused"),
    ("revise", "Changes requested"),
    ("revoke", "Revoked"),
    ("revoke_key", "Key revoked"),
    ("store_confirmed", "Store confirmed"),
    ("store_in_doubt", "Store in doubt"),
    ("store_rewound", "Store rewound"),
    ("substitute", "Result supplied"),
    ("unfreeze", "Freeze lifted"),
];

pub(super) const CHANNELS: &[(&str, &str)] = &[
    ("ag_ui", "AG-UI"),
    ("api", "the API"),
    ("cli", "the CLI"),
    ("console", "the console"),
    ("library", "the library"),
    ("mcp", "an MCP gateway"),
    ("slack", "Slack"),
    ("responses", "the Responses API"),
];

/// A name that `labels` lacks stands for itself.
pub(super) fn of<'a>(labels: &[(&str, &'a str)], name: &'a str) -> &'a str {
    labels.iter().find(|(known, _)| *known == name).map_or(name, |(_, label)| label)
}

pub(super) fn decision(decision: &Decision) -> &str {
    let is_failure = matches!(decision, Decision::SubstituteError { .. });
    if is_failure { "Failure recorded" } else { of(ACTIONS, decision.action()) }
}

pub(super) fn outcome(outcome: &Outcome) -> &'static str {
    let output = outcome.output();
    match outcome {
        Outcome::Returned(_) | Outcome::Rejected { .. } if output.is_error => "Failed",
        Outcome::Unknown { .. } => "Outcome unknown",
        Outcome::Substituted { .. } => "Supplied result",
        Outcome::SubstitutedError { .. } => "Failed",
        _ if output.is_error => "Did not run",
        _ => "Result",
    }
}

/// The class that colours an action or a state.
pub(super) fn tone(name: &str) -> &'static str {
    match name {
        "approve" | "allow" | "answer" | "answered" => "good",
        "deny" | "refuse" | "denied" | "failed" => "bad",
        "waiting" | "needs_credentials" | "suspended" | "frozen" | "outcome_unknown" => "warn",
        "running" | "substitute" | "revise" | "retry" => "info",
        _ => "",
    }
}
