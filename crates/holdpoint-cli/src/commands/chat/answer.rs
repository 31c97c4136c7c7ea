//! A typed line as a decision. Text that merely sounds like consent is none.

use serde_json::{Value, json};

use crate::exit::{Failure, Result};
use crate::input::json;
use crate::output::hold;

/// What can be typed at a hold's prompt.
pub(super) fn choices(held: &Value) -> &'static str {
    match held["kind"].as_str() {
        Some("question") => "your answer, or: deny [REASON]",
        Some("plan_review") => "approve | revise FEEDBACK | deny [REASON]",
        Some("unknown_outcome") => "retry | substitute RESULT | fail ERROR | abandon",
        _ if held["grant_description"].is_string() => {
            "agree (with the grant above) | approve (this call only, which voids the votes) | deny [REASON]"
        }
        _ if held["can_remember"] == true => {
            "approve | remember | edit NAME=VALUE | edit JSON | deny [REASON] | substitute RESULT | fail ERROR"
        }
        _ => "approve | edit NAME=VALUE | edit JSON | deny [REASON] | substitute RESULT | fail ERROR",
    }
}

pub(super) fn read(line: &str, held: &Value) -> Result<Value> {
    let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let rest = Some(rest.trim()).filter(|rest| !rest.is_empty());
    let answer = |text| Ok(json!({ "action": "answer", "value": json::answer(text, &held["schema"])? }));
    Ok(match (verb.to_lowercase().as_str(), rest) {
        ("deny", reason) => json!({ "action": "deny", "reason": reason }),
        ("answer", Some(text)) => return answer(text),
        _ if held["kind"] == "question" => return answer(line),
        // The edit was on the screen, so it is what the person agrees to.
        ("approve" | "yes" | "y", None) => {
            json!({ "action": "approve", "arguments": hold::pending_edit(held) })
        }
        ("agree", None) if held["grant_description"].is_string() => held["votes"][0]["decision"].clone(),
        ("no" | "n", None) => json!({ "action": "deny" }),
        ("remember", None) => json!({ "action": "approve", "remember": true }),
        ("edit", Some(change)) => json!({ "action": "approve", "arguments": edited(change, held)? }),
        ("substitute", Some(text)) => json!({ "action": "substitute", "value": json::value(text)? }),
        ("fail", Some(error)) => json!({ "action": "substitute", "error": error }),
        ("revise", Some(feedback)) => json!({ "action": "revise", "feedback": feedback }),
        (action @ ("retry" | "abandon"), None) => json!({ "action": action }),
        _ => {
            return Err(Failure::invalid("that does not decide the hold")
                .fix(format_args!("type one of: {} | /cancel | /quit", choices(held))));
        }
    })
}

fn edited(change: &str, held: &Value) -> Result<json::Arguments> {
    if change.starts_with('{') {
        return json::arguments(change);
    }
    let mut arguments = hold::latest_arguments(held).as_object().cloned().unwrap_or_default();
    // All after the first `=` is one value, so `to=bob amount=3` would pay "bob amount=3".
    if arguments.keys().any(|name| change.contains(&format!(" {name}="))) {
        return Err(Failure::invalid("`edit NAME=VALUE` changes one argument")
            .fix("to change several, use `edit JSON`"));
    }
    json::set(&mut arguments, change)?;
    Ok(arguments)
}
