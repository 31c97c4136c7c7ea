//! `/mcp/NAME`: the MCP gateways. They keep no sessions, so any node answers any request.

mod call;
mod metadata;
mod protocol;
mod results;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use holdpoint_core::Channel;
use holdpoint_runtime::base::limits::{BodyLimit, RequestClass, Slot};
use holdpoint_runtime::engine::{CallScope, WAIT_TOOL};
use holdpoint_runtime::node::Runtime;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use self::call::{SESSION_HEADER, cancellation_id};
use self::protocol::Protocol;
use crate::access::OutsideCaller;
use crate::auth::{GATEWAY_PREFIX, METADATA_PREFIX};
use crate::error::ApiError;
use crate::extract::{ExactBody, Params};
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes};
use crate::upload::receive;

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::Gateway,
    cookie: CookieUse::Ignored,
    channel: |_, _| Channel::Mcp,
    allows_cors: false,
    rechecks_feeds: true,
};

pub(crate) fn mount(routes: &mut Routes) {
    let path = format!("{GATEWAY_PREFIX}{{name}}");
    routes.add(
        &RoutePolicy::PAGES,
        [(RequestClass::Work, format!("{METADATA_PREFIX}{path}"), get(metadata::show))],
    );
    routes.add(&POLICY, [(RequestClass::Work, path.clone(), post(serve))]);
    let near_misses = ["/mcp".into(), GATEWAY_PREFIX.into(), format!("{path}/"), format!("{path}/{{*rest}}")];
    routes.add(
        &POLICY,
        near_misses.map(|path| (RequestClass::Work, path, get(misaddressed).post(misaddressed))),
    );
}

async fn misaddressed(_: OutsideCaller) -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "a gateway's address is exactly /mcp/NAME, and it speaks streamable HTTP",
    )
}

async fn serve(
    OutsideCaller(scope): OutsideCaller,
    Params(gateway): Params,
    State(runtime): State<Runtime>,
    request: Request,
) -> Response {
    answer(scope, gateway, &runtime, request).await.unwrap_or_else(|error| {
        let code = match error.code.as_deref() {
            Some("invalid_json") => ErrorCode::PARSE_ERROR,
            _ if error.status.is_server_error() => ErrorCode::INTERNAL_ERROR,
            _ => ErrorCode::INVALID_REQUEST,
        };
        let body =
            json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": error.message } });
        (error.status, Json(body)).into_response()
    })
}

async fn answer(
    scope: CallScope,
    gateway: String,
    runtime: &Runtime,
    request: Request,
) -> Result<Response, ApiError> {
    // What reads the request is boxed, so that one which waits keeps none of it.
    match Box::pin(accept(scope, gateway, runtime, request)).await? {
        Accepted::Answered(response) => Ok(response),
        Accepted::Waiting((waiting, slot)) => Ok(waiting.respond(slot).await),
    }
}

enum Accepted {
    Answered(Response),
    Waiting((Box<call::WaitingCall>, Slot)),
}

async fn accept(
    scope: CallScope,
    gateway: String,
    runtime: &Runtime,
    request: Request,
) -> Result<Accepted, ApiError> {
    if !scope.config().gateways.contains_key(&gateway) {
        return Err(ApiError::not_found("gateway", &gateway));
    }
    let (uri, headers) = (request.uri().clone(), request.headers().clone());
    let (bytes, memory) = receive(request, runtime, BodyLimit::of_request).await?;
    let ExactBody(message) = ExactBody::parse(&bytes, memory)?;
    let method = message["method"].as_str().unwrap_or_default();
    let tool = match message["params"]["name"].as_str() {
        Some(name) if method == "tools/call" && name != WAIT_TOOL => scope.gateway_tool(&gateway, name).await,
        _ => Ok(None),
    };
    let instructions = match method {
        "initialize" | "server/discover" => scope.gateway_instructions(&gateway).await,
        _ => None,
    };
    let protocol = Protocol::new(scope.clone(), gateway.clone(), tool, instructions);
    let (mut response, call) = protocol.handle(uri, headers.clone(), bytes).await;
    if let Some(call) = call {
        // MCP's own place for a trace outranks the header, which may be a proxy's.
        let scope = scope.in_trace(call.meta.get_traceparent(), call.meta.get_tracestate());
        let started = call::start(&scope, &gateway, &headers, call, &message.memory.charge).await;
        return Ok(started.map_or_else(|refusal| Accepted::Answered(*refusal), Accepted::Waiting));
    }
    match (method, response.status()) {
        // It names no state. It only tells one client's request ids from another's, for cancellations.
        ("initialize", StatusCode::OK) => {
            let id = HeaderValue::try_from(format!("{:032x}", rand::random::<u128>()));
            response.headers_mut().extend(id.map(|id| (SESSION_HEADER, id)));
        }
        ("notifications/cancelled", StatusCode::ACCEPTED) => {
            cancel(scope, gateway, &headers, &message["params"])
        }
        _ => {}
    }
    Ok(Accepted::Answered(response))
}

/// Before 2026-07-28, a client that gives up on a request may well leave its connection open.
fn cancel(scope: CallScope, gateway: String, headers: &HeaderMap, params: &Value) {
    let Some(id) = cancellation_id(headers, &params["requestId"]) else { return };
    tokio::spawn(async move {
        if let Err(fault) = scope.cancel_request(&gateway, id).await {
            tracing::warn!("a gateway could not record a cancellation: {fault}");
        }
    });
}
