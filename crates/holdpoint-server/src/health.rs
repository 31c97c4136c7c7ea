//! `/healthz` and `/readyz`. A probe has no key, and needs its answer while the store is down.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use holdpoint_runtime::base::limits::RequestClass;
use serde_json::{Value, json};

use crate::app::App;
use crate::error::ApiError;
use crate::routing::{Audience, RoutePolicy, Routes};

const POLICY: RoutePolicy = RoutePolicy { audience: Audience::Probes(|_, _| true), ..RoutePolicy::PAGES };

pub(crate) fn mount(routes: &mut Routes) {
    let alive = async || Json(json!({ "status": "ok" }));
    routes.add(
        &POLICY,
        RequestClass::Review,
        Router::new().route("/healthz", get(alive)).route("/readyz", get(ready)),
    );
}

async fn ready(State(app): State<App>) -> Result<Json<Value>, ApiError> {
    app.check_ready().await?;
    Ok(Json(json!({ "status": "ready" })))
}
