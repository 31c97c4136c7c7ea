//! The MCP servers with their sign-ins, and the page that a browser ends on after one.

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::views::{AttemptView, SignInStatus, SignInView};

use super::page::{Page, PageRequest};
use super::{icon, labels, text};
use crate::access::{Admin, caller};
use crate::error::ApiError;
use crate::extract::Params;

#[derive(Template)]
#[template(path = "mcp_sign_ins.html")]
struct SignInsPage<'a> {
    page: &'a Page,
    sign_ins: Vec<SignInView>,
}

/// It stands alone, since a browser that the CLI has opened may not be signed in to the console.
#[derive(Template)]
#[template(path = "mcp_sign_in_outcome.html")]
struct OutcomePage {
    attempt: Option<AttemptView>,
    is_operator: bool,
}

pub(super) async fn list(
    PageRequest { page, .. }: PageRequest,
    admin: Result<Admin, ApiError>,
    State(runtime): State<Runtime>,
) -> Response {
    let rendered = async {
        let sign_ins = runtime.sign_ins().list(&admin?.0).await?;
        Ok(SignInsPage { page: &page, sign_ins }.to_string())
    };
    page.respond(rendered.await)
}

pub(super) async fn outcome(
    State(runtime): State<Runtime>,
    Params(id): Params,
    parts: Parts,
) -> Result<Response, ApiError> {
    let attempt = runtime.sign_ins().attempt(&id).await?;
    let status = if attempt.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let is_operator = caller(&parts).is_ok_and(|caller| caller.is_operator());
    Ok((status, Html(OutcomePage { attempt, is_operator }.to_string())).into_response())
}

/// The state that colours a status, and its name.
fn badge(status: &SignInStatus) -> (&'static str, &'static str) {
    match status {
        SignInStatus::SignedOut => ("", "Not signed in"),
        SignInStatus::Needed => ("waiting", "Sign-in needed"),
        SignInStatus::SignedIn => ("approve", "Signed in"),
        SignInStatus::Lapsed => ("failed", "Lapsed"),
        SignInStatus::Refused => ("failed", "Refused"),
        SignInStatus::NeedsScope => ("waiting", "More scopes needed"),
        SignInStatus::RefreshFailed => ("waiting", "Refresh failed"),
        SignInStatus::Unreadable => ("failed", "Unreadable"),
        SignInStatus::Unused => ("", "No longer used"),
    }
}
