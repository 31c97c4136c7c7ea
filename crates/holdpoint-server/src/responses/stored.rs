//! `/v1/responses/{id}`: what can be done with a response once it exists.

use axum::Json;
use axum::response::Response;
use holdpoint_core::RunId;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use serde_json::{Value, json};

use super::ogx::Dialect;
use super::projection::Projection;
use super::{ids, listing};
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};
use crate::extract::{Params, Query};

pub(super) async fn retrieve(
    Runner(scope): Runner,
    Params(id): Params,
    query: Query,
    dialect: Dialect,
) -> Result<Response, ApiError> {
    let streams = query.get("stream", "true or false", |text| text.to_lowercase().parse().ok())?;
    let starting_after = query.get("starting_after", "a sequence number", |text| text.parse::<i64>().ok())?;
    let projection = project(&scope, &id, dialect).await?;
    match streams {
        Some(true) if projection.is_background() => Ok(projection
            .stream(scope.admit_stream()?, starting_after.and_then(|number| number.try_into().ok()))),
        Some(true) => Err(ApiError::invalid(
            "stream",
            "only a response that was created with `background: true` can be streamed again",
        )),
        _ => projection.so_far().await,
    }
}

pub(super) async fn cancel(
    Runner(scope): Runner,
    Params(id): Params,
    dialect: Dialect,
) -> Result<Response, ApiError> {
    scope.cancel_run(parse(&id)?).await.map_err(or_not_found("response", &id))?;
    project(&scope, &id, dialect).await?.so_far().await
}

pub(super) async fn delete(Runner(scope): Runner, Params(id): Params) -> Result<Json<Value>, ApiError> {
    scope.delete_run(parse(&id)?).await.map_err(|fault| match fault {
        Fault::Busy => {
            ApiError::invalid("id", "this response or its thread is still at work; wait, or cancel it first")
        }
        _ => or_not_found("response", &id)(fault),
    })?;
    Ok(Json(json!({ "id": id, "object": "response", "deleted": true })))
}

pub(super) async fn input_items(
    Runner(scope): Runner,
    Params(id): Params,
    query: Query,
    dialect: Dialect,
) -> Result<Json<Value>, ApiError> {
    let watch = scope.follow_with_history(parse(&id)?).await.map_err(or_not_found("response", &id))?;
    listing::page(Projection::new(watch, dialect).input().await?, &query)
}

async fn project(scope: &Scope, id: &str, dialect: Dialect) -> Result<Projection, ApiError> {
    Ok(Projection::new(scope.follow(parse(id)?).await.map_err(or_not_found("response", id))?, dialect))
}

fn parse(id: &str) -> Result<RunId, ApiError> {
    RunId::parse_with_prefix(id, ids::RESPONSE).ok_or_else(|| ApiError::not_found("response", id))
}
