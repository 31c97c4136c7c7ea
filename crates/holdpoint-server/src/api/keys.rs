//! API keys, and who the caller is.

use axum::Json;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::services::identity::keys::{self, ApiKey, KeyRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::Param;
use super::threads::Deleted;
use crate::access::{Admin, caller};
use crate::error::ApiError;
use crate::extract::{Body, Filters, Params, read};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/keys", "listKeys", list)
        .summary("List the tenant's stored keys, by id")
        .query::<KeyFilters>()
        .query::<Paging>()
        .reply::<Page<ApiKey>>("200", "One page.");
    api.route(Method::POST, "/keys", "createKey", create)
        .summary("Make a key")
        .body::<KeyRequest>()
        .reply::<NewKey>("201", "The key, with its secret.");
    api.route(Method::DELETE, "/keys/{id}", "revokeKey", revoke)
        .summary("End a key, and the console sessions that were opened with it")
        .reply::<Deleted>("200", "It no longer works.");
    api.route(Method::GET, "/me", "getCaller", me)
        .summary("Say who the caller is")
        .reply::<Me>("200", "The caller.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct KeyFilters {
    /// The `last_id` of the page before.
    after: Param<String>,
}

/// A key that has just been made.
#[derive(Serialize, JsonSchema)]
struct NewKey {
    #[serde(flatten)]
    key: ApiKey,
    /// What to send as the bearer token. It cannot be had again.
    secret: String,
}

/// A person or a program, however it signed in.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Caller")]
struct Me {
    principal: String,
    tenant: String,
    groups: Vec<String>,
    roles: Vec<Role>,
    /// The other principals whom its votes and requests count as, because they could be using its key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    counts_as: Vec<String>,
}

async fn list(
    Admin(scope): Admin,
    Filters(filters): Filters<KeyFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<ApiKey>>, ApiError> {
    let mut keys = keys::list(&scope).await?;
    keys.retain(|key| filters.after.0.as_ref().is_none_or(|after| key.id < *after));
    keys.sort_by(|a, b| b.id.cmp(&a.id));
    Ok(Json(paging.cut(keys, |key| key.id.clone())))
}

async fn create(Admin(scope): Admin, Body(body): Body) -> Result<impl IntoResponse, ApiError> {
    let (key, secret) = keys::create(&scope, read(&body, "")?).await?;
    Ok((StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], Json(NewKey { key, secret })))
}

async fn revoke(Admin(scope): Admin, Params(id): Params) -> Result<Json<Deleted>, ApiError> {
    if keys::revoke(&scope, &id).await? { Ok(Deleted::of(id)) } else { Err(ApiError::not_found("key", &id)) }
}

async fn me(parts: Parts) -> Result<Json<Me>, ApiError> {
    let caller = caller(&parts)?.clone();
    Ok(Json(Me {
        principal: caller.principal,
        tenant: caller.tenant,
        groups: caller.groups,
        roles: caller.roles,
        counts_as: caller.key.map(|key| key.counts_as.clone()).unwrap_or_default(),
    }))
}
