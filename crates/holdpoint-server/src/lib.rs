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
mod mcp;
mod mcp_sign_in;
mod probes;
mod responses;
mod routing;
mod rule_trials;
mod sign_in;
mod slack;
mod sse;
#[cfg(feature = "standalone")]
pub mod standalone;
mod upload;

use axum::Router;
use holdpoint_runtime::node::Runtime;

use self::routing::Routes;

/// Ways in for the fuzz targets. Nothing here is stable.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::agui::fuzzing::read_agui_input;
    pub use crate::responses::fuzzing::read_responses_request;
}

/// Every route, behind the keys and the OIDC provider of the configuration's `[auth]` table.
///
/// While there are none, each caller is an administrator, and what comes through a proxy is refused. Serve it with
/// [`Router::into_make_service_with_connect_info`], and it turns other machines away too.
pub fn router(holdpoint: impl Into<Runtime>) -> Router {
    let mut routes = Routes::new(holdpoint.into());
    responses::mount(&mut routes);
    agui::mount(&mut routes);
    mcp::mount(&mut routes);
    // These four are `#[inline]`, so their handlers are compiled in the command, which `release` does not optimise.
    api::mount(&mut routes);
    console::mount(&mut routes);
    sign_in::mount(&mut routes);
    mcp_sign_in::mount(&mut routes);
    slack::mount(&mut routes);
    probes::mount(&mut routes);
    routes.into_router()
}
