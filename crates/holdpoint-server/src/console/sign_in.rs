//! The sign-in page. Its form and its link lead to `/auth`.

use askama::Template;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::page::link;
use crate::access::{SignIn, caller};
use crate::auth::destination;
use crate::extract::Query;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    next: String,
    error: Option<String>,
    oidc: Option<String>,
}

pub(super) async fn show(query: Query, parts: Parts) -> Response {
    let param = |key| query.get(key, "text", |text| Some(text.to_owned())).ok().flatten();
    let (next, error) = (destination(param("next")), param("error"));
    let sign_in: SignIn = parts.extensions.get().cloned().unwrap_or_default();
    if !sign_in.is_required || (caller(&parts).is_ok() && error.is_none()) {
        return Redirect::to(&next).into_response();
    }
    let oidc = sign_in.has_oidc.then(|| link("/auth/oidc", [("next", &next)]));
    Html(SignInPage { next, error, oidc }.to_string()).into_response()
}
