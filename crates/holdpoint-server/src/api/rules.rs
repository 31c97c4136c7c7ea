//! Tries rules out. Nothing changes.

use axum::Json;
use axum::http::Method;
use holdpoint_runtime::services::rules::{ReplayReport, TestReport};

use super::openapi::Api;
use crate::access::{Admin, Auditor};
use crate::error::ApiError;
use crate::extract::Body;
use crate::rule_trials::{self, ReplayRequest, TestRequest};

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::POST, "/rules/test", "testRules", test)
        .summary("Check a table of calls against the verdicts that they should get")
        .body::<TestRequest>()
        .reply::<TestReport>("200", "What came of each case, passed or not.");
    api.route(Method::POST, "/rules/replay", "replayRules", replay)
        .summary("See what rules would have done to the calls that were made")
        .body::<ReplayRequest>()
        .reply::<ReplayReport>("200", "What would change.");
}

async fn test(admin: Admin, body: Body) -> Result<Json<TestReport>, ApiError> {
    rule_trials::test(admin, body).await.map(Json)
}

async fn replay(admin: Admin, auditor: Auditor, body: Body) -> Result<Json<ReplayReport>, ApiError> {
    rule_trials::replay(admin, auditor, body).await.map(Json)
}
