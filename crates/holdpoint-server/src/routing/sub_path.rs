//! Lets the console live under the path of `server.public_url`, behind a reverse proxy.
//!
//! Handlers and templates write paths from the root, as in `href="/holds"`, and [`prefix_paths`] puts the sub-path
//! before them on the way out. Scripts do the same with `address` in `http.js`.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::auth::Authenticator;
use crate::auth::origin::sub_path;

/// Other people's text cannot spell these, since a page escapes its quotes.
const ATTRIBUTES: [&str; 3] = [" href=\"", " src=\"", " action=\""];

/// Puts the sub-path before a redirect's path, and before each one in a page.
pub(crate) async fn prefix_paths(State(auth): State<Arc<Authenticator>>, response: Response) -> Response {
    let prefix = sub_path(&auth.settings());
    if prefix.is_empty() {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (location, is_page) = (text(header::LOCATION), text(header::CONTENT_TYPE).starts_with("text/html"));
    if location.starts_with('/')
        && let Ok(location) = HeaderValue::try_from(format!("{prefix}{location}"))
    {
        parts.headers.insert(header::LOCATION, location);
    }
    if !is_page {
        return Response::from_parts(parts, body);
    }
    let Ok(page) = to_bytes(body, usize::MAX).await else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let page = ATTRIBUTES.iter().fold(String::from_utf8_lossy(&page).into_owned(), |page, attribute| {
        page.replace(&format!("{attribute}/"), &format!("{attribute}{prefix}/"))
    });
    parts.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(parts, Body::from(page))
}

/// Takes the sub-path off a request that still has it, because its proxy leaves it on or it came through none.
pub(super) async fn strip(State(auth): State<Arc<Authenticator>>, mut request: Request) -> Request {
    let (prefix, target) = (sub_path(&auth.settings()), request.uri().path_and_query());
    let rest = target.filter(|_| !prefix.is_empty()).and_then(|target| target.as_str().strip_prefix(&prefix));
    let stripped = rest.and_then(|rest| match rest.chars().next() {
        Some('/') => rest.parse().ok(),
        Some('?') | None => format!("/{rest}").parse().ok(),
        Some(_) => None,
    });
    if let Some(stripped) = stripped {
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = Some(stripped);
        if let Ok(uri) = parts.try_into() {
            *request.uri_mut() = uri;
        }
    }
    request
}
