//! A hold, for a person who has to decide it.

use serde_json::{Map, Value, json};

use super::layout::Details;
use super::text::{self, elements, plain, pretty_json, time_and_age};
use super::{code, preview};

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
    details.field("Reminder", time_and_age(&hold["remind_at"]));
    details.field("Closed", time_and_age(&hold["closed_at"]));
    details.field("Rule", plain(&hold["rule"]));
    details.field("Needs", needs(hold));
    if hold["is_escalated"] == true {
        details.field("Escalated", "it has waited for so long that more people may answer it");
    }
    for step in elements(&hold["requirements"])
        .iter()
        .flat_map(|each| elements(&each["escalations"]))
        .filter(|_| is_open(hold))
    {
        details
            .field("Escalates", format!("{}, to {}", time_and_age(&step["at"]), plain(&step["approvers"])));
    }
    match hold["kind"].as_str() {
        Some("plan_review") => add_plan(&mut details, &hold["payload"]),
        Some("question") => add_question(&mut details, hold),
        _ => add_call(&mut details, hold),
    }
    add_origin(&mut details, &hold["origin"]);
    for vote in elements(&hold["votes"]) {
        details.field("Vote", format!("{} by {}", plain(&vote["decision"]["action"]), plain(&vote["by"])));
        details.field("With the key", text::key(vote));
        details.quote("Reason given", string(&vote["decision"]["reason"]));
    }
    // Votes all agree, since a different one voids the others.
    let decision = if hold["decision"].is_null() { &hold["votes"][0]["decision"] } else { &hold["decision"] };
    details.field("Also covers", plain(&hold["grant_description"]));
    add_json(&mut details, "The grant", &hold["votes"][0]["decision"]["grant"]);
    add_json(&mut details, "Value given", &decision["value"]);
    details.quote("Error given", string(&decision["error"]));
    details.quote("Feedback given", string(&decision["feedback"]));
    details
}

fn add_call(details: &mut Details, hold: &Value) {
    details.field("Summary", plain(&hold["summary"]));
    details.field("Tool", tool(hold));
    details.quote("The request named its server", string(&hold["server_url"]));
    details.quote("The tool describes itself", string(&hold["description"]));
    let (asked, latest) = (&hold["arguments"], latest_arguments(hold));
    let is_edited = asked != latest;
    add_json(details, if is_edited { "Arguments, with the edit" } else { "Arguments" }, latest);
    code::add(details, latest);
    if is_edited {
        add_json(details, "Arguments before the edit", asked);
        code::add(details, asked);
    }
    details.field("Bound", plain(&hold["bound"]));
    if hold["kind"] == "unknown_outcome" {
        details.field("Outcome", "unknown: the call may or may not have run, so a retry could run it twice");
    }
    details.field("Because", plain(&hold["reason"]));
    preview::add(details, &hold["preview"], asked, is_edited);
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
        Some("question") if hold["payload"].is_null() => plain(&hold["question"]),
        Some("question") => format!("{} {}", plain(&hold["question"]), text::json(&hold["payload"])),
        _ if hold["summary"].is_string() => {
            format!("{}: {} {}", plain(&hold["summary"]), tool(hold), text::json(latest_arguments(hold)))
        }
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
    hold["votes"][0]["decision"].get("arguments").filter(|_| is_open(hold))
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
        (Some("approve"), _) if decision.get("grant").is_some() => "approved with a grant",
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
