//! Threads, and their checkpoints.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use holdpoint_core::{Position, Status, ThreadId};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::store::ThreadQuery;
use holdpoint_runtime::views::{Checkpoint, Snapshot, ThreadSummary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::{Ordinal, Param};
use crate::access::{Reviewer, Runner};
use crate::error::ApiError;
use crate::extract::{Body, Filters, Params, read};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/threads", "listThreads", list)
        .summary("List the threads that the caller may see, newest first")
        .query::<ThreadFilters>()
        .query::<Paging>()
        .reply::<Page<ThreadSummary>>("200", "One page.");
    api.route(Method::GET, "/threads/{id}", "getThread", show)
        .summary("Show a thread, by its id or by the one that its AG-UI client chose")
        .reply::<Snapshot>("200", "The thread as it stands.");
    api.route(Method::DELETE, "/threads/{id}", "eraseThread", delete)
        .summary("Erase a thread, all but who decided what and when")
        .reply::<Deleted>("200", "It is gone.");
    api.route(Method::POST, "/threads/{id}/cancel", "cancelThread", cancel)
        .class(RequestClass::Decision)
        .summary("End a thread's turn, and close its holds")
        .optional_body::<CancelRequest>()
        .reply::<Snapshot>("200", "The thread. A call that was already sent is still recorded.")
        .refusal("409", "`turn_ended`: the turn that was named is over, so nothing was stopped.");
    api.route(Method::GET, "/threads/{id}/checkpoints", "listCheckpoints", checkpoints)
        .summary("List a thread's checkpoints, newest first")
        .query::<CheckpointFilters>()
        .query::<Paging>()
        .reply::<Page<Checkpoint, Position>>("200", "One page.");
    api.route(Method::GET, "/threads/{id}/checkpoints/{position}", "getCheckpoint", show_checkpoint)
        .summary("Show a thread as it stood at a checkpoint")
        .reply::<Snapshot>("200", "The thread at that time.");
    api.route(Method::POST, "/threads/{id}/fork", "forkThread", fork)
        .summary("Start a thread that carries on from a checkpoint of this one")
        .body::<ForkRequest>()
        .reply::<Snapshot>("201", "The fork.")
        .refusal("409", "`cannot_fork`: a call has no result at that point.");
}

/// The thread that a path names, by its own id or by the one that its AG-UI client chose.
pub(super) struct PathThread(pub(super) ThreadId);

impl FromRequestParts<Runtime> for PathThread {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Path {
            id: String,
        }
        let Params(Path { id }) = Params::from_request_parts(parts, runtime).await?;
        let found = match id.parse() {
            Ok(thread) => Some(thread),
            Err(_) => Reviewer::from_request_parts(parts, runtime).await?.0.find(&id).await?,
        };
        found.map(Self).ok_or_else(|| ApiError::not_found("thread", &id))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ThreadFilters {
    /// Only those with this status.
    status: Param<Status>,
    /// The `last_id` of the page before.
    after: Param<ThreadId>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct CheckpointFilters {
    /// The `last_id` of the page before.
    after: Param<Ordinal>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ForkRequest {
    /// The position to start from. The default is the thread's end.
    checkpoint: Option<Position>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelRequest {
    /// The thread's `turn` as the caller saw it. The default is whichever turn is under way.
    turn: Option<u32>,
}

/// Something is gone.
#[derive(Serialize, JsonSchema)]
pub(super) struct Deleted {
    id: String,
    deleted: bool,
}

impl Deleted {
    pub(super) fn of(id: String) -> Json<Self> {
        Json(Self { id, deleted: true })
    }
}

async fn list(
    Reviewer(scope): Reviewer,
    Filters(filters): Filters<ThreadFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<ThreadSummary>>, ApiError> {
    let query = ThreadQuery { status: filters.status.0, after: filters.after.0, limit: paging.probe() };
    let page = paging.cut(scope.threads(query).await?, ThreadId::to_string);
    let threads = scope.summarise(page.data()).await?;
    Ok(page.showing(threads))
}

async fn show(Reviewer(scope): Reviewer, PathThread(id): PathThread) -> Result<Json<Snapshot>, ApiError> {
    Ok(Json(scope.snapshot(&scope.read(id).await?).await?))
}

async fn cancel(
    Runner(scope): Runner,
    PathThread(id): PathThread,
    Body(body): Body,
) -> Result<Json<Snapshot>, ApiError> {
    let CancelRequest { turn } = read(&body, "")?;
    Ok(Json(scope.snapshot(&scope.cancel(id, turn).await?).await?))
}

async fn delete(Runner(scope): Runner, PathThread(id): PathThread) -> Result<Json<Deleted>, ApiError> {
    scope.erase(id).await?;
    Ok(Deleted::of(id.to_string()))
}

async fn checkpoints(
    Reviewer(scope): Reviewer,
    PathThread(id): PathThread,
    Filters(filters): Filters<CheckpointFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<Checkpoint, Position>>, ApiError> {
    let mut checkpoints = scope.view_checkpoints(id).await?;
    checkpoints.retain(|checkpoint| filters.after.0.is_none_or(|after| checkpoint.position() < after.0));
    checkpoints.reverse();
    Ok(Json(paging.cut(checkpoints, Checkpoint::position)))
}

async fn show_checkpoint(
    Reviewer(scope): Reviewer,
    PathThread(id): PathThread,
    Params((_, text)): Params<(String, String)>,
) -> Result<Json<Snapshot>, ApiError> {
    let position = text.parse().map_err(|_| ApiError::not_found("checkpoint", &text))?;
    Ok(Json(scope.snapshot(&scope.read_at(id, position).await?).await?))
}

async fn fork(
    Runner(scope): Runner,
    PathThread(id): PathThread,
    Body(body): Body,
) -> Result<(StatusCode, Json<Snapshot>), ApiError> {
    let ForkRequest { checkpoint } = read(&body, "")?;
    let fork = scope.admit_fork()?.fork(id, checkpoint).await?;
    Ok((StatusCode::CREATED, Json(scope.snapshot(&fork).await?)))
}
