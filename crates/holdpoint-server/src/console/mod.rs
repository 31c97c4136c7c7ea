//! The console: pages that show what a [`Scope`](holdpoint_runtime::engine::Scope) can see.
//!
//! No route here changes anything. Its scripts decide through `/api/v1` and chat through `/agui`, and
//! they fetch markup from these routes, so that arguments are read, compared and escaped in one place.

mod assets;
mod audit;
mod card;
mod chat;
mod form;
mod graph;
mod holds;
mod inbox;
mod room;
mod sign_in;
mod templates;
mod text;
mod threads;
mod timeline;
mod values;
mod visit;

use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Router, middleware};
use holdpoint_runtime::base::limits::RequestClass;

use self::visit::taking;
use crate::routing::{RoutePolicy, Routes};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const INBOX_FILTERS: &[&str] = &["status", "kind", "agent", "tool", "rule", "order", "after"];
const AUDIT_FILTERS: &[&str] =
    &["thread_id", "hold_id", "principal", "action", "tool", "rule", "from", "to", "after"];

pub(crate) fn mount(routes: &mut Routes) {
    let pages = Router::new()
        .route("/", get(inbox::list).layer(taking(INBOX_FILTERS)))
        .route("/holds/batch", get(holds::batch).layer(taking(&["action", "holds"])))
        .route("/holds/{id}", get(holds::show))
        .route("/holds/{id}/card", get(holds::show_card))
        .route("/threads", get(threads::list).layer(taking(&["status", "after"])))
        .route("/threads/{id}", get(threads::show).layer(taking(&["turns"])))
        .route("/chat", get(chat::show).layer(taking(&["agent", "thread"])))
        .route("/audit", get(audit::list).layer(taking(AUDIT_FILTERS)))
        .route("/sign-in", get(sign_in::show))
        .route("/assets/{name}", get(assets::serve));
    let preview = Router::new().route("/holds/{id}/preview", post(holds::preview));
    for (class, group) in [(RequestClass::Review, pages), (RequestClass::Work, preview)] {
        routes.add(&RoutePolicy::PAGES, class, group.layer(middleware::map_response(confine)));
    }
}

async fn confine(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // With `no-referrer`, a browser would post the sign-in form from the origin `null`.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
