//! `POST /v1/responses/compact` and `/input_tokens`. They read a request as `create` does, but start no turn.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, Version};
use holdpoint_core::{Anchor, Answer, Conversation, Event, Outcome, Record, Thread, ThreadId};
use holdpoint_runtime::base::clock::now;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{AdmittedScope, Scope};
use serde_json::{Value, json};

use super::compaction_item::CompactedHistory;
use super::create::{check_mcp_urls, explain, find_target};
use super::input::read_items;
use super::items::Item;
use super::ogx::ProviderData;
use super::projection::show_usage;
use super::references::References;
use super::request::Request;
use super::state::model_error;
use super::target::Target;
use super::{ids, weight};
use crate::access::Runner;
use crate::error::ApiError;
use crate::extract::{Body, Document};

pub(super) async fn compact(
    Runner(scope): Runner,
    headers: HeaderMap,
    version: Version,
    Body(body): Body,
) -> Result<Json<Value>, ApiError> {
    let (scope, mut conversation) = read(&scope, &headers, version, body).await?;
    let usage = scope.compact(&mut conversation).await.map_err(|failure| model_error(&failure))?;
    let history = CompactedHistory { messages: conversation.messages(), replaces_earlier: false };
    let stem = format!("{:032x}", rand::random::<u128>());
    Ok(Json(json!({
        "id": format!("{}{stem}", ids::RESPONSE),
        "object": "response.compaction",
        "created_at": now().seconds(),
        "output": [Item::compaction(&stem, &history)],
        "usage": show_usage(usage),
    })))
}

pub(super) async fn input_tokens(
    Runner(scope): Runner,
    headers: HeaderMap,
    version: Version,
    Body(body): Body,
) -> Result<Json<Value>, ApiError> {
    let (scope, conversation) = read(&scope, &headers, version, body).await?;
    let count = scope.count_tokens(conversation).await.map_err(|failure| model_error(&failure))?;
    Ok(Json(json!({ "object": "response.input_tokens", "input_tokens": count })))
}

/// What the model would be shown of a request. The scope keeps the request's place under the limits.
async fn read(
    scope: &Scope,
    headers: &HeaderMap,
    version: Version,
    body: Document,
) -> Result<(AdmittedScope, Conversation), ApiError> {
    check_mcp_urls(scope, headers, version, &body)?;
    body.memory.add_weight(weight::of_request(&body))?;
    let (scope, _) = scope.admit_turn(None, &[], &body.memory.charge).await?;
    let (request, items) =
        (Request::read(&body, &ProviderData::read(headers)?)?, read_items(&body["input"], "input")?);
    let references = References::find(&scope, &items, request.named_thread(), &body.memory).await?;
    let items = references.fill_in(items, "input")?;
    let Target { thread, after, answers, messages } = find_target(&scope, &request, &items).await?;
    let thread = match thread {
        Some(id) => {
            let found = earlier(&scope, id, after, &answers).await;
            Some(found.map_err(|fault| explain(fault, &request, &items))?.ok_or_else(|| {
                ApiError::invalid(
                    "input",
                    "a call of this conversation still waits for a person or for its result",
                )
            })?)
        }
        None => None,
    };
    let setup = request.setup(&scope, &body.memory).await?;
    let conversation = match thread {
        Some(thread) => thread.conversation_of_lead(&setup, messages),
        None => Conversation::of_lead(&setup, messages),
    };
    let problem = "each agent of a workflow has a conversation of its own, so name an agent or a model";
    Ok((scope, conversation.ok_or_else(|| ApiError::invalid("model", problem))?))
}

/// A thread as a response left it, with the results that the client brings. `None` if a call has none.
async fn earlier(
    scope: &Scope,
    id: ThreadId,
    after: Anchor,
    answers: &[Answer],
) -> Result<Option<Thread>, Fault> {
    let damaged =
        |error: holdpoint_core::Inconsistent| Fault::Damaged { thread: id, problem: error.to_string() };
    let (log, mut thread) = scope.read_with_log(id).await?;
    if let Anchor::Run(run) = after {
        let found = thread.run(run).filter(|run| run.is_kept());
        let Some(end) = found.ok_or(holdpoint_core::Refusal::UnknownRun(run))?.end else { return Ok(None) };
        if end < thread.position() {
            thread = Thread::replay(&log[..end as usize]).map_err(damaged)?;
        }
    }
    // Only this copy of the thread takes them.
    for answer in answers {
        if let Answer::Result { call, output, .. } = answer
            && thread.unsettled_calls().any(|waiting| waiting.id() == *call && waiting.runs_in_client())
        {
            let event = Event::CallSettled { call: *call, outcome: Outcome::Returned(Arc::clone(output)) };
            thread.apply(&Record { at: thread.updated(), event }).map_err(damaged)?;
        }
    }
    let is_settled = thread.unsettled_calls().next().is_none();
    Ok(is_settled.then_some(thread))
}
