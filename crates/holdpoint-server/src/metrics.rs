//! `/metrics`. It covers every tenant, so no tenant's key opens it, but only the operator's own token.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use holdpoint_core::Digest;
use holdpoint_runtime::base::limits::RequestClass;

use crate::access;
use crate::access::SignIn;
use crate::app::App;
use crate::auth::{Credential, no_credential};
use crate::error::ApiError;
use crate::routing::{Audience, RoutePolicy, Routes};

const POLICY: RoutePolicy = RoutePolicy { audience: Audience::Probes(has_token), ..RoutePolicy::PAGES };

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn mount(routes: &mut Routes) {
    routes.add(&POLICY, RequestClass::Review, Router::new().route("/metrics", get(show)));
}

async fn show(State(app): State<App>, parts: Parts) -> Result<Response, ApiError> {
    if !has_token(&parts, &app) {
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

/// This can be told without the store.
fn has_token(parts: &Parts, app: &App) -> bool {
    matches!(Credential::bearer(parts),
        Credential::Bearer(sent) if Some(Digest::of_bytes(sent.as_bytes())) == app.config().boot.metrics_token)
}
