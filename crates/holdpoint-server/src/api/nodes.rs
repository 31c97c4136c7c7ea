//! The nodes, and the reload of their configuration.

use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::reload::{Node, Reload};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Api;
use crate::access::Admin;
use crate::error::ApiError;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/nodes", "listNodes", list)
        .summary("List the nodes, each with the digest of its configuration")
        .reply::<Nodes>("200", "The node that answers, and then the others by name.");
    api.route(Method::POST, "/reload", "reload", reload)
        .summary("Have every node read its configuration again")
        .reply::<Reload>("200", "The node that answers has reloaded. `is_complete` says whether all have.")
        .refusal("422", "The node that answers has refused its file, and no other was asked.");
}

#[derive(Serialize, JsonSchema)]
struct Nodes {
    data: Vec<Node>,
}

async fn list(Admin(scope): Admin, State(runtime): State<Runtime>) -> Result<Json<Nodes>, ApiError> {
    Ok(Json(Nodes { data: runtime.nodes(&scope).await? }))
}

async fn reload(Admin(scope): Admin, State(runtime): State<Runtime>) -> Result<Json<Reload>, ApiError> {
    runtime.reload_all(&scope).await.map(Json).map_err(|fault| match fault {
        Fault::Misconfigured(problem) => {
            ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("nothing was reloaded: {problem}"))
                .code("invalid_configuration")
        }
        fault => fault.into(),
    })
}
