//! Threads, and their checkpoints.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use holdpoint_core::{Position, Status, ThreadId};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::store::ThreadQuery;
use holdpoint_runtime::views::{Checkpoint, Snapshot, ThreadSummary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::words::{Ordinal, Word};
use crate::access::{Reviewer, Runner};
use crate::app::App;
use crate::error::ApiError;
use crate::extract::{Body, Filters, Params, read};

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
pub(super) struct Named(pub(super) ThreadId);

impl FromRequestParts<App> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Path {
            id: String,
        }
        let Params(Path { id }) = Params::from_request_parts(parts, app).await?;
        let found = match id.parse() {
            Ok(thread) => Some(thread),
            Err(_) => Reviewer::from_request_parts(parts, app).await?.0.find(&id).await?,
        };
        found.map(Self).ok_or_else(|| ApiError::not_found("thread", &id))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ThreadFilters {
    /// Only those with this status.
    status: Word<Status>,
    /// The `last_id` of the page before.
    after: Word<ThreadId>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct CheckpointFilters {
    /// The `last_id` of the page before.
    after: Word<Ordinal>,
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
    Reviewer(app): Reviewer,
    Filters(filters): Filters<ThreadFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<ThreadSummary>>, ApiError> {
    let query = ThreadQuery { status: filters.status.0, after: filters.after.0, limit: paging.probe() };
    let page = paging.cut(app.threads(query).await?, ThreadId::to_string);
    let threads = app.summarise(page.data()).await?;
    Ok(page.showing(threads))
}

async fn show(Reviewer(app): Reviewer, Named(id): Named) -> Result<Json<Snapshot>, ApiError> {
    Ok(Json(app.snapshot(&app.read(id).await?).await?))
}

async fn cancel(Runner(app): Runner, Named(id): Named, Body(body): Body) -> Result<Json<Snapshot>, ApiError> {
    let CancelRequest { turn } = read(&body, "")?;
    Ok(Json(app.snapshot(&app.cancel(id, turn).await?).await?))
}

async fn delete(Runner(app): Runner, Named(id): Named) -> Result<Json<Deleted>, ApiError> {
    app.erase(id).await?;
    Ok(Deleted::of(id.to_string()))
}

async fn checkpoints(
    Reviewer(app): Reviewer,
    Named(id): Named,
    Filters(filters): Filters<CheckpointFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<Checkpoint, Position>>, ApiError> {
    let mut checkpoints = app.view_checkpoints(id).await?;
    checkpoints.retain(|checkpoint| filters.after.0.is_none_or(|after| checkpoint.position() < after.0));
    checkpoints.reverse();
    Ok(Json(paging.cut(checkpoints, Checkpoint::position)))
}

async fn show_checkpoint(
    Reviewer(app): Reviewer,
    Named(id): Named,
    Params((_, text)): Params<(String, String)>,
) -> Result<Json<Snapshot>, ApiError> {
    let position = text.parse().map_err(|_| ApiError::not_found("checkpoint", &text))?;
    Ok(Json(app.snapshot(&app.read_at(id, position).await?).await?))
}

async fn fork(
    Runner(app): Runner,
    Named(id): Named,
    Body(body): Body,
) -> Result<(StatusCode, Json<Snapshot>), ApiError> {
    let ForkRequest { checkpoint } = read(&body, "")?;
    let fork = app.admit_fork()?.fork(id, checkpoint).await?;
    Ok((StatusCode::CREATED, Json(app.snapshot(&fork).await?)))
}
