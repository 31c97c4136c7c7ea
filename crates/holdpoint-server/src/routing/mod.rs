//! Mounts routes. Each group says who may call it and how it is audited, and each route which limit it counts against.
//!
//! A request passes `guard`, then CORS if its policy allows that, then `limits`. None of them looks at the URL.

mod guard;
mod limits;
mod policy;
mod sub_path;

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::handler::Handler;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::routing::{MethodRouter, any};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

pub(crate) use self::guard::identify_again;
pub(crate) use self::limits::{check_rate, count_if_faulty};
pub(crate) use self::policy::{Audience, CookieUse, RoutePolicy, own_client};
pub(crate) use self::sub_path::prefix_paths;
use crate::access;
use crate::auth::Authenticator;
use crate::error::ApiError;

/// The routes so far. There is no way to add one without a policy.
pub(crate) struct Routes {
    pub(crate) auth: Arc<Authenticator>,
    known: Router<Runtime>,
    /// It is the router's fallback, so that it cannot clash with the routes of an application that merges ours.
    unknown: Router<Runtime>,
}

impl Routes {
    pub(crate) fn new(runtime: Runtime) -> Self {
        let auth = Authenticator::new(runtime);
        let unknown = Router::new().fallback(not_found(&auth, &RoutePolicy::PAGES, RequestClass::Review));
        Self { auth, known: Router::new(), unknown }
    }

    /// Serves a group of routes. All the methods of a path must be in one group.
    pub(crate) fn add(
        &mut self,
        policy: &'static RoutePolicy,
        routes: impl IntoIterator<Item = (RequestClass, impl AsRef<str>, MethodRouter<Runtime>)>,
    ) {
        let limit =
            |class: RequestClass| from_fn_with_state((self.auth.runtime.clone(), class), limits::enforce);
        let mut group = Router::new();
        for (class, path, methods) in routes {
            group = group.route(path.as_ref(), methods.route_layer(limit(class)));
        }
        let wrong_method = async |parts: Parts| no_route(StatusCode::METHOD_NOT_ALLOWED, &parts);
        group = group.method_not_allowed_fallback(wrong_method.layer(limit(RequestClass::Work)));
        if policy.allows_cors {
            group = group.layer(cors(&self.auth.runtime));
        }
        group = group.layer(from_fn_with_state((self.auth.clone(), policy), guard::admit));
        self.known = take(&mut self.known).merge(group);
    }

    /// Has the unknown paths under `prefix` answer by this policy too.
    pub(crate) fn reserve(&mut self, policy: &'static RoutePolicy, prefix: &str) {
        for rest in ["", "/", "/{*rest}"] {
            let answer = not_found(&self.auth, policy, RequestClass::Work);
            self.unknown = take(&mut self.unknown).route(&format!("{prefix}{rest}"), answer);
        }
    }

    pub(crate) fn into_router(self) -> Router {
        let runtime = &self.auth.runtime;
        let known = self.known.with_state(runtime.clone());
        // A path that is not known as it stands is tried once more without the sub-path.
        let again = known.clone().fallback_service(self.unknown.with_state(runtime.clone()));
        let strip = map_request_with_state(self.auth.clone(), sub_path::strip);
        known.fallback_service(Router::new().fallback_service(again).layer(strip))
    }
}

fn cors(runtime: &Runtime) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(
            runtime.boot().cors_origins.iter().filter_map(|origin| origin.parse().ok()),
        ))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_credentials(true)
        .max_age(Duration::from_secs(600))
}

fn not_found(
    auth: &Arc<Authenticator>,
    policy: &'static RoutePolicy,
    class: RequestClass,
) -> MethodRouter<Runtime> {
    let answer = async |parts: Parts| no_route(StatusCode::NOT_FOUND, &parts);
    let limited = answer.layer(from_fn_with_state((auth.runtime.clone(), class), limits::enforce));
    any(limited.layer(from_fn_with_state((auth.clone(), policy), guard::admit)))
}

/// A stranger is not told which routes there are.
fn no_route(status: StatusCode, parts: &Parts) -> ApiError {
    let missing =
        || ApiError::new(status, format!("there is no route for {} {}", parts.method, parts.uri.path()));
    access::caller(parts).err().unwrap_or_else(missing)
}
