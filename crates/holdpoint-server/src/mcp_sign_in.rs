//! The routes that an MCP server's authorization server uses: where it sends the browser back to, and who we are.

use axum::Json;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::map_response_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use holdpoint_runtime::base::limits::RequestClass::Review;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::sign_ins::{self, OwnUrls};
use serde_json::{Value, json};

use crate::access::caller;
use crate::auth::origin::{MCP_CALLBACK, MCP_CLIENT_METADATA, mcp_client_urls};
use crate::error::ApiError;
use crate::extract::{Params, Query};
use crate::routing::{RoutePolicy, Routes, prefix_paths};

#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    let callback = get(finish).route_layer(map_response_with_state(routes.auth.clone(), prefix_paths));
    routes.add(
        &RoutePolicy::PAGES,
        [(Review, MCP_CALLBACK, callback), (Review, MCP_CLIENT_METADATA, get(metadata))],
    );
}

/// Its `state` is what entitles a browser. The redirect takes the code out of the address bar.
async fn finish(
    State(runtime): State<Runtime>,
    Params(server): Params,
    query: Query,
    parts: Parts,
) -> Result<Response, ApiError> {
    let param = |key| query.get(key, "text", |text| Some(text.to_owned())).ok().flatten();
    let error = param("error").map(|error| match param("error_description") {
        Some(description) => format!("{error}: {description}"),
        None => error,
    });
    let (state, code, issuer) = (param("state").unwrap_or_default(), param("code"), param("iss"));
    let redirect = sign_ins::Redirect { server, state, code, issuer, error };
    let attempt = runtime.sign_ins().finish(redirect, caller(&parts).ok().cloned()).await?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Redirect::to(&format!("/sign-ins/{attempt}"))).into_response())
}

/// A client ID metadata document, whose address serves as a client id where nobody has registered one.
async fn metadata(
    State(runtime): State<Runtime>,
    Params(server): Params,
    parts: Parts,
) -> Result<Json<Value>, ApiError> {
    if !runtime.sign_ins().is_configured(&server) {
        return Err(ApiError::not_found("MCP server", &server));
    }
    let Ok(OwnUrls { callback, metadata: Some(id) }) =
        mcp_client_urls(&parts, &runtime.config().auth, &server)
    else {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "client metadata needs an https `server.public_url`",
        ));
    };
    Ok(Json(json!({
        "client_id": id,
        // Any issuer may be shown this document, so its consent page must say which server the tokens are for.
        "client_name": format!("Holdpoint for {server}"),
        "application_type": "web",
        "redirect_uris": [callback],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    })))
}
