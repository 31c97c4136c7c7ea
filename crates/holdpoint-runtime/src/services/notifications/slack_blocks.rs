//! A hold as a message for Slack.
//!
//! Only our own words and the link are `mrkdwn`. Whatever a user, a model or a tool wrote is
//! `plain_text`, escaped as well, in a block of its own. A push notification has no blocks, so there it is escaped code.

use serde_json::{Value, json};

use crate::base::caller::DEFAULT_TENANT;
use crate::base::echo::Echoes;
use crate::base::text::{marks_and_padding, reveal, reveal_marks};
use crate::config::webhooks::{ESCALATED, REMINDED};
use crate::views::{Decision, Hold, HoldKind, HoldStatus};

/// Slack refuses a whole message if one block's text has more than 3000 characters. We count UTF-16 units after escaping,
/// which is the strictest way to read that.
const MAX_TEXT: usize = 2900;
const MAX_SENTENCE: usize = 1000;
const MAX_FACT: usize = 250;

/// What an incoming webhook is sent for this event.
pub(super) fn notice(hold: &Hold, event: &str, tenant: &str, link: Option<&str>) -> Value {
    let headline = news(event).unwrap_or(headline(hold));
    compose(hold, headline, tenant, link, details(hold), Vec::new())
}

/// The app's message, which ends with `buttons`.
pub(super) fn message(hold: &Hold, tenant: &str, link: Option<&str>, buttons: Vec<Value>) -> Value {
    compose(hold, headline(hold), tenant, link, details(hold), buttons)
}

/// The same, without whatever may be long.
pub(super) fn brief(hold: &Hold, tenant: &str, link: Option<&str>, buttons: Vec<Value>) -> Value {
    let apology = markup("The details are too long for Slack, and are on the hold's page.");
    compose(hold, headline(hold), tenant, link, vec![apology], buttons)
}

/// The app's reply under its message, for a reminder or an escalation.
pub(super) fn nudge(hold: &Hold, event: &str) -> Value {
    let headline = news(event).unwrap_or(headline(hold));
    let needs = needs(&json!(hold)).map(|needs| sentence(&format!("Needs: {needs}")));
    let blocks = [markup(&format!("*{headline}*")), sentence(&name(hold))].into_iter().chain(needs);
    json!({ "text": fallback(hold, headline), "blocks": Vec::from_iter(blocks) })
}

/// What is left of a message that nobody keeps up to date. It tells nothing of the hold.
pub(super) fn retired(why: &str, link: Option<&str>) -> Value {
    let words = link.map_or_else(|| why.into(), |link| format!("{why} {}", anchor(link)));
    json!({ "text": words, "blocks": [markup(&words)] })
}

/// A few words that tell a hold from others.
pub(super) fn name(hold: &Hold) -> String {
    let words = hold.summary().or(hold.tool()).or(hold.question()).filter(|words| !words.trim().is_empty());
    words.map_or_else(|| hold.id().to_string(), String::from)
}

/// Whether its message leaves out any of what it asks about.
pub(super) fn is_cut(hold: &Hold) -> bool {
    let is_long = |(_, value): &(_, Value)| spell(value).is_some_and(|text| fit(&text, MAX_TEXT).1 > 0);
    hold.preview().is_some_and(|preview| preview.is_cut) || subject(hold, &json!(hold)).iter().any(is_long)
}

fn compose(
    hold: &Hold,
    headline: &str,
    tenant: &str,
    link: Option<&str>,
    details: Vec<Value>,
    buttons: Vec<Value>,
) -> Value {
    let link = link.map(anchor);
    let mut blocks = vec![markup(&format!("*{headline}*"))];
    blocks.extend(hold.summary().filter(|summary| !summary.trim().is_empty()).map(sentence));
    blocks.push(facts(hold, &json!(hold), tenant, link.is_some()));
    blocks.extend(details.into_iter().chain(link.as_deref().map(markup)).chain(buttons));
    let text = Vec::from_iter([fallback(hold, headline)].into_iter().chain(link)).join(" ");
    json!({ "text": text, "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
}

fn anchor(link: &str) -> String {
    format!("<{}|Open the hold>", link.replace('&', "&amp;"))
}

/// What a push notification shows.
fn fallback(hold: &Hold, headline: &str) -> String {
    format!("{headline}: `{}`.", line(&name(hold).replace('`', "⟦U+0060⟧")))
}

fn details(hold: &Hold) -> Vec<Value> {
    let fields = json!(hold);
    // The votes all agree, and the last is the decision once there is one.
    let last_vote = json!(hold.votes().last().map(|(_, decision)| decision));
    let answers = [
        (if hold.status() == HoldStatus::Open { "Votes so far" } else { "Votes" }, &votes(hold)),
        ("Reason", &fields["decision"]["reason"]),
        ("Feedback", &last_vote["feedback"]),
        ("Failure", &last_vote["error"]),
        (if hold.kind() == HoldKind::Question { "Answer" } else { "Result" }, &last_vote["value"]),
    ];
    let asked = subject(hold, &fields).into_iter().flat_map(|(label, value)| part(&label, &value));
    asked.chain(answers.into_iter().flat_map(|(label, value)| part(label, value))).collect()
}

/// What a hold asks about, with labels.
fn subject(hold: &Hold, fields: &Value) -> [(String, Value); 12] {
    let says = fields["origin"]["caller_says"].as_object().into_iter().flatten();
    let says: Vec<_> = says.filter(|(_, value)| !value.is_null() && **value != json!({})).collect();
    let caller_words = if says.is_empty() {
        Value::Null
    } else {
        says.into_iter().map(|(key, value)| (key, value.clone())).collect()
    };
    let preview = &fields["preview"];
    // The summary tells of the edit, so the rest must not pass for it.
    let edit = &fields["votes"][0]["decision"]["arguments"];
    let age = if edit.is_null() { "" } else { ", from before the edit" };
    let source = if preview["tool"].is_null() {
        "The caller's own preview, which nothing vouches for"
    } else {
        "Preview"
    };
    let extent = if preview["is_cut"] == true {
        " (cut short: the answer was too long, or had an image or a file)"
    } else {
        ""
    };
    let answers = ["text", "error", "previous"].map(|name| preview[name].as_str());
    let echoes = Echoes::between(answers.into_iter().flatten(), &fields["arguments"]);
    let [text, error, previous] = answers.map(|answer| json!(answer.map(|text| echoes.point_out(text))));
    let parts = [
        ("Notice", &fields["notice"]),
        ("Question", &fields["question"]),
        (if hold.kind() == HoldKind::PlanReview { "Plan" } else { "About" }, &fields["payload"]),
        ("Server that the request named", &fields["server_url"]),
        ("Arguments as edited", edit),
        (&format!("Arguments{age}"), &fields["arguments"]),
        ("The preview repeats the arguments", &json!((!echoes.is_empty()).then_some(Echoes::LEGEND))),
        (&format!("{source}{age}{extent}"), &text),
        ("Why there is no preview", &error),
        ("The preview when it was last approved", &previous),
        ("Why", &fields["reason"]),
        ("The caller's own words, which nothing vouches for", &caller_words),
    ];
    parts.map(|(label, value)| (label.into(), value.clone()))
}

/// A line for each, unless one person decided alone.
fn votes(hold: &Hold) -> Value {
    let line = |(by, decision): (&str, &Decision)| {
        let fields = json!(decision);
        let extras =
            [("arguments", ", with an edit"), ("grant", ", with a grant"), ("remember", ", and remember")];
        let extras = extras.into_iter().filter(|(key, _)| !fields[key].is_null()).map(|(_, words)| words);
        // In quotes, so that a line break in it cannot pose as another vote.
        let reason = fields.get("reason").map(|reason| format!(". Reason: {reason}")).unwrap_or_default();
        format!("{by}: {}{}{reason}", decision.action(), String::from_iter(extras))
    };
    let mut lines: Vec<_> = hold.votes().map(line).collect();
    lines.extend((hold.status() == HoldStatus::Open).then(|| format!("{} more needed", hold.votes_needed())));
    if lines.len() > 1 { lines.join("\n").into() } else { Value::Null }
}

fn news(event: &str) -> Option<&'static str> {
    match event {
        REMINDED => Some("Reminder: a hold still waits"),
        ESCALATED => Some("A hold has waited so long that more people may answer it"),
        _ => None,
    }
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
fn facts(hold: &Hold, fields: &Value, tenant: &str, has_link: bool) -> Value {
    let is_open = hold.status() == HoldStatus::Open;
    let facts = [
        ("Decision", hold.decision().map(|decision| decision.action().into())),
        ("Decided by", hold.decided_by().map(String::from)),
        ("Tool", hold.server().zip(hold.tool()).map(|(server, tool)| format!("{server}/{tool}"))),
        ("Agent", Some(hold.path().join(" / "))),
        ("Requested by", Some(hold.requested_by().into())),
        ("Tenant", (tenant != DEFAULT_TENANT).then(|| tenant.into())),
        ("Rule", hold.rule().map(String::from)),
        ("Needs", needs(fields).filter(|_| is_open)),
        ("Expires", fields["expires_at"].as_str().filter(|_| is_open).map(String::from)),
        ("Preview from", hold.preview().and_then(|preview| preview.tool.clone())),
        ("Hold", (!has_link).then(|| hold.id().to_string())),
    ];
    let fact = |(label, text): (&str, Option<String>)| Some(plain(&format!("{label}: {}", line(&text?))));
    json!({ "type": "section", "fields": Vec::from_iter(facts.into_iter().filter_map(fact)) })
}

/// Escaped, and short. A line break would let one fact pose as two.
fn line(text: &str) -> String {
    let (shown, left_out) = fit(&reveal(text).replace('\n', "⟦U+000A⟧"), MAX_FACT);
    if left_out > 0 { format!("{shown}… ({left_out} more characters)") } else { shown }
}

fn needs(fields: &Value) -> Option<String> {
    let requirements = fields["requirements"].as_array().into_iter().flatten();
    let needs: Vec<_> = requirements.filter_map(|each| each["description"].as_str()).collect();
    (!needs.is_empty()).then(|| needs.join(", and "))
}

/// A label and its text. The label says if the text is cut, and `expand` keeps Slack from folding it.
fn part(label: &str, value: &Value) -> Vec<Value> {
    let Some(text) = spell(value) else { return Vec::new() };
    let (shown, left_out) = fit(&text, MAX_TEXT);
    let warning = format!(" (*cut short*: {left_out} more characters are on the hold's page)");
    let label = format!("*{label}*{}", if left_out > 0 { &warning } else { "" });
    vec![markup(&label), json!({ "type": "section", "text": plain(&shown), "expand": true })]
}

fn spell(value: &Value) -> Option<String> {
    let reveal = |text: &str| reveal_marks(text, marks_and_padding(text));
    match value {
        Value::Null => None,
        Value::String(text) if !text.trim().is_empty() => Some(reveal(text)),
        other => Some(reveal(&format!("{other:#}"))),
    }
}

/// A block of words that may be anyone's.
pub(super) fn sentence(text: &str) -> Value {
    let (shown, left_out) = fit(&reveal(text), MAX_SENTENCE);
    json!({ "type": "section", "text": plain(&format!("{shown}{}", if left_out > 0 { "…" } else { "" })) })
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

pub(super) fn plain(escaped: &str) -> Value {
    json!({ "type": "plain_text", "text": escaped, "emoji": false })
}

pub(super) fn markup(own_words: &str) -> Value {
    json!({ "type": "section", "text": { "type": "mrkdwn", "text": own_words, "verbatim": true } })
}
