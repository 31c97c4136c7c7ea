//! Threads, and their checkpoints.

use std::str::FromStr;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use holdpoint_core::{Position, Status, ThreadId, Timestamp};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::audit;
use holdpoint_runtime::store::{ThreadQuery, ThreadSearch};
use holdpoint_runtime::views::{Checkpoint, Snapshot, ThreadSummary};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::{Choice, Ordinal, Param};
use crate::access::{Admin, Reviewer, Runner};
use crate::error::ApiError;
use crate::extract::{Body, Filters, Params, read};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/threads", "listThreads", list)
        .summary("List or search the threads that the caller may see")
        .query::<ThreadFilters>()
        .query::<Paging>()
        .reply::<Page<ThreadSummary>>("200", "One page.");
    api.route(Method::GET, "/threads/{id}", "getThread", show)
        .summary("Show a thread, by its id or by the one that its AG-UI client chose")
        .reply::<Snapshot>("200", "The thread as it stands.");
    api.route(Method::DELETE, "/threads/{id}", "eraseThread", delete)
        .summary("Delete a thread. The audit trail keeps its calls")
        .reply::<Deleted>("200", "It is gone.");
    api.route(Method::POST, "/threads/{id}/erase", "eraseThreadAndAudit", erase)
        .summary("Delete a thread, unless that has been done, and erase the content of its audit entries")
        .reply::<Deleted>("200", "Only who decided what, and when, is left.");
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
    /// Only those whose user messages in one turn have all of these words, in any letter case. A thread's id
    /// or alias finds that thread.
    q: Param<String>,
    /// Only those whose latest user message went to this agent or workflow.
    agent: Param<String>,
    /// Only those of this principal.
    owner: Param<String>,
    /// Only those that last changed at or after this time.
    since: Param<Timestamp>,
    /// Only those that last changed before this time.
    until: Param<Timestamp>,
    /// `newest` is by creation, and `active` by the last change. The default is `newest`, unless there is a `q`,
    /// `agent`, `owner`, `since` or `until`, which need `active`.
    order: Param<ThreadOrder>,
    /// The `last_id` of the page before. In the order `active`, that is a place in the list and no thread's id.
    after: Param<String>,
}

#[derive(Clone, Copy)]
enum ThreadOrder {
    Newest,
    Active,
}

impl Choice for ThreadOrder {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        [("newest", Self::Newest), ("active", Self::Active)].into_iter()
    }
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
    let ThreadFilters {
        status: Param(status),
        q: Param(text),
        agent: Param(agent),
        owner: Param(owner),
        since: Param(since),
        until: Param(until),
        ..
    } = filters;
    let (after, limit) = (filters.after.0.as_deref(), paging.probe());
    let is_search =
        text.is_some() || agent.is_some() || owner.is_some() || since.is_some() || until.is_some();
    let found: Vec<_> = match (filters.order.0, is_search) {
        (Some(ThreadOrder::Newest), true) => {
            return Err(ApiError::invalid(
                "order",
                "`q`, `agent`, `owner`, `since` and `until` need the order `active`",
            ));
        }
        (Some(ThreadOrder::Newest) | None, false) => {
            let query = ThreadQuery { status, after: read_after(after, "a thread's id")?, limit };
            scope.threads(query).await?.into_iter().map(|id| (id, id.to_string())).collect()
        }
        _ => {
            let after = read_after(after, "the `last_id` of a page in the order `active`")?;
            let search = ThreadSearch {
                status,
                text,
                agent,
                owner,
                since,
                until,
                is_oldest_first: false,
                after,
                limit,
            };
            let places = scope.search_threads(&search).await?;
            places.into_iter().map(|place| (place.thread, place.to_string())).collect()
        }
    };
    let page = paging.cut(found, |(_, place)| place.clone());
    let ids: Vec<_> = page.data().iter().map(|(id, _)| *id).collect();
    Ok(page.showing(scope.summarise(&ids).await?))
}

fn read_after<T: FromStr>(after: Option<&str>, expected: &str) -> Result<Option<T>, ApiError> {
    let invalid = |text| ApiError::invalid("after", format_args!("expected {expected}, found {text:?}"));
    after.map(|text| text.parse().map_err(|_| invalid(text))).transpose()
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
    scope.delete(id).await?;
    Ok(Deleted::of(id.to_string()))
}

async fn erase(Admin(scope): Admin, PathThread(id): PathThread) -> Result<Json<Deleted>, ApiError> {
    audit::erase(&scope, id).await?;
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
