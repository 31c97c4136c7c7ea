//! Makes, lists and lifts freezes.

use axum::Json;
use axum::http::{Method, StatusCode};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::views::{FreezeRequest, FreezeView};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Api;
use super::page::Page;
use super::threads::Deleted;
use crate::access::{Admin, Auditor, Reviewer};
use crate::error::ApiError;
use crate::extract::{Body, Params, read};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/freezes", "listFreezes", list)
        .class(RequestClass::Review)
        .summary("List the freezes in force, oldest first")
        .reply::<Page<FreezeView>>("200", "All of them.");
    api.route(Method::POST, "/freezes", "createFreeze", create)
        .class(RequestClass::Decision)
        .summary("Stop the dispatch of matching calls")
        .body::<FreezeRequest>()
        .reply::<FreezeView>(
            "201",
            "No node dispatches a matching call any more. A repeat gives the same freeze.",
        );
    api.route(Method::DELETE, "/freezes/{id}", "liftFreeze", lift)
        .class(RequestClass::Decision)
        .summary("Lift a freeze")
        .reply::<Deleted>("200", "The calls that waited for it alone go on.");
    api.route(Method::POST, "/freezes/{id}/cancel", "cancelFrozenTurns", cancel)
        .class(RequestClass::Decision)
        .summary("Cancel every turn under way that a freeze matches")
        .reply::<Cancelled>("200", "They are cancelled, and the freeze is still in force.");
}

/// What a freeze's cancel did.
#[derive(Serialize, JsonSchema)]
struct Cancelled {
    /// How many turns it ended.
    cancelled: usize,
}

async fn list(Reviewer(scope): Reviewer) -> Result<Json<Page<FreezeView>>, ApiError> {
    Ok(Page::whole(scope.freezes().await?, |freeze| freeze.id.clone()))
}

async fn create(
    Auditor(scope): Auditor,
    Body(body): Body,
) -> Result<(StatusCode, Json<FreezeView>), ApiError> {
    Ok((StatusCode::CREATED, Json(scope.freeze(read(&body, "")?).await?)))
}

async fn lift(Admin(scope): Admin, Params(id): Params) -> Result<Json<Deleted>, ApiError> {
    if scope.unfreeze(&id).await? { Ok(Deleted::of(id)) } else { Err(ApiError::not_found("freeze", &id)) }
}

async fn cancel(Admin(scope): Admin, Params(id): Params) -> Result<Json<Cancelled>, ApiError> {
    let cancelled = scope.cancel_frozen(&id).await?.ok_or_else(|| ApiError::not_found("freeze", &id))?;
    Ok(Json(Cancelled { cancelled }))
}
