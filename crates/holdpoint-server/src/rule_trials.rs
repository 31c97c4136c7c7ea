//! Reads the requests that try rules out, which the API and the console both take.

use holdpoint_core::Timestamp;
use holdpoint_runtime::services::rules::{self, ReplayReport, TestReport};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::access::{Admin, Auditor};
use crate::error::ApiError;
use crate::extract::{Body, read};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestRequest {
    /// A configuration, or only its `[[rules]]`, as TOML. The default is the rules in force.
    rules: Option<String>,
    /// The `[[cases]]`, as TOML.
    cases: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReplayRequest {
    /// A configuration, or only its `[[rules]]`, as TOML. The default is the rules in force.
    rules: Option<String>,
    /// Only the entries of the audit trail at or after this time, as RFC 3339.
    since: String,
    /// Only those before this time.
    until: Option<String>,
}

pub(crate) async fn test(Admin(admin): Admin, Body(body): Body) -> Result<TestReport, ApiError> {
    let TestRequest { rules, cases } = read(&body, "")?;
    Ok(rules::test_text(&admin, rules, cases).await?)
}

pub(crate) async fn replay(
    Admin(admin): Admin,
    Auditor(auditor): Auditor,
    Body(body): Body,
) -> Result<ReplayReport, ApiError> {
    let ReplayRequest { rules, since, until } = read(&body, "")?;
    let (since, until) = (time("since", &since)?, until.map(|until| time("until", &until)).transpose()?);
    if until.is_some_and(|until| until <= since) {
        return Err(ApiError::invalid("until", "the span ends before it begins"));
    }
    Ok(rules::replay_text(&admin, &auditor, rules, Some(since), until).await?)
}

fn time(field: &str, text: &str) -> Result<Timestamp, ApiError> {
    let time = text.parse::<jiff::Timestamp>();
    let time = time.map_err(|_| ApiError::invalid(field, "expected a time such as 2026-03-01T09:00:00Z"))?;
    Ok(Timestamp(time.as_millisecond()))
}
