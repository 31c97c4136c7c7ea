//! The page for trying an agent. Its script is an AG-UI client.

use axum::response::Response;
use holdpoint_core::Role;
use holdpoint_runtime::engine::Scope;
use minijinja::{Value, context};

use super::visit::{Found, Visit, word};
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};
use crate::extract::Query;

const DEFAULT_AGENT: &str = "default";

pub(super) async fn show(visit: Visit, runner: Result<Runner, ApiError>, query: Query) -> Response {
    visit.render("chat.html", find(runner, &query).await)
}

async fn find(runner: Result<Runner, ApiError>, query: &Query) -> Found {
    let Runner(app) = runner?;
    let agents = app.catalog().agents();
    let named = match (word(query, "agent"), word(query, "thread")) {
        (None, Some(thread)) => agent_of(&app, &thread).await?.filter(|name| agents.contains_key(name)),
        (named, _) => named,
    };
    let chosen = match named {
        Some(name) => Some(agents.get_key_value(&name).ok_or_else(|| ApiError::not_found("agent", &name))?),
        None => agents.get_key_value(DEFAULT_AGENT).or(agents.iter().next()),
    };
    let agent = chosen.map(|(name, offering)| {
        let kind = if let Role::Workflow(workflow) = &offering.role { workflow.kind() } else { "agent" };
        context! { name, kind, description => offering.description }
    });
    Ok(context! { agent, agents => agents.keys().cloned().collect::<Value>() })
}

/// Who answered last in a thread, and so who goes on with it.
async fn agent_of(app: &Scope, alias: &str) -> Result<Option<String>, ApiError> {
    let Some(id) = app.find(alias).await? else { return Ok(None) };
    let thread = app.read(id).await.map_err(or_not_found("thread", alias))?;
    Ok(Some(thread.root().name().into()))
}
