//! `/healthz`, `/readyz` and `/metrics`. A probe has no key, and needs its answer while the store is down.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use holdpoint_core::Digest;
use holdpoint_runtime::base::limits::RequestClass::Review;
use holdpoint_runtime::node::Runtime;
use serde_json::{Value, json};

use crate::access::{self, SignIn};
use crate::auth::{Credential, no_credential};
use crate::error::ApiError;
use crate::routing::{Audience, RoutePolicy, Routes};

const HEALTH: RoutePolicy = RoutePolicy { audience: Audience::Probes(|_, _| true), ..RoutePolicy::PAGES };
const METRICS: RoutePolicy = RoutePolicy { audience: Audience::Probes(has_token), ..RoutePolicy::PAGES };

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn mount(routes: &mut Routes) {
    let alive = async || Json(json!({ "status": "ok" }));
    routes.add(&HEALTH, [(Review, "/healthz", get(alive)), (Review, "/readyz", get(ready))]);
    routes.add(&METRICS, [(Review, "/metrics", get(metrics))]);
}

async fn ready(State(runtime): State<Runtime>) -> Result<Json<Value>, ApiError> {
    runtime.check_ready().await?;
    Ok(Json(json!({ "status": "ready" })))
}

/// They cover every tenant, so no tenant's key opens them, but only the operator's own token.
async fn metrics(State(runtime): State<Runtime>, parts: Parts) -> Result<Response, ApiError> {
    if !has_token(&parts, &runtime) {
        access::caller(&parts)?;
        if parts.extensions.get::<SignIn>().is_none_or(|sign_in| sign_in.is_required) {
            let problem =
                "the metrics cover every tenant, so they need the token of `server.metrics_token_env`";
            return Err(ApiError::new(StatusCode::FORBIDDEN, problem).code("forbidden"));
        }
        if runtime.config().metrics_token.is_some() {
            return Err(no_credential());
        }
    }
    Ok(([(CONTENT_TYPE, OPENMETRICS), (CACHE_CONTROL, "no-store")], runtime.metrics().await).into_response())
}

/// This can be told without the store.
fn has_token(parts: &Parts, runtime: &Runtime) -> bool {
    matches!(Credential::bearer(parts),
        Credential::Bearer(sent) if Some(Digest::of_bytes(sent.as_bytes())) == runtime.config().metrics_token)
}
