//! Takes threads out of a store, and into one.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holdpoint_core::{ThreadId, weight, weight_in_strings};
use holdpoint_runtime::base::limits::BodyLimit;
use holdpoint_runtime::engine::{Imported, Scope};
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::views::Snapshot;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::openapi::Api;
use super::threads::PathThread;
use crate::access::{Admin, Runner};
use crate::error::ApiError;
use crate::extract::{Body, read};
use crate::upload::receive;

/// Room for what a move adds to an export, besides its author, its destination and a byte for each hold.
const MOVE_BYTES: usize = 256;
const MOVE_WEIGHT: usize = 16 << 10;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/threads/{id}/export", "exportThread", export)
        .summary("Copy a thread into one JSON document")
        .reply::<Export>("200", "The export.");
    api.route(Method::POST, "/threads/{id}/move", "moveThread", move_away)
        .summary("Freeze a thread here, and export it")
        .body::<MoveRequest>()
        .reply::<Export>("200", "The export, which is the same each time.")
        .refusal(
            "409",
            "`call_in_flight`, or `export_too_large`: it could not be imported. Nothing is frozen.",
        );
    api.route(Method::POST, "/threads/import", "importThread", import)
        .summary("Take in an export, without running any call")
        .body::<Export>()
        .reply::<ImportedThread>("201", "The store did not have the thread.")
        .reply::<ImportedThread>("200", "It had the beginning, or all of it.")
        .refusal("409", "`thread_diverged`, `name_taken` or `call_in_flight`.")
        .refusal("413", "The body is too large, or has too many values.");
}

/// A whole thread that stands alone. Its checksum covers every other field.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the core's document")]
struct Export {
    /// Always `holdpoint.thread`.
    format: String,
    version: u32,
    thread_id: holdpoint_runtime::views::ThreadId,
    /// Only for people to read.
    open_holds: Vec<Map<String, Value>>,
    records: Vec<Map<String, Value>>,
    definitions: BTreeMap<String, String>,
    checksum: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MoveRequest {
    /// Where it goes, as later callers are to be told.
    to: Option<String>,
}

/// A thread as an import has left it.
#[derive(Serialize, JsonSchema)]
struct ImportedThread {
    #[serde(flatten)]
    thread: Snapshot,
    /// `created`, `extended` or `unchanged`.
    #[schemars(with = "String")]
    import: Imported,
}

async fn export(Runner(scope): Runner, PathThread(id): PathThread) -> Result<Response, ApiError> {
    Ok(document(scope.export(id).await?))
}

async fn move_away(
    Admin(scope): Admin,
    PathThread(id): PathThread,
    Body(body): Body,
) -> Result<Response, ApiError> {
    let MoveRequest { to } = read(&body, "")?;
    check_importable(&scope, id, to.as_deref()).await?;
    Ok(document(scope.move_away(id, to).await?))
}

/// A thread that is frozen here and refused there would run nowhere.
async fn check_importable(scope: &Scope, id: ThreadId, to: Option<&str>) -> Result<(), ApiError> {
    let thread = scope.read(id).await?;
    if thread.is_moved() {
        return Ok(());
    }
    let added = MOVE_BYTES + json!([scope.author(), to]).to_string().len() + thread.open_holds().count();
    let (export, limit) = (scope.export(id).await?, BodyLimit::of_import(scope.config().boot.max_body_bytes));
    let size = export.len() + added;
    let weight = weight(export.as_bytes()) + weight_in_strings(export.as_bytes()) + added + MOVE_WEIGHT;
    let (verb, found, most) = match (size > limit.size, weight > limit.weight) {
        (true, _) => ("have", size, limit.size),
        (_, true) => ("weigh", weight, limit.weight),
        _ => return Ok(()),
    };
    let problem = format!(
        "the thread was not moved: its export would {verb} about {found} bytes, and an import takes {most}; \
         raise `server.max_body` on both servers"
    );
    Err(ApiError::new(StatusCode::CONFLICT, problem).code("export_too_large"))
}

async fn import(
    Admin(scope): Admin,
    State(state): State<Runtime>,
    request: Request,
) -> Result<(StatusCode, Json<ImportedThread>), ApiError> {
    let (body, memory) = receive(request, &state, BodyLimit::of_import).await?;
    memory.add_weight(weight_in_strings(&body))?;
    let (thread, import) = scope.import(body).await?;
    let status = if import == Imported::Created { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(ImportedThread { thread: scope.snapshot(&thread).await?, import })))
}

fn document(json: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
