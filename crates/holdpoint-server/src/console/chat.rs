//! The page for trying an agent. Its script is an AG-UI client.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use holdpoint_core::Role;
use holdpoint_runtime::engine::Scope;
use tokio::task::spawn_blocking;

use super::page::{Page, PageRequest, Rendered};
use super::{icon, markdown};
use crate::access::Runner;
use crate::error::{ApiError, or_not_found};
use crate::extract::{Body, read};

const DEFAULT_AGENT: &str = "default";
/// The most text that one request may have rendered. `replies.js` keeps below it.
const MAX_MARKDOWN_BYTES: usize = 512 << 10;
const MAX_REPLIES: usize = 100;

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

/// Gives an element for each of the `replies` in the body, since the page's script may not turn text into markup.
pub(super) async fn render_replies(
    request: PageRequest,
    runner: Result<Runner, ApiError>,
    body: Result<Body, ApiError>,
) -> Response {
    let rendered = async {
        let Body(body) = runner.and(body)?;
        let replies: Vec<String> = read(&body["replies"], "replies")?;
        if replies.len() > MAX_REPLIES || replies.iter().map(String::len).sum::<usize>() > MAX_MARKDOWN_BYTES
        {
            let limit = format!("expected at most {MAX_REPLIES}, with {MAX_MARKDOWN_BYTES} bytes in all");
            return Err(ApiError::invalid("replies", limit));
        }
        let elements = spawn_blocking(move || replies.iter().map(|reply| element(reply)).collect()).await;
        elements
            .map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "a reply could not be rendered"))
    };
    request.page.respond(rendered.await)
}

/// It is empty and hidden if the page is to show the reply as plain text.
fn element(reply: &str) -> String {
    match markdown::render(reply) {
        Some(markup) => format!("<div class=\"markdown\">{markup}</div>"),
        None => "<div class=\"markdown\" hidden></div>".into(),
    }
}

/// Who answered last in a thread, and so who goes on with it.
async fn agent_of(scope: &Scope, alias: &str) -> Result<Option<String>, ApiError> {
    let Some(id) = scope.find(alias).await? else { return Ok(None) };
    let thread = scope.read(id).await.map_err(or_not_found("thread", alias))?;
    Ok(Some(thread.root().name().into()))
}
