//! The console: pages that show what a [`Scope`](holdpoint_runtime::engine::Scope) can see.
//!
//! No route here changes anything. Its scripts decide through `/api/v1` and chat through `/agui`, and
//! they fetch markup from these routes, so that arguments are read, compared and escaped in one place.
//! Write each path from the root: `routing/sub_path.rs` says how it gets a proxy's sub-path.

mod assets;
mod audit;
mod budget;
mod card;
mod chat;
mod code;
mod controls;
mod days;
mod form;
mod grant_builder;
mod graph;
mod history;
mod holds;
mod icon;
mod inbox;
mod labels;
mod markdown;
mod mcp_sign_ins;
mod nodes;
mod page;
mod preview;
mod rules;
mod sign_in;
mod text;
mod threads;
mod timeline;
mod usage;
mod values;

use axum::http::{HeaderValue, header};
use axum::middleware::{map_response, map_response_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use holdpoint_runtime::base::limits::RequestClass::{Review, Work};

use self::page::taking;
use crate::routing::{RoutePolicy, Routes, prefix_paths};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const INBOX_FILTERS: &[&str] = &["status", "kind", "agent", "tool", "rule", "order", "after"];
const AUDIT_FILTERS: &[&str] =
    &["q", "thread_id", "hold_id", "principal", "action", "tool", "rule", "from", "to", "after"];

#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    let table = [
        (Review, "/", get(inbox::list).layer(taking(INBOX_FILTERS))),
        (Review, "/holds/batch", get(holds::batch).layer(taking(&["action", "holds"]))),
        (Review, "/holds/{id}", get(holds::show)),
        (Review, "/holds/{id}/card", get(holds::show_card)),
        (Review, "/holds/{id}/next", get(holds::next)),
        (Review, "/threads", get(threads::list).layer(taking(threads::FILTERS))),
        (Review, "/threads/{id}", get(threads::show).layer(taking(&["turns"]))),
        (Review, "/chat", get(chat::show).layer(taking(&["agent", "thread"]))),
        (Review, "/chat/markdown", post(chat::render_replies)),
        (Review, "/freezes", get(controls::freezes)),
        (Review, "/freezes/banner", get(controls::banner).layer(taking(&["unless"]))),
        (Review, "/grants", get(controls::grants).layer(taking(&["after"]))),
        (Review, "/budgets", get(controls::budgets).layer(taking(&["key", "name"]))),
        (Review, "/audit", get(audit::list).layer(taking(AUDIT_FILTERS))),
        (Review, "/rules", get(rules::show)),
        (Work, "/rules/replay", post(rules::replay)),
        (Work, "/rules/test", post(rules::test)),
        (Review, "/usage", get(usage::show).layer(taking(usage::FILTERS))),
        (Review, "/nodes", get(nodes::list)),
        (Review, "/sign-ins", get(mcp_sign_ins::list)),
        (Review, "/sign-ins/{attempt}", get(mcp_sign_ins::outcome)),
        (Review, "/sign-in", get(sign_in::show)),
        (Review, "/assets/{name}", get(assets::serve)),
        (Work, "/holds/{id}/changes", post(holds::changes)),
    ];
    let layers = (map_response(confine), map_response_with_state(routes.auth.clone(), prefix_paths));
    routes.add(
        &RoutePolicy::PAGES,
        table.map(|(class, path, methods)| (class, path, methods.route_layer(layers.clone()))),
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
