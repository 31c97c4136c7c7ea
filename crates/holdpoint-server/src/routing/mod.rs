//! Mounts routes. Each group says who may call it, how it is audited and which limit it counts against.
//!
//! A request passes `guard`, then CORS if its policy allows that, then `limits`. None of them looks at the URL.

mod guard;
mod limits;
mod policy;

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::any;
use holdpoint_runtime::base::limits::RequestClass;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

pub(crate) use self::policy::{Audience, CookieUse, RoutePolicy};
use crate::access;
use crate::app::App;
use crate::auth::Authenticator;
use crate::error::ApiError;

/// The routes so far. There is no way to add one without a policy.
pub(crate) struct Routes {
    pub(crate) auth: Arc<Authenticator>,
    known: Router<App>,
    /// It is the router's fallback, so that it cannot clash with the routes of an application that merges ours.
    unknown: Router<App>,
}

impl Routes {
    pub(crate) fn new(app: App) -> Self {
        let mut routes = Self { auth: Authenticator::new(app), known: Router::new(), unknown: Router::new() };
        routes.serve_unknown(&RoutePolicy::PAGES, RequestClass::Review, Router::new().fallback(not_found));
        routes
    }

    /// Serves a group whose requests count against their caller's rate for `class`. A path can be in only one.
    pub(crate) fn add(&mut self, policy: &'static RoutePolicy, class: RequestClass, group: Router<App>) {
        self.serve(policy, Some(class), group);
    }

    /// Serves a group whose handlers start turns. Their scope counts each request, once it is known what that answers.
    pub(crate) fn add_turns(&mut self, policy: &'static RoutePolicy, group: Router<App>) {
        self.serve(policy, None, group);
    }

    /// Has the unknown paths under `prefix` answer by this policy too.
    pub(crate) fn reserve(&mut self, policy: &'static RoutePolicy, prefix: &str) {
        let paths = ["", "/", "/{*rest}"].into_iter().map(|rest| format!("{prefix}{rest}"));
        let group = paths.fold(Router::new(), |group, path| group.route(&path, any(not_found)));
        self.serve_unknown(policy, RequestClass::Work, group);
    }

    pub(crate) fn into_router(self) -> Router {
        let app = &self.auth.app;
        self.known.fallback_service(self.unknown.with_state(app.clone())).with_state(app.clone())
    }

    fn serve(&mut self, policy: &'static RoutePolicy, class: Option<RequestClass>, group: Router<App>) {
        let mut group = self.limit(class, group.method_not_allowed_fallback(wrong_method));
        if policy.allows_cors {
            group = group.layer(cors(&self.auth.app));
        }
        self.known = take(&mut self.known).merge(self.guard(policy, group));
    }

    fn serve_unknown(&mut self, policy: &'static RoutePolicy, class: RequestClass, group: Router<App>) {
        self.unknown = take(&mut self.unknown).merge(self.guard(policy, self.limit(Some(class), group)));
    }

    fn guard(&self, policy: &'static RoutePolicy, group: Router<App>) -> Router<App> {
        group.layer(from_fn_with_state((self.auth.clone(), policy), guard::admit))
    }

    fn limit(&self, class: Option<RequestClass>, group: Router<App>) -> Router<App> {
        group.layer(from_fn_with_state((self.auth.app.clone(), class), limits::enforce))
    }
}

fn cors(app: &App) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(
            app.config().boot.cors_origins.iter().filter_map(|origin| origin.parse().ok()),
        ))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_credentials(true)
        .max_age(Duration::from_secs(600))
}

async fn not_found(parts: Parts) -> ApiError {
    no_route(StatusCode::NOT_FOUND, &parts)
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
