//! Signs in to MCP servers and out of them.

use axum::Json;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::views::{AttemptView, SignInView};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Api;
use super::page::Page;
use crate::access::Admin;
use crate::auth::origin::mcp_client_urls;
use crate::error::ApiError;
use crate::extract::Params;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/sign-ins", "listSignIns", list)
        .class(RequestClass::Review)
        .summary("List the MCP servers that could take a sign-in, and where each stands")
        .reply::<Page<SignInView>>("200", "All of them.");
    api.route(Method::POST, "/sign-ins/{server}/attempts", "beginSignIn", begin)
        .summary("Begin a sign-in to an MCP server")
        .reply::<AttemptView>("201", "A person goes on at its `url`, in a browser.")
        .refusal(
            "424",
            "No authorization server could be found, or it would not take Holdpoint as a client.",
        );
    api.route(Method::GET, "/sign-ins/{server}/attempts/{id}", "getSignInAttempt", attempt)
        .class(RequestClass::Review)
        .summary("See what has come of a sign-in")
        .reply::<AttemptView>("200", "The attempt.");
    api.route(Method::DELETE, "/sign-ins/{server}", "signOut", sign_out)
        .class(RequestClass::Decision)
        .summary("Sign out of an MCP server")
        .reply::<SignedOut>("200", "Its tokens are deleted, and no node sends them any more.");
}

/// What a sign-out did.
#[derive(Serialize, JsonSchema)]
struct SignedOut {
    server: String,
    /// Whether the authorization server has revoked the tokens too, with those of earlier sign-ins. Null if there were none.
    revoked: Option<bool>,
}

async fn list(
    Admin(scope): Admin,
    State(runtime): State<Runtime>,
) -> Result<Json<Page<SignInView>>, ApiError> {
    Ok(Page::whole(runtime.sign_ins().list(&scope).await?, |sign_in| sign_in.server.clone()))
}

async fn begin(
    Admin(scope): Admin,
    State(runtime): State<Runtime>,
    Params(server): Params,
    parts: Parts,
) -> Result<(StatusCode, Json<AttemptView>), ApiError> {
    let urls = mcp_client_urls(&parts, &scope.config().auth, &server)?;
    Ok((StatusCode::CREATED, Json(runtime.sign_ins().begin(&scope, &server, urls).await?)))
}

async fn attempt(
    _: Admin,
    State(runtime): State<Runtime>,
    Params((server, id)): Params<(String, String)>,
) -> Result<Json<AttemptView>, ApiError> {
    let attempt = runtime.sign_ins().attempt(&id).await?.filter(|attempt| attempt.server == server);
    attempt.map(Json).ok_or_else(|| ApiError::not_found("attempt", &id))
}

async fn sign_out(
    Admin(scope): Admin,
    State(runtime): State<Runtime>,
    Params(server): Params,
) -> Result<Json<SignedOut>, ApiError> {
    let outcomes = runtime.sign_ins().sign_out(&scope, &server).await?;
    let outcomes = outcomes.ok_or_else(|| ApiError::not_found("sign-in", &server))?;
    Ok(Json(SignedOut { revoked: outcomes.into_iter().reduce(|all, next| all && next), server }))
}
