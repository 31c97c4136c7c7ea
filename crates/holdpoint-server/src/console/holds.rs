//! A hold's page, and the pieces of markup that scripts ask for.

use axum::http::StatusCode;
use axum::response::Response;
use holdpoint_core::{CallId, Content, Entry, FramePath, HoldId, HoldStatus, Message, Part, Subject, Thread};
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::store::{HoldOrder, HoldQuery};
use minijinja::{Value, context};
use serde_json::Value as Json;

use super::room::Room;
use super::visit::{Found, PAGE_SIZE, Visit};
use super::{card, values};
use crate::decision::parse_hold_id;
use crate::error::{ApiError, is_unknown_id, or_not_found};
use crate::extract::{ExactBody, Params, Query};

/// How much of the conversation a hold's page shows. Its thread's page has all of it.
const RECENT_ENTRIES: usize = 8;

pub(super) async fn show(visit: Visit, Params(text): Params) -> Response {
    visit.render("hold.html", find(&visit.app, &text).await)
}

pub(super) async fn show_card(visit: Visit, Params(text): Params) -> Response {
    let found = async {
        let (thread, id) = read(&visit.app, &text).await?;
        Ok(context! { card => card::of(&visit.app, &thread, id, &mut Room::HOLDS.clone()).await? })
    };
    visit.render("card_alone.html", found.await)
}

/// Shows what an edit would change, as the server reads it.
pub(super) async fn preview(
    visit: Visit,
    Params(text): Params,
    body: Result<ExactBody, ApiError>,
) -> Response {
    let found = async {
        let (thread, id) = read(&visit.app, &text).await?;
        let (hold, call) = thread.hold(id).ok_or_else(|| ApiError::not_found("hold", &text))?;
        let (asked, ExactBody(mut edited)) = (hold.arguments(call), body?);
        for (name, value) in asked.iter().filter(|(name, _)| call.is_bound(name)) {
            if edited.get(name).is_none() {
                edited[name] = value.clone();
            }
        }
        let changes = values::changes(&Json::from(asked.clone()), &edited, &mut Room::HOLDS.clone());
        let problem = "this edit is too large to show; make it with `holdpoint holds approve --edit`";
        Ok(
            context! { changes => changes.ok_or_else(|| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem))? },
        )
    };
    visit.render("preview.html", found.await)
}

/// Shows several holds in full, before one action is taken on them all.
pub(super) async fn batch(visit: Visit, query: Query) -> Response {
    let found = async {
        let action = query.get("action", "approve or deny", |text| {
            ["approve", "deny"].into_iter().find(|action| *action == text)
        })?;
        let ids = query.get("holds", &format!("up to {PAGE_SIZE} ids of holds"), |text| {
            let ids: Vec<_> = text.split(',').map(parse_hold_id).collect::<Option<_>>()?;
            (ids.len() <= PAGE_SIZE as usize).then_some(ids)
        })?;
        let action = action.ok_or_else(|| ApiError::missing("action"))?;
        let (mut cards, mut gone, mut room) = (Vec::new(), 0, Room::HOLDS);
        for id in ids.ok_or_else(|| ApiError::missing("holds"))? {
            match async { card::of(&visit.app, &visit.app.read(id.thread()).await?, id, &mut room).await }
                .await
            {
                Err(fault) if is_unknown_id(&fault) => gone += 1,
                card => cards.push(card?),
            }
        }
        Ok(context! { action, cards, gone })
    };
    visit.render("batch.html", found.await)
}

async fn read(app: &Scope, text: &str) -> Result<(Thread, HoldId), ApiError> {
    let unknown = || ApiError::not_found("hold", text);
    let id = parse_hold_id(text).ok_or_else(unknown)?;
    let thread = app.read(id.thread()).await.map_err(or_not_found("hold", text))?;
    if thread.hold(id).is_some() { Ok((thread, id)) } else { Err(unknown()) }
}

async fn find(app: &Scope, text: &str) -> Found {
    let (thread, id) = read(app, text).await?;
    let (hold, _) = thread.hold(id).ok_or_else(|| ApiError::not_found("hold", text))?;
    let mut entries = thread.transcript();
    entries.retain(|(_, entry)| entry.at <= hold.opened_at);
    let earlier = entries.len().saturating_sub(RECENT_ENTRIES);
    // The latest have the first claim on the room.
    let mut room = Room::CONVERSATION;
    let latest_first = entries[earlier..].iter().rev();
    let mut conversation: Vec<_> =
        latest_first.filter_map(|(frame, entry)| said(&thread, frame, entry, hold.call, &mut room)).collect();
    conversation.reverse();
    let label = if let Subject::Approval { rule, .. } = &hold.subject { rule.as_ref() } else { None };
    let rule =
        app.config().policy.rules.iter().find(|rule| rule.name.is_some() && rule.name.as_ref() == label);
    Ok(context! {
        card => card::of(app, &thread, id, &mut Room::HOLDS.clone()).await?,
        conversation,
        earlier,
        condition => rule.and_then(|rule| rule.when.as_ref()).map(ToString::to_string),
        next => next_waiting(app, id).await?.map(|next| next.to_string()),
    })
}

/// The hold that follows in the inbox, or else its first, so that one can go round them all.
async fn next_waiting(app: &Scope, id: HoldId) -> Result<Option<HoldId>, ApiError> {
    let (status, order) = (Some(HoldStatus::Open), HoldOrder::Urgent);
    let after = |after| app.holds(HoldQuery { status, order, after, limit: 1, ..HoldQuery::default() });
    Ok(match after(Some(id)).await?.pop() {
        None => after(None).await?.pop().filter(|first| *first != id),
        next => next,
    })
}

fn said(thread: &Thread, frame: &FramePath, entry: &Entry, held: CallId, room: &mut Room) -> Option<Value> {
    let too_large = |role| context! { role, is_too_large => true };
    let (reply, calls) = match &entry.content {
        Content::Given(message) => {
            return Some(room.take(message).map_or_else(|| too_large("message"), |()| given(message)));
        }
        Content::Replied { reply, calls, .. } => (reply, thread.calls_in(calls)),
        Content::Briefed(_) | Content::Said(_) => return None,
    };
    let calls: Vec<_> = calls.collect();
    let others = calls.iter().filter(|call| call.id() != held);
    let others: Vec<_> = others.map(|call| (call.arguments(), call.outcome())).collect();
    let tools: Vec<_> = calls.iter().map(|call| call.tool_name()).collect();
    if room.take(&(&reply.text, tools, others)).is_none() {
        return Some(too_large("assistant"));
    }
    let calls = calls.into_iter().map(|call| {
        if call.id() == held {
            return context! { is_held => true, tool => call.tool_name() };
        }
        context! {
            tool => call.tool_name(),
            arguments => values::outline_with(&call.arguments().clone().into(), |name| call.is_bound(name)),
            result => call.outcome().map(card::result),
        }
    });
    let speaker = thread.frame(frame)?.name();
    Some(context! { role => "assistant", speaker, text => reply.text, calls => calls.collect::<Value>() })
}

/// A message that a client brought.
pub(super) fn given(message: &Message) -> Value {
    match message {
        Message::System(prompt) => context! { role => "system", text => Part::join(&prompt.parts) },
        Message::User(prompt) => context! { role => "user", text => Part::join(&prompt.parts) },
        Message::Assistant { reply, exchanges } => {
            let calls = exchanges.iter().map(|exchange| {
                context! {
                    tool => exchange.call.name,
                    arguments => values::outline(&exchange.call.arguments.clone().into()),
                    result => context! { label => "Result", text => exchange.result.to_text() },
                }
            });
            let (speaker, calls) = ("Assistant, as the client tells it", calls.collect::<Value>());
            context! { role => "assistant", speaker, text => reply.text, calls }
        }
    }
}
