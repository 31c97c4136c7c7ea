//! The console: pages that show what a [`Scope`](holdpoint_runtime::engine::Scope) can see.
//!
//! No route here changes anything. Its scripts decide through `/api/v1` and chat through `/agui`, and
//! they fetch markup from these routes, so that arguments are read, compared and escaped in one place.

mod assets;
mod audit;
mod budget;
mod card;
mod chat;
mod form;
mod graph;
mod holds;
mod icon;
mod inbox;
mod labels;
mod page;
mod sign_in;
mod text;
mod threads;
mod timeline;
mod values;

use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use holdpoint_runtime::base::limits::RequestClass::{Review, Work};

use self::page::taking;
use crate::routing::{RoutePolicy, Routes};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const INBOX_FILTERS: &[&str] = &["status", "kind", "agent", "tool", "rule", "order", "after"];
const AUDIT_FILTERS: &[&str] =
    &["thread_id", "hold_id", "principal", "action", "tool", "rule", "from", "to", "after"];

#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    let table = [
        (Review, "/", get(inbox::list).layer(taking(INBOX_FILTERS))),
        (Review, "/holds/batch", get(holds::batch).layer(taking(&["action", "holds"]))),
        (Review, "/holds/{id}", get(holds::show)),
        (Review, "/holds/{id}/card", get(holds::show_card)),
        (Review, "/threads", get(threads::list).layer(taking(&["status", "after"]))),
        (Review, "/threads/{id}", get(threads::show).layer(taking(&["turns"]))),
        (Review, "/chat", get(chat::show).layer(taking(&["agent", "thread"]))),
        (Review, "/audit", get(audit::list).layer(taking(AUDIT_FILTERS))),
        (Review, "/sign-in", get(sign_in::show)),
        (Review, "/assets/{name}", get(assets::serve)),
        (Work, "/holds/{id}/preview", post(holds::preview)),
    ];
    let confined = map_response(confine);
    routes.add(
        &RoutePolicy::PAGES,
        table.map(|(class, path, methods)| (class, path, methods.route_layer(confined.clone()))),
    );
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
