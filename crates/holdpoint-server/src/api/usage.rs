//! Reports the tokens that models have used.

use axum::Json;
use axum::http::Method;
use holdpoint_core::Timestamp;
use holdpoint_runtime::services::usage::{self, UsageReport};
use holdpoint_runtime::store::{UsageDimension, UsageQuery};
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::Api;
use super::params::{Param, ParamValue, UpTo};
use crate::access::Auditor;
use crate::error::ApiError;
use crate::extract::Filters;

const DEFAULT_LIMIT: u32 = 100;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/usage", "getUsage", report)
        .summary("Sum the tokens that models have used")
        .query::<UsageFilters>()
        .reply::<UsageReport>("200", "The sums.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct UsageFilters {
    /// What to split the tokens by: any of day, agent, model and caller, with commas. The default is the last three.
    by: Param<Vec<UsageDimension>>,
    /// From the start of this time's day, in UTC. The default makes the span 30 days long.
    since: Param<Timestamp>,
    /// Up to this time if it is midnight in UTC, or else to the end of its day.
    until: Param<Timestamp>,
    /// Only this agent's.
    agent: Param<String>,
    /// Only this model's, with or without its provider.
    model: Param<String>,
    /// Only those of turns that this principal began.
    caller: Param<String>,
    /// How many groups to give at most. The default is 100.
    limit: Param<UpTo<10_000>>,
}

impl ParamValue for Vec<UsageDimension> {
    fn parse(text: &str) -> Result<Self, String> {
        let find =
            |word: &str| Some(UsageDimension::ALL.into_iter().find(|(name, _)| *name == word.trim())?.1);
        let found: Option<_> = text.split(',').map(find).collect();
        found.ok_or_else(|| "any of day, agent, model and caller, with commas".into())
    }
}

async fn report(
    Auditor(scope): Auditor,
    Filters(filters): Filters<UsageFilters>,
) -> Result<Json<UsageReport>, ApiError> {
    use UsageDimension::{Agent, Caller, Model};
    let query = UsageQuery {
        by: filters.by.0.unwrap_or_else(|| vec![Agent, Model, Caller]),
        since: filters.since.0,
        until: filters.until.0,
        agent: filters.agent.0,
        model: filters.model.0,
        caller: filters.caller.0,
        limit: filters.limit.0.map_or(DEFAULT_LIMIT, |limit| limit.0 as u32),
    };
    Ok(Json(usage::report(&scope, query).await?))
}
