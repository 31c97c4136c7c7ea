//! `POST /v1/responses`.

use axum::http::{HeaderMap, StatusCode, Version};
use axum::response::Response;
use holdpoint_core::{Anchor, Answer, Digest, HoldId, Message, Refusal, RunId, Submission};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::Slot;
use holdpoint_runtime::engine::{Scope, Watch};
use serde_json::{Map, Value, json};

use super::continuation::Continuation;
use super::input::{Item, read_items};
use super::ogx::{Dialect, ProviderData};
use super::projection::{Details, Projection};
use super::references::References;
use super::refusals::explain_refusal;
use super::request::Request;
use super::retries::{Client, PendingReply, Retries};
use super::target::Target;
use super::{conversations, ids, retries, target, weight};
use crate::access::Runner;
use crate::auth::origin::sign_of_proxy;
use crate::error::{ApiError, is_unknown_id};
use crate::extract::{Body, Document};

pub(super) async fn create(
    Runner(scope): Runner,
    headers: HeaderMap,
    version: Version,
    dialect: Dialect,
    client: Client,
    body: Result<Body, ApiError>,
) -> Result<Response, ApiError> {
    let response = async {
        let Body(body) = body?;
        check_mcp_urls(&scope, &headers, version, &body)?;
        let (streams, in_background) = (body["stream"] == true, body["background"] == true);
        // A parsed body takes many times its size, so it is not kept while the run goes on.
        let (watch, reply, slot) = start(&scope, &headers, client, body, None).await?;
        let projection = Projection::new(watch, dialect).answering(client.retries, reply);
        match (streams, in_background) {
            (true, _) => Ok(projection.stream(slot, None)),
            (false, true) => Ok(projection.accepted().await),
            (false, false) => projection.await_end().await,
        }
    };
    response.await.inspect_err(|error| client.note_refusal(&scope, error))
}

/// A proxy that the file does not mention must not let other machines have us connect wherever they like.
pub(super) fn check_mcp_urls(
    scope: &Scope,
    headers: &HeaderMap,
    version: Version,
    body: &Value,
) -> Result<(), ApiError> {
    if !scope.config().auth.allows_any_mcp_url()
        || sign_of_proxy(headers, version).is_none()
        || body["tools"].as_array().into_iter().flatten().all(|tool| tool["server_url"].is_null())
    {
        return Ok(());
    }
    let problem =
        "a request that comes through a proxy may name only the MCP servers in `auth.allowed_mcp_urls`";
    Err(ApiError::new(StatusCode::FORBIDDEN, problem).param("tools").code("mcp_server_not_allowed"))
}

/// `earlier` stands in for the response that the request names, if its WebSocket has kept that.
pub(super) async fn start(
    scope: &Scope,
    headers: &HeaderMap,
    client: Client,
    body: Document,
    earlier: Option<&Continuation>,
) -> Result<(Watch, PendingReply, Slot), ApiError> {
    weigh(&body, earlier)?;
    let items = read_items(&body["input"], "input");
    let answered = answered_holds(items.as_deref().unwrap_or_default());
    let (ref scope, slot) = scope.admit_turn(None, &answered, &body.memory.charge).await?;
    let (request, items) = (Request::read(&body, &ProviderData::read(headers)?)?, items?);
    let references = References::find(scope, &items, request.named_thread(), &body.memory).await?;
    let items = references.fill_in(items, "input")?;
    let Target { thread, after, answers, messages } = match earlier {
        Some(earlier) => earlier.target(scope, &items).await?,
        None => find_target(scope, &request, &items).await?,
    };
    let is_answered =
        |last: &Message| matches!(last, Message::Assistant { exchanges, .. } if exchanges.is_empty());
    if thread.is_none() && items.is_empty() && messages.last().is_none_or(is_answered) {
        return Err(target::no_message());
    }
    let answers = target::exact_answers(answers, body.repairs)?;

    let may_start_turn = !messages.is_empty()
        || answers.iter().any(|answer| matches!(answer, Answer::Result { .. }))
        || (request.conversation.is_some() && answers.is_empty());
    let is_listed = |label: &&str| {
        items.iter().any(|item| matches!(item, Item::ToolList { label: listed } if listed == label))
    };
    let labels = request.tools.servers().map(|server| server.label());
    let details = Details {
        echo: request.echo(),
        carries_state: body["include"]
            .as_array()
            .is_some_and(|all| all.contains(&json!("reasoning.encrypted_content"))),
        unlisted: labels.filter(|label| may_start_turn && !is_listed(label)).map(String::from).collect(),
    };
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty()).map(|key| {
        scope.request_key(key.as_bytes(), Digest::of_json(json!([details.echo, request.body["input"]])))
    });
    let key = key.or_else(|| client.implied_key(scope, &body, earlier.map_or(0, |earlier| earlier.cues)));
    let setup = if may_start_turn { request.setup(scope, &body.memory).await.map(Some) } else { Ok(None) };
    let (setup, setup_error) = setup.map_or_else(|error| (None, Some(error)), |setup| (setup, None));
    let unstored = request.fields.store == Some(false);
    let may_be_joined =
        key.is_none() && may_start_turn && retries::is_worth_joining(unstored, setup.as_ref());
    let (streams, in_background) =
        (request.fields.stream == Some(true), request.fields.background == Some(true));
    let submission = Submission {
        after,
        may_follow_unstored: earlier.is_some(),
        answers,
        messages,
        setup,
        key,
        attempt: may_be_joined.then(|| client.attempt(scope, headers, &body)).flatten(),
        reply_timeout: client.reply_timeout,
        unstored,
        keeps_drafts: streams && in_background,
        waits_for_others: in_background,
        details: serde_json::value::to_raw_value(&details).expect("details have only string keys"),
        ..Submission::new(scope.author().clone())
    };
    drop(details);
    let explain = |fault| explain(fault, &request, &items);
    // Decisions and repeats need no setup, so they are taken even while a tool's server is down.
    if let Some(error) = setup_error
        && !scope.has_seen(&submission).await.map_err(explain)?
    {
        return Err(error);
    }
    let would_run_again = client.retries == Retries::Unmarked && submission.attempt.is_some();
    let attempt = submission.attempt;
    let started =
        retries::submit(scope, thread, submission, request.tools.servers().cloned().collect()).await;
    if matches!(started, Err(Fault::Closed)) {
        return Err(retries::refuse_at_stop(scope, client, attempt).await);
    }
    let (watch, reply) = started.map_err(|fault| match fault {
        // The commit may have been stored all the same.
        Fault::Store(_) if would_run_again => client.retries.prevent(fault.into()),
        fault => explain(fault),
    })?;
    Ok((watch, reply, slot))
}

/// Checks a request with `generate: false` and lists its tools, but starts nothing. Also gives what its response echoes.
pub(super) async fn prepare(
    scope: &Scope,
    headers: &HeaderMap,
    body: &Document,
    earlier: Option<&Continuation>,
) -> Result<(Continuation, Map<String, Value>), ApiError> {
    weigh(body, earlier)?;
    let (ref scope, _slot) = scope.admit_turn(None, &[], &body.memory.charge).await?;
    let (request, items) =
        (Request::read(body, &ProviderData::read(headers)?)?, read_items(&body["input"], "input")?);
    let references = References::find(scope, &items, request.named_thread(), &body.memory).await?;
    let items = references.fill_in(items, "input")?;
    let target = match earlier {
        Some(earlier) => earlier.target(scope, &items).await?,
        None if items.is_empty()
            && request.fields.previous_response_id.is_none()
            && request.conversation.is_none() =>
        {
            Target::of_history(Vec::new())
        }
        None => find_target(scope, &request, &items).await?,
    };
    // The next request may follow an unstored run, so this one must not bring in any that its WebSocket was not shown.
    if let (None, Anchor::Run(run)) = (earlier, target.after) {
        scope.follow(run).await.map_err(|fault| explain(fault, &request, &items))?;
    }
    if !target.answers.is_empty() {
        return Err(ApiError::invalid(
            "generate",
            "an answer sets the turn going, so send it without `generate: false`",
        ));
    }
    request.setup(scope, &body.memory).await?;
    Ok((Continuation::of_target(target), request.echo()))
}

/// A history that a WebSocket has kept counts as if the request had brought it.
fn weigh(body: &Document, earlier: Option<&Continuation>) -> Result<(), ApiError> {
    body.memory.add_weight(weight::of_request(body).saturating_add(earlier.map_or(0, Continuation::weight)))
}

/// Before its last message, a client only resends old answers.
fn answered_holds(items: &[Item<'_>]) -> Vec<HoldId> {
    let newest = items.iter().rev().take_while(|item| !matches!(item, Item::Message { .. }));
    let holds = newest.filter_map(|item| match item {
        Item::Decision { request_id: id, .. } | Item::FunctionOutput { call_id: id, .. } => {
            ids::parse_hold_id(id)
        }
        _ => None,
    });
    holds.collect()
}

pub(super) async fn find_target(
    scope: &Scope,
    request: &Request<'_>,
    items: &[Item<'_>],
) -> Result<Target, ApiError> {
    match (request.fields.previous_response_id, request.conversation) {
        (Some(id), _) => {
            let run = RunId::parse_with_prefix(id, ids::RESPONSE).ok_or_else(|| no_previous_response(id))?;
            target::anchored(scope, run.thread(), Anchor::Run(run), items).await
        }
        (None, Some(id)) => {
            let thread = conversations::find_last_turns(scope, id)
                .await
                .map_err(|error| error.param("conversation"))?;
            if items.is_empty() && thread.root().entries().is_empty() {
                return Err(ApiError::invalid(
                    "input",
                    "the conversation is empty, so send at least one message",
                ));
            }
            target::anchored(scope, thread.id(), Anchor::Latest, items).await
        }
        (None, None) => target::stateless(scope, items).await,
    }
}

pub(super) fn explain(fault: Fault, request: &Request<'_>, items: &[Item<'_>]) -> ApiError {
    match (&fault, request.fields.previous_response_id) {
        (Fault::Refused(Refusal::UnknownHold(hold)), _) => {
            let found = items.iter().enumerate().find_map(|(index, item)| match item {
                Item::Decision { request_id, .. } if ids::parse_hold_id(request_id) == Some(*hold) => {
                    Some(target::unknown_request(index, request_id))
                }
                _ => None,
            });
            found.unwrap_or_else(|| fault.into())
        }
        (Fault::AmbiguousRetry(runs), _) => {
            let ids: Vec<_> = runs.iter().map(|run| run.with_prefix(ids::RESPONSE)).collect();
            let found = if ids.is_empty() { "there are too many to list".into() } else { ids.join(", ") };
            let mut error = ApiError::from(fault);
            error.message += &format!(
                " ({found}). This attempt started nothing. Give each request an Idempotency-Key to tell them apart."
            );
            error
        }
        (_, Some(id)) if is_unknown_id(&fault) => no_previous_response(id),
        (Fault::Refused(refusal), _) if *refusal != Refusal::KeyReused => {
            explain_refusal(refusal).param("input")
        }
        _ => fault.into(),
    }
}

fn no_previous_response(id: &str) -> ApiError {
    ApiError::invalid("previous_response_id", format_args!("there is no stored response {id:?}"))
        .code("previous_response_not_found")
}
