//! The page for trying an agent. Its script is an AG-UI client.

use askama::Template;
use axum::response::Response;
use holdpoint_core::Role;
use holdpoint_runtime::engine::Scope;

use super::icon;
use super::page::{Page, PageRequest, Rendered};
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};

const DEFAULT_AGENT: &str = "default";

#[derive(Template)]
#[template(path = "chat.html")]
struct ChatPage<'a> {
    page: &'a Page,
    agents: Vec<&'a String>,
    /// The name, role and description of the one to chat with.
    agent: Option<(&'a String, &'a Role, &'a Option<String>)>,
}

pub(super) async fn show(request: PageRequest, runner: Result<Runner, ApiError>) -> Response {
    request.page.respond(render(&request.page, runner).await)
}

async fn render(page: &Page, runner: Result<Runner, ApiError>) -> Rendered {
    let Runner(scope) = runner?;
    let agents = scope.catalog().agents();
    let named = match (page.param("agent"), page.param("thread")) {
        (None, Some(thread)) => agent_of(&scope, &thread).await?.filter(|name| agents.contains_key(name)),
        (named, _) => named,
    };
    let chosen = match named {
        Some(name) => Some(agents.get_key_value(&name).ok_or_else(|| ApiError::not_found("agent", &name))?),
        None => agents.get_key_value(DEFAULT_AGENT).or(agents.iter().next()),
    };
    let agent = chosen.map(|(name, agent)| (name, &agent.role, &agent.description));
    Ok(ChatPage { page, agents: agents.keys().collect(), agent }.to_string())
}

/// Who answered last in a thread, and so who goes on with it.
async fn agent_of(scope: &Scope, alias: &str) -> Result<Option<String>, ApiError> {
    let Some(id) = scope.find(alias).await? else { return Ok(None) };
    let thread = scope.read(id).await.map_err(or_not_found("thread", alias))?;
    Ok(Some(thread.root().name().into()))
}
