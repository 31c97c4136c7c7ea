//! Holdpoint's HTTP protocols. They only translate: every decision is made in the core.
//!
//! ```no_run
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let config = holdpoint::Config::builder().file("holdpoint.toml").load()?;
//! let listener = tokio::net::TcpListener::bind(config.listen()).await?;
//! let holdpoint = holdpoint::Holdpoint::open(config).await?;
//! let router = holdpoint_server::router(holdpoint);
//! axum::serve(listener, router.into_make_service_with_connect_info::<std::net::SocketAddr>()).await?;
//! # Ok(())
//! # }
//! ```
//!
//! The features `postgres` and `telemetry`, which are on by default, turn on those of `holdpoint`.

mod access;
mod agui;
mod api;
mod auth;
mod console;
mod decision;
mod error;
mod extract;
mod filters;
mod guard;
mod limits;
mod metrics;
mod responses;
mod sse;
mod upload;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::get;
use axum::{Json, Router, middleware};
use holdpoint_runtime::node::Runtime;
use serde_json::{Value, json};

use self::error::ApiError;

/// Ways in for the fuzz targets. Nothing here is stable.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::agui::fuzzing::read_agui_input;
    pub use crate::responses::fuzzing::read_responses_request;
}

type App = Runtime;

/// Every route, behind the keys and the OIDC provider of the configuration's `[auth]` table.
///
/// While there are none, each caller is an administrator, and what comes through a proxy is refused. Serve it with
/// [`Router::into_make_service_with_connect_info`], and it turns other machines away too.
pub fn router(holdpoint: impl Into<Runtime>) -> Router {
    routes(holdpoint.into())
}

/// It is not generic, so the routes are compiled here and not in each caller.
fn routes(app: Runtime) -> Router {
    let gate = auth::Gate::new(app.clone());
    Router::new()
        .merge(auth::routes(gate.clone()))
        .merge(agui::routes(&app))
        .merge(responses::routes())
        .merge(api::routes())
        .merge(console::routes())
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready))
        .route(metrics::PATH, get(metrics::show))
        .fallback(async |parts: Parts| no_route(StatusCode::NOT_FOUND, &parts))
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(gate.clone(), limits::enforce))
        .layer(middleware::from_fn_with_state(app.clone(), limits::time_body))
        .layer(middleware::from_fn_with_state(app.clone(), responses::note_refusals))
        .layer(middleware::from_fn_with_state(gate, guard::admit))
        .with_state(app)
}

async fn ready(State(app): State<App>) -> Result<Json<Value>, ApiError> {
    app.check_ready().await?;
    Ok(Json(json!({ "status": "ready" })))
}

async fn wrong_method(parts: Parts) -> ApiError {
    no_route(StatusCode::METHOD_NOT_ALLOWED, &parts)
}

/// A stranger is not told which routes there are.
fn no_route(status: StatusCode, parts: &Parts) -> ApiError {
    let missing =
        || ApiError::new(status, format!("there is no route for {} {}", parts.method, parts.uri.path()));
    access::caller(parts).err().unwrap_or_else(missing)
}
