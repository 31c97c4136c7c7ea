//! Lists, shows and decides holds.

use axum::Json;
use axum::http::{Method, StatusCode};
use holdpoint_core::{HoldId, HoldStatus, ThreadId};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::store::{HoldCounts, HoldOrder, HoldQuery};
use holdpoint_runtime::views::{Decision, Hold, HoldKind, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::{Choice, Param};
use crate::access::Reviewer;
use crate::decision::{self, parse_hold_id};
use crate::error::{ApiError, or_not_found};
use crate::extract::{ExactBody, Filters, Params};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/holds", "listHolds", list)
        .class(RequestClass::Review)
        .summary("List the holds that the caller may see")
        .query::<HoldFilters>()
        .query::<Paging>()
        .reply::<Page<Hold>>("200", "One page.");
    api.route(Method::GET, "/holds/count", "countHolds", count)
        .class(RequestClass::Review)
        .summary("Count the open holds, and those that wait for the caller")
        .reply::<HoldCount>("200", "The counts.");
    api.route(Method::GET, "/holds/{id}", "getHold", show)
        .class(RequestClass::Review)
        .summary("Show a hold")
        .reply::<Hold>("200", "The hold as it stands.");
    api.route(Method::POST, "/holds/{id}/decision", "decideHold", decide)
        .class(RequestClass::Decision)
        .summary("Decide a hold, or vote on it")
        .body::<Decision>()
        .reply::<Hold>("200", "The decision is stored, or repeats the one that is.")
        .reply::<Hold>("202", "The vote is stored, and more people must agree.")
        .refusal("403", "`not_an_approver`: the hold's rule does not count the caller's answer.")
        .refusal(
            "409",
            "`already_decided`, `hold_expired`, `hold_cancelled`, `thread_moved` or `edit_pending`.",
        );
    api.route(Method::POST, "/holds/{id}/revoke", "revokeApproval", revoke)
        .class(RequestClass::Decision)
        .summary("Revoke the grant that was given on a hold, and show its thread")
        .reply::<Snapshot>("200", "The hold's thread.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct HoldFilters {
    /// Only those with this status.
    status: Param<HoldStatus>,
    /// Only the open ones that wait for the caller, who may agree to them and has not yet.
    #[serde(rename = "for")]
    whom: Param<Me>,
    /// Only those of this thread.
    thread_id: Param<ThreadId>,
    /// Only those of this kind.
    kind: Param<HoldKind>,
    /// Only those raised in a turn of this agent or workflow.
    agent: Param<String>,
    /// Only those about this `server/tool`.
    tool: Param<String>,
    /// Only those under this rule.
    rule: Param<String>,
    /// The default is `newest`. `urgent` goes by deadline, and then oldest first.
    order: Param<HoldOrder>,
    /// The `last_id` of the page before.
    after: Param<HoldId>,
}

struct Me;

impl Choice for Me {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        [("me", Self)].into_iter()
    }
}

/// How many holds are open, among those that the caller may see.
#[derive(Serialize, JsonSchema)]
struct HoldCount {
    open: u64,
    /// Those that `for=me` lists. The count stops at 1,000.
    for_me: u64,
}

async fn count(Reviewer(scope): Reviewer) -> Result<Json<HoldCount>, ApiError> {
    let HoldCounts { open, for_me } = scope.count_holds().await?;
    Ok(Json(HoldCount { open, for_me }))
}

async fn list(
    Reviewer(scope): Reviewer,
    Filters(filters): Filters<HoldFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<Hold>>, ApiError> {
    let query = HoldQuery {
        status: filters.status.0,
        thread: filters.thread_id.0,
        kind: filters.kind.0.map(|kind| kind.to_string()),
        agent: filters.agent.0,
        tool: filters.tool.0,
        rule: filters.rule.0,
        order: filters.order.0.unwrap_or_default(),
        after: filters.after.0,
        limit: paging.probe(),
    };
    let ids =
        if filters.whom.0.is_some() { scope.holds_for_me(query).await } else { scope.holds(query).await };
    let page = paging.cut(ids?, HoldId::to_string);
    let holds = scope.view_holds(page.data()).await?;
    Ok(page.showing(holds))
}

async fn show(Reviewer(scope): Reviewer, Params(text): Params) -> Result<Json<Hold>, ApiError> {
    let id = hold_id(&text)?;
    let shown = async { scope.view_hold(&scope.read_around(id).await?, id).await };
    shown.await.map(Json).map_err(or_not_found("hold", &text))
}

async fn decide(
    Reviewer(scope): Reviewer,
    Params(text): Params,
    ExactBody(body): ExactBody,
) -> Result<(StatusCode, Json<Hold>), ApiError> {
    let id = hold_id(&text)?;
    let (decision, reason) = decision::read(&body, "")?;
    let decided = async { scope.view_hold(&scope.decide(id, decision, reason).await?, id).await };
    let hold = decided.await.map_err(or_not_found("hold", &text))?;
    let is_short_of_quorum = hold.status() == holdpoint_runtime::views::HoldStatus::Open;
    Ok((if is_short_of_quorum { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(hold)))
}

async fn revoke(Reviewer(scope): Reviewer, Params(text): Params) -> Result<Json<Snapshot>, ApiError> {
    let id = hold_id(&text)?;
    let revoked = async { scope.snapshot(&scope.revoke(id).await?).await };
    revoked.await.map(Json).map_err(or_not_found("hold", &text))
}

fn hold_id(text: &str) -> Result<HoldId, ApiError> {
    parse_hold_id(text).ok_or_else(|| ApiError::not_found("hold", text))
}
