//! A thread's history as a list of items. They are in the log's order, so that pages stay put.

use std::collections::HashMap;

use axum::Json;
use holdpoint_core::{
    Call, CallId, CallState, Content, Decision, EntryKey, Event, Hold, Message, Outcome, Part, Position,
    Thread,
};
use holdpoint_runtime::views;
use serde_json::{Value, json};

use super::ids;
use super::items::{Item, McpCall, Status};
use super::ogx::Dialect;
use crate::error::ApiError;
use crate::extract::Query;

pub(super) struct Listed {
    pub(super) item: Item,
    /// The entry that it is part of. A call inside a workflow or a delegate is part of none.
    pub(super) entry: Option<EntryKey>,
    at: Position,
}

/// Oldest first.
pub(super) fn items(thread: &Thread, dialect: Dialect) -> Vec<Listed> {
    let mut holds = HashMap::<CallId, Vec<&Hold>>::new();
    for hold in thread.holds_changed_since(0) {
        holds.entry(hold.call).or_default().push(hold);
    }
    let own = thread.keyed_entries().map(|(key, entry)| (Some(key), entry));
    let inner = thread.frames().filter(|(path, _)| !path.is_root()).flat_map(|(_, frame)| frame.entries());
    let mut all = Vec::new();
    for (key, entry) in own.chain(inner.map(|entry| (None, entry))) {
        let mut add = |at, item| all.push(Listed { item, entry: key, at });
        match (&entry.content, key) {
            (Content::Given(message), Some(key)) => {
                given_items(thread, key, message).into_iter().for_each(|item| add(entry.at, item));
            }
            (Content::Replied { reply, calls, cut_off }, _) => {
                if let (Some(_), Ok(id)) = (key, reply.id.parse()) {
                    let status = Status::of_reply(*cut_off);
                    if !reply.reasoning.is_empty() {
                        let status = if reply.text.is_empty() { status } else { Status::Completed };
                        add(entry.at, Item::reasoning(id, &reply.reasoning, status));
                    }
                    if !reply.text.is_empty() {
                        add(entry.at, Item::reply(reply.id.clone(), reply, status));
                    }
                }
                for call in thread.calls_in(calls) {
                    for hold in holds.get(&call.id()).into_iter().flatten() {
                        add_hold(hold, call, &mut add);
                    }
                    add_call(call, entry.at, dialect, &mut add);
                }
            }
            _ => {}
        }
    }
    all.sort_by_key(|listed| listed.at);
    all
}

/// The items that a client brought with the record that `thread` has just folded.
pub(super) fn brought(thread: &Thread, event: &Event, dialect: Dialect) -> Vec<Item> {
    let (now, mut items) = (thread.position(), Vec::new());
    let mut add = |at, item| items.extend((at == now).then_some(item));
    match event {
        Event::MessagesAdded { messages } => {
            for (ordinal, message) in messages.iter().enumerate() {
                given_items(thread, EntryKey { at: now, ordinal }, message)
                    .into_iter()
                    .for_each(|item| add(now, item));
            }
        }
        Event::HoldDecided { hold, .. } => {
            if let Some((hold, call)) = thread.hold(*hold) {
                add_hold(hold, call, &mut add);
            }
        }
        Event::CallSettled { call, outcome: Outcome::Returned(_) } => {
            if let Some(call) = thread.call(*call).filter(|call| call.runs_in_client()) {
                add_call(call, 0, dialect, &mut add);
            }
        }
        _ => {}
    }
    items
}

/// Their ids are made from their place, since a client's own may be missing or repeated.
fn given_items(thread: &Thread, EntryKey { at, ordinal }: EntryKey, message: &Message) -> Vec<Item> {
    let id = |prefix| format!("{}_{at}_{ordinal}", thread.id().with_prefix(prefix));
    let (reply, exchanges) = match message {
        Message::System(prompt) => return vec![Item::prompt(id(ids::MESSAGE), "system", &prompt.parts)],
        Message::User(prompt) => return vec![Item::prompt(id(ids::MESSAGE), "user", &prompt.parts)],
        Message::Assistant { reply, exchanges } => (reply, exchanges),
    };
    let message = (!reply.text.is_empty() || exchanges.is_empty())
        .then(|| Item::reply(id(ids::MESSAGE), reply, Status::Completed));
    let calls = exchanges.iter().enumerate().flat_map(|(index, exchange)| {
        let (call, stem) = (&exchange.call, format!("{}_{index}", id("")));
        // Only a reply of our own models has a provider.
        let call_id = if reply.provider.is_some() { call.id.to_string() } else { call.provider_id.clone() };
        let made = Item::client_call(&stem, call_id.clone(), call, &call.name, &call.arguments);
        [made, Item::client_output(&stem, call_id, call, &exchange.result.parts)]
    });
    message.into_iter().chain(calls).collect()
}

fn add_hold(hold: &Hold, call: &Call, add: &mut impl FnMut(Position, Item)) {
    let decided = hold.closed_at().zip(hold.decision());
    if hold.is_approval() {
        add(hold.opened_at, Item::approval_request(hold, call));
        if let Some((at, decision)) = decided {
            let item = Item::McpApprovalResponse {
                id: hold.id.with_prefix(ids::APPROVAL_RESPONSE),
                approval_request_id: hold.id.with_prefix(ids::APPROVAL_REQUEST),
                approve: matches!(decision, Decision::Approve { .. }),
                reason: if let Decision::Deny { reason } = decision { reason.clone() } else { None },
            };
            add(at, item);
        }
    } else if !hold.is_unknown_outcome() {
        add(hold.opened_at, Item::request_info(hold, call));
        if let Some((at, decision)) = decided {
            let parts = [Part::Text(json!(views::Decision::from(decision)).to_string())];
            add(
                at,
                Item::function_output(hold.id.with_prefix(ids::FUNCTION_OUTPUT), hold.id.to_string(), &parts),
            );
        }
    }
}

fn add_call(call: &Call, made_at: Position, dialect: Dialect, add: &mut impl FnMut(Position, Item)) {
    if call.runs_in_client() && call.state != CallState::Proposed {
        add(made_at, Item::function_call(call));
    }
    let Some((at, outcome)) = call.settled_at.zip(call.outcome()) else { return };
    if call.runs_in_client() {
        let (stem, call_id) = (call.id().with_prefix(""), call.id().to_string());
        add(at, Item::client_output(&stem, call_id, &call.made, &outcome.output().parts));
    } else if McpCall::shows(call, outcome) {
        let mut item = McpCall::new(call, dialect);
        item.settle(outcome);
        add(at, Item::McpCall(item));
    }
}

/// The page of `items`, which come oldest first, that a query asks for.
pub(super) fn page(mut items: Vec<Item>, query: &Query) -> Result<Json<Value>, ApiError> {
    let limit = query.page_size()? as usize;
    if !is_ascending(query)? {
        items.reverse();
    }
    let after = query
        .get("after", "the id of an item of this list", |id| items.iter().position(|item| item.id() == id))?;
    let rest = &items[after.map_or(0, |index| index + 1)..];
    Ok(list(&rest[..limit.min(rest.len())], rest.len() > limit))
}

pub(super) fn is_ascending(query: &Query) -> Result<bool, ApiError> {
    let order =
        query.get("order", "asc or desc", |text| ["asc", "desc"].contains(&text).then_some(text == "asc"))?;
    Ok(order.unwrap_or_default())
}

pub(super) fn list(items: &[Item], has_more: bool) -> Json<Value> {
    let (first, last) = (items.first().map(Item::id), items.last().map(Item::id));
    Json(json!({ "object": "list", "data": items, "first_id": first, "last_id": last, "has_more": has_more }))
}
