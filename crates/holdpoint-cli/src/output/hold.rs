//! A hold, for a person who has to decide it.

use serde_json::Value;

use super::Sheet;
use super::text::{self, both_times, elements, plain, pretty_json};

/// Everything that a decision should rest on. Nothing is cut short.
pub(crate) fn sheet(hold: &Value) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.fact("Hold", plain(&hold["id"]));
    sheet.fact("Kind", plain(&hold["kind"]));
    sheet.fact("Status", standing(hold));
    sheet.fact("Notice", plain(&hold["notice"]));
    sheet.fact("Thread", plain(&hold["thread_id"]));
    sheet.fact("Raised by", text::joined(&hold["path"], " > "));
    sheet.fact("Requested by", plain(&hold["requested_by"]));
    sheet.fact("Created", both_times(&hold["created_at"]));
    sheet.fact("Deadline", both_times(&hold["expires_at"]));
    sheet.fact("Closed", both_times(&hold["closed_at"]));
    sheet.fact("Rule", plain(&hold["rule"]));
    sheet.fact("Needs", needs(hold));
    match hold["kind"].as_str() {
        Some("plan_review") => add_plan(&mut sheet, &hold["payload"]),
        Some("question") => add_question(&mut sheet, hold),
        _ => add_call(&mut sheet, hold),
    }
    for vote in elements(&hold["votes"]) {
        sheet.fact("Vote", format!("{} by {}", plain(&vote["decision"]["action"]), plain(&vote["by"])));
        sheet.fact("With the key", text::key(vote));
    }
    // Votes all agree, since a different one voids the others.
    let decision = if hold["decision"].is_null() { &hold["votes"][0]["decision"] } else { &hold["decision"] };
    add_json(&mut sheet, "Edited arguments, which replace those above", &decision["arguments"]);
    add_json(&mut sheet, "Value given", &decision["value"]);
    sheet.quote("Error given", words(&decision["error"]));
    sheet.quote("Reason given", words(&decision["reason"]));
    sheet.quote("Feedback given", words(&decision["feedback"]));
    sheet
}

fn add_call(sheet: &mut Sheet, hold: &Value) {
    sheet.fact("Tool", tool(hold));
    sheet.quote("The request named its server", words(&hold["server_url"]));
    sheet.quote("The tool describes itself", words(&hold["description"]));
    add_json(sheet, "Arguments", &hold["arguments"]);
    sheet.fact("Bound", plain(&hold["bound"]));
    if hold["kind"] == "unknown_outcome" {
        sheet.fact("Outcome", "unknown: the call may or may not have run, so a retry could run it twice");
    }
    sheet.fact("Because", plain(&hold["reason"]));
}

fn add_plan(sheet: &mut Sheet, payload: &Value) {
    sheet.quote("Task", words(&payload["task"]));
    sheet.quote("Facts", words(&payload["facts"]));
    if payload["is_stalled"] == true {
        sheet.fact("Because", "the team has stalled on its last plan");
    }
    sheet.quote("Plan", words(&payload["plan"]));
}

fn add_question(sheet: &mut Sheet, hold: &Value) {
    sheet.quote("Question", words(&hold["question"]));
    add_json(sheet, "About", &hold["payload"]);
    sheet.fact("Schema", text::json(&hold["schema"]));
}

fn add_json(sheet: &mut Sheet, label: &str, value: &Value) {
    if !value.is_null() {
        sheet.quote(label, &pretty_json(value));
    }
}

fn words(value: &Value) -> &str {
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
pub(crate) fn standing(hold: &Value) -> String {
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
    format!("{}: {}", plain(&hold["id"]), standing(hold))
}
