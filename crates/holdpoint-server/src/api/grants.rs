//! Lists, describes and revokes grants.

use axum::Json;
use axum::http::Method;
use holdpoint_core::HoldId;
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::views::{Decision, GrantView};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::Param;
use super::threads::Deleted;
use crate::access::Reviewer;
use crate::decision::{self, parse_hold_id};
use crate::error::{ApiError, or_not_found};
use crate::extract::{ExactBody, Filters, Params};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/grants", "listGrants", list)
        .class(RequestClass::Review)
        .summary("List the grants in force that the caller may see")
        .query::<GrantFilters>()
        .query::<Paging>()
        .reply::<Page<GrantView>>("200", "One page.");
    api.route(Method::DELETE, "/grants/{id}", "revokeGrant", revoke)
        .class(RequestClass::Decision)
        .summary("Revoke a grant")
        .reply::<Deleted>("200", "It lets no further call go.");
    api.route(Method::POST, "/holds/{id}/describe-grant", "describeGrant", describe)
        .class(RequestClass::Review)
        .summary("Say which later calls an approval would cover, without deciding anything")
        .body::<Decision>()
        .reply::<GrantDescription>("200", "The grant in words.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct GrantFilters {
    /// The `last_id` of the page before.
    after: Param<HoldId>,
}

/// The later calls that an approval would cover.
#[derive(Serialize, JsonSchema)]
struct GrantDescription {
    description: String,
}

async fn list(
    Reviewer(scope): Reviewer,
    Filters(filters): Filters<GrantFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<GrantView>>, ApiError> {
    let grants = scope.grants(filters.after.0, paging.probe() as usize).await?;
    Ok(Json(paging.cut(grants, |grant| grant.id.to_string())))
}

async fn revoke(Reviewer(scope): Reviewer, Params(text): Params) -> Result<Json<Deleted>, ApiError> {
    let unknown = || ApiError::not_found("grant", &text);
    let id = parse_hold_id(&text).ok_or_else(unknown)?;
    let thread = scope.revoke(id).await.map_err(or_not_found("grant", &text))?;
    let decision = thread.hold(id).and_then(|(hold, _)| hold.decision());
    decision
        .filter(|decision| decision.makes_grant())
        .map(|_| Deleted::of(id.to_string()))
        .ok_or_else(unknown)
}

async fn describe(
    Reviewer(scope): Reviewer,
    Params(text): Params,
    ExactBody(body): ExactBody,
) -> Result<Json<GrantDescription>, ApiError> {
    let id = parse_hold_id(&text).ok_or_else(|| ApiError::not_found("hold", &text))?;
    let (decision, _) = decision::read(&body, "")?;
    if !decision.makes_grant() {
        return Err(ApiError::missing("grant"));
    }
    let described = async { Ok(scope.read_around(id).await?.describe_grant(id, &decision)?) };
    Ok(Json(GrantDescription { description: described.await.map_err(or_not_found("hold", &text))? }))
}
