//! The pages of freezes, grants and budgets, and the banner that every page has during a freeze.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::views::{BudgetAccount, BudgetView, GrantView};

use super::page::{PAGE_SIZE, Page, PageRequest, Pager};
use super::{icon, labels, text};
use crate::access::Auditor;
use crate::decision::parse_hold_id;
use crate::error::ApiError;
use crate::extract::Query;

#[derive(Template)]
#[template(path = "freezes.html")]
struct FreezesPage<'a> {
    page: &'a Page,
    agents: Vec<&'a String>,
}

#[derive(Template)]
#[template(path = "freeze_banner.html")]
struct Banner<'a> {
    page: &'a Page,
}

#[derive(Template)]
#[template(path = "grants.html")]
struct GrantsPage<'a> {
    page: &'a Page,
    grants: Vec<GrantView>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "budgets.html")]
struct BudgetsPage<'a> {
    page: &'a Page,
    budgets: Vec<BudgetView>,
}

pub(super) async fn freezes(PageRequest { scope, mut page }: PageRequest) -> Response {
    // Another node may have just taken this person's freeze.
    let read = scope.freezes().await.map(|freezes| page.freezes = freezes);
    let agents = scope.catalog().agents().keys().chain(scope.config().gateways.keys()).collect();
    page.respond(read.map(|()| FreezesPage { page: &page, agents }.to_string()).map_err(ApiError::from))
}

/// Open pages ask for it often, so it reads nothing, and has no body if they have it already.
pub(super) async fn banner(PageRequest { page, .. }: PageRequest) -> Response {
    if page.param("unless") == Some(page.banner_tag()) {
        return StatusCode::NO_CONTENT.into_response();
    }
    page.respond(Ok(Banner { page: &page }.to_string()))
}

pub(super) async fn grants(PageRequest { scope, page }: PageRequest, query: Query) -> Response {
    let rendered = async {
        let after = query.get("after", "a grant's id", parse_hold_id)?;
        let mut grants = scope.grants(after, PAGE_SIZE as usize + 1).await?;
        let pager = page.paginate(&mut grants, |grant| grant.id.to_string());
        Ok(GrantsPage { page: &page, grants, pager }.to_string())
    };
    page.respond(rendered.await)
}

pub(super) async fn budgets(
    PageRequest { page, .. }: PageRequest,
    auditor: Result<Auditor, ApiError>,
) -> Response {
    let rendered = async {
        let Auditor(scope) = auditor?;
        let key = page.param("key").filter(|key| !key.trim().is_empty());
        let mut budgets = scope.budgets(key.as_deref()).await?;
        budgets.retain(|budget| page.param("name").is_none_or(|name| name == budget.name));
        Ok(BudgetsPage { page: &page, budgets }.to_string())
    };
    page.respond(rendered.await)
}

fn is_spent(account: &BudgetAccount) -> bool {
    account.left == "0"
}
