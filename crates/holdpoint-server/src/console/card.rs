//! All that a person needs in order to decide one hold. The hold's page, a batch and the chat share it.

use holdpoint_core::{
    Call, CallState, Decision, Definitions, Hold, HoldId, HoldStatus, Outcome, Refusal, Subject, Thread, Vote,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::views;
use holdpoint_runtime::views::show_hold;
use minijinja::{Value, context};
use serde_json::{Value as Json, json};

use super::room::Room;
use super::{form, values};

/// A hold is shown whole or not at all, and one that is not shown cannot be approved.
pub(super) async fn of(app: &Scope, thread: &Thread, id: HoldId, room: &mut Room) -> Result<Value, Fault> {
    let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
    let definitions = app.definitions(thread, vec![call.part.cast]).await?;
    let is_open = hold.status() == HoldStatus::Open;
    let continuity = app.continuity();
    let view = show_hold(thread, hold, call, &definitions, &continuity, Some(app.author()));
    let mut left = room.clone();
    let content = match left.take(&view).and_then(|()| content(hold, call, &definitions, &mut left)) {
        Some(content) => {
            *room = left;
            context! { hold => view, ..content }
        }
        None => context! { hold => values::abridged(json!(view)), is_too_large => true },
    };
    Ok(context! {
        is_rewound => hold.is_rewound,
        can_deny => is_open && hold.admits_denial(app.author()),
        has_voted => hold.own_vote(app.author()).is_some(),
        why_not_counted => hold.why_not_counted(app.author()).filter(|_| is_open),
        is_remembered => thread.standing_grants(&continuity).any(|grant| grant.hold == id),
        decided_via => hold.closure.as_ref().and_then(|closure| Some(closure.answer.as_ref()?.1.via.name())),
        sequel => (!is_open).then(|| sequel(thread, hold, call, room)),
        ..content
    })
}

/// What is asked and what has been answered, if there is room for all of it.
fn content(hold: &Hold, call: &Call, definitions: &Definitions, room: &mut Room) -> Option<Value> {
    let is_open = hold.status() == HoldStatus::Open;
    let arguments = Json::from(hold.arguments(call).clone());
    let voted = hold.votes.first().map(|vote| &vote.decision).filter(|_| is_open);
    // The answer that closed it, or else the one that is gathering votes.
    let standing = hold.decision().or(voted);
    let edited = standing.and_then(Decision::edit).cloned().map(Json::from);
    let answered = match standing {
        Some(decision) => Some(answer(decision, &arguments, room)?),
        None => None,
    };
    let subject = match &hold.subject {
        Subject::Approval { .. } | Subject::UnknownOutcome { .. } => {
            let schema = call.tool(definitions).map_or(&Json::Null, |tool| tool.spec.schema.json());
            about_call(call, schema, edited.as_ref().unwrap_or(&arguments), room)
        }
        Subject::Question { payload, schema, .. } => about_question(call, payload, schema.json(), room)?,
        Subject::PlanReview => context! {},
    };
    let spell = |decision: &Decision| values::source(&json!(views::Decision::from(decision)));
    Some(context! {
        standing => answered,
        voided => hold.voided.iter().map(voided_vote).collect::<Value>(),
        agreement => voted.map(spell),
        // Spelled out, since the core takes no plain approval while an edit awaits votes.
        original => edited.map(|_| values::source(&json!({ "action": "approve", "arguments": arguments }))),
        ..subject
    })
}

fn voided_vote(vote: &Vote) -> Value {
    context! { by => vote.by.principal, decision => values::abridged(json!(views::Decision::from(&vote.decision))) }
}

/// A decision, with its edit as a diff against `asked` and its value as an outline.
pub(super) fn answer(decision: &Decision, asked: &Json, room: &mut Room) -> Option<Value> {
    let value = match decision {
        Decision::Substitute { value } | Decision::Answer { value } => Some(values::outline(value)),
        _ => None,
    };
    let changes = match decision.edit() {
        Some(edited) => Some(values::changes(asked, &edited.clone().into(), room)?),
        None => None,
    };
    Some(context! { decision => views::Decision::from(decision), changes, value })
}

pub(super) fn result(outcome: &Outcome) -> Value {
    let output = outcome.output();
    context! { label => label(outcome), text => output.to_text(), is_error => output.is_error }
}

pub(super) fn label(outcome: &Outcome) -> &'static str {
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

fn about_call(call: &Call, schema: &Json, arguments: &Json, room: &Room) -> Value {
    // Without its form, a call can still be read and decided. A batch shows no forms.
    let fields = form::edit(schema, arguments, |name| call.is_bound(name), &mut room.clone());
    context! {
        arguments => values::outline_with(arguments, |name| call.is_bound(name)),
        can_edit => call.input.is_none() && fields.is_some(),
        is_form_too_large => fields.is_none(),
        fields,
    }
}

fn about_question(call: &Call, payload: &Json, schema: &Json, room: &mut Room) -> Option<Value> {
    let fields = form::answer(schema, room)?;
    if call.input.is_none() {
        return Some(context! { fields, about => (!payload.is_null()).then(|| values::outline(payload)) });
    }
    // An MCP server asks in the middle of its call, and may want the person to open a page.
    let address = payload["url"].as_str();
    let link = address.and_then(|text| url::Url::parse(text).ok());
    let link = link.filter(|link| matches!(link.scheme(), "http" | "https"));
    Some(context! {
        fields,
        asker => format!("{}/{}", call.server().unwrap_or_default(), call.tool_name()),
        about => values::outline(&payload["arguments"]),
        address,
        link => link.map(|link| context! { href => link.as_str(), host => link.host_str() }),
    })
}

/// What has become of the call since its hold closed.
fn sequel(thread: &Thread, hold: &Hold, call: &Call, room: &mut Room) -> Value {
    let is_later = |other: &&Hold| other.call == hold.call && other.opened_at > hold.opened_at;
    let later = thread.holds_changed_since(hold.opened_at).find(is_later);
    let is_about_call = hold.is_approval() || hold.is_unknown_outcome();
    let was_sent = matches!(hold.decision(), Some(Decision::Approve { .. } | Decision::Retry));
    let has_result = is_about_call && later.is_none() && (was_sent || hold.status() == HoldStatus::Cancelled);
    let shown = |outcome| match room.take(outcome) {
        Some(()) => result(outcome),
        None => context! { label => label(outcome), is_too_large => true },
    };
    context! {
        later => later.map(|later| context! { id => later.id.to_string(), kind => later.subject.kind() }),
        result => call.outcome().filter(|_| has_result).map(shown),
        is_running => call.state == CallState::Dispatched,
        is_unsent => call.state == CallState::Released,
        is_pending => has_result && call.outcome().is_none(),
    }
}
