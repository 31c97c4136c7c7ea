//! A hold as a message for a Slack incoming webhook.
//!
//! Only our own words and the link are `mrkdwn`. Whatever a user, a model or a tool wrote is
//! `plain_text`, escaped as well, in a block of its own.

use serde_json::{Value, json};

use crate::base::caller::DEFAULT_TENANT;
use crate::base::text::reveal;
use crate::views::{Hold, HoldKind, HoldStatus};

/// Slack refuses a whole message if one block's text has more than 3000 characters.
const MAX_TEXT: usize = 2900;
const MAX_FACT: usize = 250;

pub(super) fn message(hold: &Hold, tenant: &str, link: Option<&str>) -> Value {
    let fields = json!(hold);
    let link = link.map(|link| format!("<{}|Open the hold>", link.replace('&', "&amp;"))).unwrap_or_default();
    let mut blocks = vec![markup(&format!("*{}*", headline(hold)))];
    let facts = facts(hold, &fields, tenant);
    blocks.push(json!({ "type": "section", "fields": facts }));
    let decision = &fields["decision"];
    let says = fields["origin"]["caller_says"].as_object().into_iter().flatten();
    let says: Vec<_> = says.filter(|(_, value)| !value.is_null() && **value != json!({})).collect();
    let caller_words = if says.is_empty() {
        Value::Null
    } else {
        says.into_iter().map(|(key, value)| (key, value.clone())).collect()
    };
    let parts = [
        ("Question", &fields["question"]),
        (if hold.kind() == HoldKind::PlanReview { "Plan" } else { "About" }, &fields["payload"]),
        ("Arguments", &fields["arguments"]),
        ("Why", &fields["reason"]),
        ("The caller's own words, which nothing vouches for", &caller_words),
        ("Arguments as edited", &decision["arguments"]),
        ("Reason", &decision["reason"]),
        ("Feedback", &decision["feedback"]),
        ("Failure", &decision["error"]),
        (if hold.kind() == HoldKind::Question { "Answer" } else { "Result" }, &decision["value"]),
    ];
    blocks.extend(parts.into_iter().flat_map(|(label, value)| part(label, value)));
    blocks.extend((!link.is_empty()).then(|| markup(&link)));
    json!({ "text": format!("{}. {link}", headline(hold)), "blocks": blocks, "unfurl_links": false })
}

fn headline(hold: &Hold) -> &'static str {
    match (hold.status(), hold.kind()) {
        (HoldStatus::Open, HoldKind::Approval) => "A call waits for approval",
        (HoldStatus::Open, HoldKind::PlanReview) => "A plan waits for review",
        (HoldStatus::Open, HoldKind::Question) => "A question waits for an answer",
        (HoldStatus::Open, HoldKind::UnknownOutcome) => {
            "A call may or may not have run, and waits for a decision"
        }
        (HoldStatus::Decided, _) => "A hold was decided",
        (HoldStatus::Expired, _) => "A hold expired before it was decided",
        (HoldStatus::Cancelled, _) => "A hold was cancelled",
        (HoldStatus::Moved, _) => "A hold moved to another server",
    }
}

/// At most ten, which is Slack's limit.
fn facts(hold: &Hold, fields: &Value, tenant: &str) -> Vec<Value> {
    let is_open = hold.status() == HoldStatus::Open;
    let requirements = fields["requirements"].as_array().into_iter().flatten();
    let needs: Vec<_> = requirements.filter_map(|each| each["description"].as_str()).collect();
    let facts = [
        ("Decision", hold.decision().map(|decision| decision.action().into())),
        ("Decided by", hold.decided_by().map(String::from)),
        ("Tool", hold.server().zip(hold.tool()).map(|(server, tool)| format!("{server}/{tool}"))),
        ("Agent", Some(hold.path().join(" / "))),
        ("Requested by", Some(hold.requested_by().into())),
        ("Tenant", (tenant != DEFAULT_TENANT).then(|| tenant.into())),
        ("Notice", hold.notice().map(String::from)),
        ("Rule", hold.rule().map(String::from)),
        ("Needs", (is_open && !needs.is_empty()).then(|| needs.join(", and "))),
        ("Expires", fields["expires_at"].as_str().filter(|_| is_open).map(String::from)),
    ];
    let fact = |(label, text): (&str, Option<String>)| {
        // A line break would let one fact pose as two.
        let (shown, left_out) = fit(&reveal(&text?).replace('\n', "⟦U+000A⟧"), MAX_FACT);
        let rest = if left_out > 0 { format!("… ({left_out} more characters)") } else { String::new() };
        Some(plain(&format!("{label}: {shown}{rest}")))
    };
    facts.into_iter().filter_map(fact).collect()
}

/// A label and its text. The label says if the text is cut, since Slack folds the end of a long one away.
fn part(label: &str, value: &Value) -> Vec<Value> {
    let text = match value {
        Value::Null => return Vec::new(),
        Value::String(text) if !text.trim().is_empty() => reveal(text),
        other => reveal(&format!("{other:#}")),
    };
    let (shown, left_out) = fit(&text, MAX_TEXT);
    let warning = format!(" (*cut short*: {left_out} more characters are on the hold's page)");
    let label = format!("*{label}*{}", if left_out > 0 { &warning } else { "" });
    vec![markup(&label), json!({ "type": "section", "text": plain(&shown) })]
}

/// As much of `text` as fits once it is escaped, and how many characters that leaves out.
fn fit(text: &str, limit: usize) -> (String, usize) {
    let (mut shown, mut length) = (String::new(), 0);
    for (offset, character) in text.char_indices() {
        let escaped = match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            _ => &text[offset..offset + character.len_utf8()],
        };
        length += escaped.encode_utf16().count();
        if length > limit {
            return (shown, text[offset..].chars().count());
        }
        shown.push_str(escaped);
    }
    (shown, 0)
}

fn plain(escaped: &str) -> Value {
    json!({ "type": "plain_text", "text": escaped, "emoji": false })
}

fn markup(own_words: &str) -> Value {
    json!({ "type": "section", "text": { "type": "mrkdwn", "text": own_words, "verbatim": true } })
}
