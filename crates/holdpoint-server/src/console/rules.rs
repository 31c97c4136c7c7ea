//! The page that tries rules out, and the results that its script fetches.

use askama::Template;
use axum::response::Response;
use holdpoint_runtime::services::rules::{ReplayReport, TestReport};

use super::page::{Page, PageRequest};
use super::{icon, text};
use crate::access::{Admin, Auditor};
use crate::error::ApiError;
use crate::extract::Body;
use crate::rule_trials;

#[derive(Template)]
#[template(path = "rules.html")]
struct RulesPage<'a> {
    page: &'a Page,
}

#[derive(Template)]
#[template(path = "rules_replay.html")]
struct ReplayResult {
    report: ReplayReport,
}

#[derive(Template)]
#[template(path = "rules_test.html")]
struct TestResult {
    report: TestReport,
}

pub(super) async fn show(PageRequest { page, .. }: PageRequest, admin: Result<Admin, ApiError>) -> Response {
    page.respond(admin.map(|_| RulesPage { page: &page }.to_string()))
}

pub(super) async fn replay(
    PageRequest { page, .. }: PageRequest,
    admin: Result<Admin, ApiError>,
    auditor: Result<Auditor, ApiError>,
    body: Result<Body, ApiError>,
) -> Response {
    let rendered = async {
        Ok(ReplayResult { report: rule_trials::replay(admin?, auditor?, body?).await? }.to_string())
    };
    page.respond(rendered.await)
}

pub(super) async fn test(
    PageRequest { page, .. }: PageRequest,
    admin: Result<Admin, ApiError>,
    body: Result<Body, ApiError>,
) -> Response {
    let rendered = async { Ok(TestResult { report: rule_trials::test(admin?, body?).await? }.to_string()) };
    page.respond(rendered.await)
}
