//! `/v1/conversations`. A conversation is a thread that clients address as a whole.

use axum::Json;
use holdpoint_core::{Edit, Message, Thread, ThreadId, ThreadKind};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use serde_json::{Value, json};

use super::input::{Item, read_items};
use super::listing::Listed;
use super::lookup::LoggedItems;
use super::ogx::Dialect;
use super::references::References;
use super::refusals::explain_refusal;
use super::request::check_metadata;
use super::{history, ids, items, listing, weight};
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};
use crate::extract::{Body, Params, Query};

pub(super) async fn create(Runner(scope): Runner, Body(body): Body) -> Result<Json<Value>, ApiError> {
    let metadata = read_metadata(&body)?;
    body.memory.add_weight(weight::of_items(&body["items"]))?;
    let items = read_items(&body["items"], "items")?;
    let references = References::find(&scope, &items, None, &body.memory).await?;
    let messages = to_history(&scope, &references.fill_in(items, "items")?).await?;
    Ok(view(&scope.create_conversation(messages, metadata).await?))
}

pub(super) async fn retrieve(Runner(scope): Runner, Params(id): Params) -> Result<Json<Value>, ApiError> {
    Ok(view(&find_last_turns(&scope, &id).await?))
}

pub(super) async fn update(
    Runner(scope): Runner,
    Params(id): Params,
    Body(body): Body,
) -> Result<Json<Value>, ApiError> {
    if body.get("metadata").is_none() {
        return Err(ApiError::missing("metadata"));
    }
    let metadata = read_metadata(&body)?;
    Ok(view(&scope.annotate(find(&scope, &id).await?.id(), metadata).await?))
}

pub(super) async fn delete(Runner(scope): Runner, Params(id): Params) -> Result<Json<Value>, ApiError> {
    scope.delete(find(&scope, &id).await?.id()).await.map_err(or_not_found("conversation", &id))?;
    Ok(Json(json!({ "id": id, "object": "conversation.deleted", "deleted": true })))
}

pub(super) async fn list_items(
    Runner(scope): Runner,
    Params(id): Params,
    query: Query,
    dialect: Dialect,
) -> Result<Json<Value>, ApiError> {
    let listed = listing::items(&find(&scope, &id).await?, dialect);
    listing::page(listed.into_iter().map(|listed| listed.item).collect(), &query)
}

pub(super) async fn add_items(
    Runner(scope): Runner,
    Params(id): Params,
    dialect: Dialect,
    Body(body): Body,
) -> Result<Json<Value>, ApiError> {
    body.memory.add_weight(weight::of_items(&body["items"]))?;
    let (thread, items) = (find(&scope, &id).await?, read_items(&body["items"], "items")?);
    let references = References::find(&scope, &items, Some(thread.id()), &body.memory).await?;
    let items = references.fill_in(items, "items")?;
    let is_own = |item: &Item<'_>| item.log_id().is_some_and(|log_id| log_id.thread() == thread.id());
    if let Some(index) = items.iter().position(is_own) {
        let problem = if items[index].is_answer() {
            "an answer sets the conversation going, so send it as the `input` of a response"
        } else {
            "this item comes from the conversation itself"
        };
        return Err(ApiError::invalid(format_args!("items[{index}]"), problem));
    }
    let messages = to_history(&scope, &items).await?;
    if messages.is_empty() {
        return Err(ApiError::invalid("items", "send at least one message, or a call with its output"));
    }
    let listed = listing::items(&edit(&scope, &thread, Edit::Append(messages)).await?, dialect);
    let added_at = |listed: &Listed| listed.entry.map(|key| key.at);
    let last = listed.last().and_then(added_at);
    let added = listed.into_iter().filter(|listed| added_at(listed) == last);
    Ok(listing::list(&added.map(|listed| listed.item).collect::<Vec<_>>(), false))
}

pub(super) async fn retrieve_item(
    Runner(scope): Runner,
    Params((id, item)): Params<(String, String)>,
    dialect: Dialect,
) -> Result<Json<items::Item>, ApiError> {
    Ok(Json(find_item(&find(&scope, &id).await?, &item, dialect)?.item))
}

pub(super) async fn delete_item(
    Runner(scope): Runner,
    Params((id, item)): Params<(String, String)>,
) -> Result<Json<Value>, ApiError> {
    let thread = find(&scope, &id).await?;
    let key = find_item(&thread, &item, Dialect::OpenAi)?.entry.ok_or_else(|| {
        ApiError::invalid("item_id", "this item belongs to an agent inside the turn, and cannot be deleted")
    })?;
    Ok(view(&edit(&scope, &thread, Edit::Remove(key)).await?))
}

async fn find(scope: &Scope, id: &str) -> Result<Thread, ApiError> {
    check(id, scope.read(parse(id)?).await)
}

/// Like [`find`], but the thread may lack its older items.
pub(super) async fn find_last_turns(scope: &Scope, id: &str) -> Result<Thread, ApiError> {
    check(id, scope.read_last_turns(parse(id)?).await)
}

fn parse(id: &str) -> Result<ThreadId, ApiError> {
    ThreadId::parse_with_prefix(id, ids::CONVERSATION).ok_or_else(|| ApiError::not_found("conversation", id))
}

fn check(id: &str, read: Result<Thread, Fault>) -> Result<Thread, ApiError> {
    let thread = read.map_err(or_not_found("conversation", id))?;
    let is_conversation = thread.header().kind == ThreadKind::Conversation;
    if is_conversation { Ok(thread) } else { Err(ApiError::not_found("conversation", id)) }
}

fn find_item(thread: &Thread, id: &str, dialect: Dialect) -> Result<Listed, ApiError> {
    let found = listing::items(thread, dialect).into_iter().find(|listed| listed.item.id() == id);
    found.ok_or_else(|| ApiError::not_found("item", id))
}

async fn to_history(scope: &Scope, items: &[Item<'_>]) -> Result<Vec<Message>, ApiError> {
    history::build(
        &items.iter().enumerate().collect::<Vec<_>>(),
        &LoggedItems::of(scope, items).await?,
        "items",
    )
}

async fn edit(scope: &Scope, thread: &Thread, edit: Edit) -> Result<Thread, ApiError> {
    scope.edit_history(thread.id(), edit).await.map_err(|fault| match fault {
        Fault::Refused(refusal) => explain_refusal(&refusal),
        _ => fault.into(),
    })
}

fn read_metadata(body: &Value) -> Result<Value, ApiError> {
    check_metadata(&body["metadata"])?;
    Ok(body["metadata"].as_object().cloned().unwrap_or_default().into())
}

fn view(thread: &Thread) -> Json<Value> {
    Json(json!({
        "id": thread.id().with_prefix(ids::CONVERSATION),
        "object": "conversation",
        "created_at": thread.created().seconds(),
        "metadata": thread.metadata(),
    }))
}
