//! Lists the MCP gateways.

use axum::Json;
use axum::http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Api;
use crate::access::Reviewer;
use crate::auth::GATEWAY_PREFIX;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/gateways", "listGateways", list)
        .summary("List the MCP gateways, by name")
        .reply::<Gateways>("200", "All of them.");
}

#[derive(Serialize, JsonSchema)]
struct Gateways {
    data: Vec<Gateway>,
}

/// An MCP server that offers the tools of configured ones.
#[derive(Serialize, JsonSchema)]
struct Gateway {
    name: String,
    /// Where it is served.
    path: String,
}

async fn list(Reviewer(scope): Reviewer) -> Json<Gateways> {
    let show = |name: &String| Gateway { name: name.clone(), path: format!("{GATEWAY_PREFIX}{name}") };
    Json(Gateways { data: scope.config().gateways.keys().map(show).collect() })
}
