//! Finds out from Slack who has clicked.

use std::time::Duration;

use serde_json::Value;

use super::api::{Api, SLACK_INTERVAL};
use crate::base::names;
use crate::services::notifications::failure::{Cause, Failure};

/// How long a click waits in all for Slack's rate limit. Later, whoever clicked no longer expects it to count.
const PATIENCE: Duration = Duration::from_secs(30);

/// The confirmed e-mail address of a full member of `team`, or why this user is none.
///
/// Slack is asked at each click, so someone who has just been deactivated gets no further.
pub(super) async fn confirmed_email(api: &Api<'_>, team: &str, user: &str) -> Result<String, String> {
    let answer = look_up(api, user).await;
    let answer = answer.map_err(|failure| format!("Slack did not say who you are: {}.", failure.problem))?;
    let found = &answer["user"];
    let is_any = |flags: &[&str]| flags.iter().any(|flag| found[flag] == true);
    let problem = if found["id"] != user || found["team_id"] != team || is_any(&["is_stranger"]) {
        "You belong to another workspace."
    } else if is_any(&["deleted", "is_invited_user"]) {
        "Your Slack account is not active."
    } else if is_any(&["is_bot", "is_workflow_bot", "is_connector_bot"]) {
        "A bot cannot answer a hold."
    } else if is_any(&["is_restricted", "is_ultra_restricted"]) {
        "A guest of the workspace cannot answer a hold."
    } else if !is_any(&["is_email_confirmed"]) {
        "Slack has not confirmed your e-mail address, so answer on the hold's page."
    } else {
        let email = found["profile"]["email"].as_str().filter(|email| email.contains('@'));
        let hidden = "Slack did not give your e-mail address. The app needs the scope users:read.email.";
        return email.and_then(|email| names::read(email).ok()).ok_or(hidden.into());
    };
    Err(problem.into())
}

async fn look_up(api: &Api<'_>, user: &str) -> Result<Value, Failure> {
    let mut patience = PATIENCE;
    loop {
        let failure = match api.call_with_form("users.info", &[("user", user)]).await {
            Err(failure) if failure.cause == Cause::RateLimit => failure,
            answer => return answer,
        };
        let wait = failure.retry_after.max(SLACK_INTERVAL);
        patience = patience.checked_sub(wait).ok_or(failure)?;
        tokio::time::sleep(wait).await;
    }
}
