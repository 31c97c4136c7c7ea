//! The nodes with their configurations, and the button that reloads them.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::reload::Node;

use super::page::{Page, PageRequest, Rendered};
use super::{icon, labels};
use crate::access::Admin;
use crate::error::ApiError;

#[derive(Template)]
#[template(path = "nodes.html")]
struct NodesPage<'a> {
    page: &'a Page,
    nodes: Vec<Node>,
}

pub(super) async fn list(
    request: PageRequest,
    admin: Result<Admin, ApiError>,
    State(runtime): State<Runtime>,
) -> Response {
    request.page.respond(render(&request.page, admin, &runtime).await)
}

async fn render(page: &Page, admin: Result<Admin, ApiError>, runtime: &Runtime) -> Rendered {
    let Admin(scope) = admin?;
    Ok(NodesPage { page, nodes: runtime.nodes(&scope).await? }.to_string())
}
