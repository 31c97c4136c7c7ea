//! `/metrics`. It covers every tenant, so no tenant's key opens it, but only the operator's own token.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use holdpoint_core::Digest;

use crate::access::{self, SignIn};
use crate::auth::{Credential, no_credential};
use crate::{ApiError, App};

pub(crate) const PATH: &str = "/metrics";

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn show(State(app): State<App>, parts: Parts) -> Result<Response, ApiError> {
    if !is_scrape(&parts, &app) {
        access::caller(&parts)?;
        if parts.extensions.get::<SignIn>().is_none_or(|sign_in| sign_in.is_required) {
            let problem =
                "the metrics cover every tenant, so they need the token of `server.metrics_token_env`";
            return Err(ApiError::new(StatusCode::FORBIDDEN, problem).code("forbidden"));
        }
        if app.config().boot.metrics_token.is_some() {
            return Err(no_credential());
        }
    }
    Ok(([(CONTENT_TYPE, OPENMETRICS), (CACHE_CONTROL, "no-store")], app.metrics().await).into_response())
}

/// Whether it asks for the metrics with their token, which can be told without the store.
pub(crate) fn is_scrape(parts: &Parts, app: &App) -> bool {
    parts.uri.path() == PATH
        && matches!(Credential::of(parts, &app.config().auth),
            Credential::Bearer(sent) if Some(Digest::of_bytes(sent.as_bytes())) == app.config().boot.metrics_token)
}
