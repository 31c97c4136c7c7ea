//! A hold, for a person who has to decide it.

use serde_json::{Map, Value, json};

use super::layout::Details;
use super::text::{self, elements, plain, pretty_json, time_and_age};

/// Everything that a decision should rest on. Nothing is cut short.
pub(crate) fn details(hold: &Value) -> Details {
    let mut details = Details::default();
    details.field("Hold", plain(&hold["id"]));
    details.field("Kind", plain(&hold["kind"]));
    details.field("Status", status(hold));
    details.field("Notice", plain(&hold["notice"]));
    details.field("Thread", plain(&hold["thread_id"]));
    details.field("Raised by", text::joined(&hold["path"], " > "));
    details.field("Requested by", plain(&hold["requested_by"]));
    details.field("Created", time_and_age(&hold["created_at"]));
    details.field("Deadline", time_and_age(&hold["expires_at"]));
    details.field("Closed", time_and_age(&hold["closed_at"]));
    details.field("Rule", plain(&hold["rule"]));
    details.field("Needs", needs(hold));
    match hold["kind"].as_str() {
        Some("plan_review") => add_plan(&mut details, &hold["payload"]),
        Some("question") => add_question(&mut details, hold),
        _ => add_call(&mut details, hold),
    }
    add_origin(&mut details, &hold["origin"]);
    for vote in elements(&hold["votes"]) {
        details.field("Vote", format!("{} by {}", plain(&vote["decision"]["action"]), plain(&vote["by"])));
        details.field("With the key", text::key(vote));
    }
    // Votes all agree, since a different one voids the others.
    let decision = if hold["decision"].is_null() { &hold["votes"][0]["decision"] } else { &hold["decision"] };
    add_json(&mut details, "Edited arguments, which replace those above", &decision["arguments"]);
    add_json(&mut details, "Value given", &decision["value"]);
    details.quote("Error given", string(&decision["error"]));
    details.quote("Reason given", string(&decision["reason"]));
    details.quote("Feedback given", string(&decision["feedback"]));
    details
}

fn add_call(details: &mut Details, hold: &Value) {
    details.field("Tool", tool(hold));
    details.quote("The request named its server", string(&hold["server_url"]));
    details.quote("The tool describes itself", string(&hold["description"]));
    add_json(details, "Arguments", &hold["arguments"]);
    details.field("Bound", plain(&hold["bound"]));
    if hold["kind"] == "unknown_outcome" {
        details.field("Outcome", "unknown: the call may or may not have run, so a retry could run it twice");
    }
    details.field("Because", plain(&hold["reason"]));
}

fn add_origin(details: &mut Details, origin: &Value) {
    let Some(words) = origin["caller_says"].as_object() else { return };
    let runner = match origin["gateway"] {
        Value::Null => "the caller itself, which also chose the tool's name and description".into(),
        ref gateway => format!("Holdpoint, for the gateway {}", plain(gateway)),
    };
    details.field("Run by", runner);
    details.field("The caller is", plain(&origin["caller_state"]));
    let said: Map<_, _> =
        words.clone().into_iter().filter(|(_, value)| !value.is_null() && *value != json!({})).collect();
    if !said.is_empty() {
        add_json(details, "The caller's own words, which nothing vouches for", &said.into());
    }
}

fn add_plan(details: &mut Details, payload: &Value) {
    details.quote("Task", string(&payload["task"]));
    details.quote("Facts", string(&payload["facts"]));
    if payload["is_stalled"] == true {
        details.field("Because", "the team has stalled on its last plan");
    }
    details.quote("Plan", string(&payload["plan"]));
}

fn add_question(details: &mut Details, hold: &Value) {
    details.quote("Question", string(&hold["question"]));
    add_json(details, "About", &hold["payload"]);
    details.field("Schema", text::json(&hold["schema"]));
}

fn add_json(details: &mut Details, label: &str, value: &Value) {
    if !value.is_null() {
        details.quote(label, &pretty_json(value));
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What it is about, in one line.
pub(crate) fn subject(hold: &Value) -> String {
    match hold["kind"].as_str() {
        Some("plan_review") => plain(&hold["payload"]["task"]),
        Some("question") => plain(&hold["question"]),
        _ => format!("{} {}", tool(hold), text::json(latest_arguments(hold))),
    }
}

pub(crate) fn tool(hold: &Value) -> String {
    let parts = [&hold["server"], &hold["tool"]].into_iter().filter(|part| !part.is_null());
    parts.map(plain).collect::<Vec<_>>().join("/")
}

pub(crate) fn is_open(hold: &Value) -> bool {
    hold["status"] == "open"
}

/// The arguments of an edit that awaits further votes.
pub(crate) fn pending_edit(hold: &Value) -> Option<&Value> {
    hold["votes"][0]["decision"].get("arguments")
}

/// The model's, unless a person has put others in their place.
pub(crate) fn latest_arguments(hold: &Value) -> &Value {
    hold["decision"].get("arguments").or(pending_edit(hold)).unwrap_or(&hold["arguments"])
}

/// As in `open, needs 1 more vote` or `approved by ann`.
pub(crate) fn status(hold: &Value) -> String {
    let decision = &hold["decision"];
    let verb = match (decision["action"].as_str(), hold["votes_needed"].as_u64().unwrap_or(0)) {
        (None, 0) => return plain(&hold["status"]),
        (None, 1) if elements(&hold["votes"]).is_empty() => return plain(&hold["status"]),
        (None, 1) => return "open, needs 1 more vote".into(),
        (None, needed) => return format!("open, needs {needed} more votes"),
        (Some("approve"), _) if decision.get("arguments").is_some() => "edited and approved",
        (Some("approve"), _) if decision["remember"] == true => "approved and remembered",
        (Some("approve"), _) => "approved",
        (Some("deny"), _) => "denied",
        (Some("substitute"), _) if decision.get("error").is_some() => "recorded as failed",
        (Some("substitute"), _) => "substituted",
        (Some("revise"), _) => "sent back",
        (Some("answer"), _) => "answered",
        (Some("retry"), _) => "retried",
        (Some("abandon"), _) => "abandoned",
        (Some(_), _) => "decided",
    };
    format!("{verb} by {}", plain(&hold["decided_by"]))
}

/// Whose agreement it takes, if a rule says.
pub(crate) fn needs(hold: &Value) -> String {
    let each = elements(&hold["requirements"]).iter().map(|requirement| plain(&requirement["description"]));
    each.collect::<Vec<_>>().join(", and ")
}

pub(crate) fn headline(hold: &Value) -> String {
    format!("{}: {}", plain(&hold["id"]), status(hold))
}
