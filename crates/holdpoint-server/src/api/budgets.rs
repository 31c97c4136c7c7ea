//! What is left of the budgets.

use axum::Json;
use axum::http::Method;
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::views::BudgetView;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::Api;
use super::page::Page;
use super::params::Param;
use crate::access::Auditor;
use crate::error::ApiError;
use crate::extract::Filters;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/budgets", "listBudgets", list)
        .class(RequestClass::Review)
        .summary("Say what is left of each budget")
        .query::<BudgetFilters>()
        .reply::<Page<BudgetView>>("200", "All of them, in the order of their rules.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct BudgetFilters {
    /// Only the account of this value of `by`.
    key: Param<String>,
}

async fn list(
    Auditor(scope): Auditor,
    Filters(filters): Filters<BudgetFilters>,
) -> Result<Json<Page<BudgetView>>, ApiError> {
    Ok(Page::whole(scope.budgets(filters.key.0.as_deref()).await?, |budget| budget.name.clone()))
}
