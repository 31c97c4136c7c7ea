//! A gateway's protected-resource metadata (RFC 9728), by which an MCP client finds where to sign in.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use holdpoint_runtime::node::Runtime;
use serde_json::{Value, json};

use crate::auth::GATEWAY_PREFIX;
use crate::auth::origin::own_url;
use crate::error::ApiError;
use crate::extract::Params;

pub(super) async fn show(
    Params(gateway): Params,
    State(runtime): State<Runtime>,
    parts: Parts,
) -> Result<Json<Value>, ApiError> {
    let (config, missing) =
        (runtime.config(), |why| ApiError::new(StatusCode::NOT_FOUND, why).code("not_found"));
    let oidc = config
        .auth
        .oidc
        .as_ref()
        .ok_or_else(|| missing("this server takes keys, and has no OAuth issuer"))?;
    if !config.gateways.contains_key(&gateway) {
        return Err(ApiError::not_found("gateway", &gateway));
    }
    let resource = own_url(&parts, &config.auth, &format!("{GATEWAY_PREFIX}{gateway}"))
        .ok_or_else(|| missing("this server does not know its address; set `server.public_url`"))?;
    Ok(Json(json!({
        "resource": resource.as_str(),
        "resource_name": format!("Holdpoint gateway {gateway}"),
        "authorization_servers": [oidc.issuer],
        "bearer_methods_supported": ["header"],
    })))
}
