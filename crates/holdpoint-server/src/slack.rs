//! The Slack app's Request URL. Slack's signature stands in for sign-in.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use holdpoint_core::Channel;
use holdpoint_runtime::base::limits::RequestClass::Review;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::notifications::SlackClicks;

use crate::error::ApiError;
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes};
use crate::upload::receive_from_stranger;

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::Anyone,
    cookie: CookieUse::Ignored,
    channel: |_, _| Channel::Slack,
    allows_cors: false,
    rechecks_feeds: false,
};

/// A click comes with its whole message, escaped as JSON and again as a form.
const MAX_FORM_BYTES: usize = 512 << 10;

pub(crate) fn mount(routes: &mut Routes) {
    let clicks = Arc::new(routes.auth.runtime.slack_clicks());
    let handler = move |State(runtime): State<Runtime>, request: Request| take(clicks, runtime, request);
    routes.add(&POLICY, [(Review, "/slack/interactions", post(handler))]);
}

async fn take(clicks: Arc<SlackClicks>, runtime: Runtime, request: Request) -> Result<Response, ApiError> {
    let (parts, body) = request.into_parts();
    let header =
        |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let signature =
        clicks.read_signature(header("x-slack-request-timestamp"), header("x-slack-signature"))?;
    let (form, _memory) = receive_from_stranger(body, &runtime, MAX_FORM_BYTES).await?;
    Ok(match clicks.take_request(&signature, &form).await? {
        Some(answer) => Json(answer).into_response(),
        None => StatusCode::OK.into_response(),
    })
}
