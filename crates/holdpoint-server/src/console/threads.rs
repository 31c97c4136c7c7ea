//! The list of threads, and a thread's page.

use askama::Template;
use axum::response::Response;
use holdpoint_core::{Content, Message, Part, Status, Thread, ThreadId};
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::store::ThreadQuery;
use holdpoint_runtime::views;

use super::graph::{self, Diagram};
use super::page::{PAGE_SIZE, Page, PageRequest, Pager, Rendered, link};
use super::text::{self, Markup};
use super::timeline::Timeline;
use super::{icon, inbox, labels};
use crate::error::ApiError;
use crate::extract::{Params, Query};

const TITLE_CHARACTERS: usize = 90;
/// How many turns a timeline shows until it is asked for all.
const RECENT_TURNS: usize = 20;
/// How many open holds a thread's page lists. The inbox has them all.
const MAX_WAITING: usize = 100;

#[derive(Template)]
#[template(path = "threads.html")]
struct ThreadList<'a> {
    page: &'a Page,
    rows: Vec<Markup>,
    status: &'a str,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "thread_row.html")]
struct ThreadRow<'a> {
    id: ThreadId,
    /// Or else why it cannot be read.
    thread: Result<Thread, &'a str>,
}

#[derive(Template)]
#[template(path = "thread.html")]
struct ThreadPage<'a> {
    page: &'a Page,
    thread: &'a Thread,
    waiting: Vec<Markup>,
    remembered: Vec<views::Hold>,
    timeline: Timeline<'a>,
    diagrams: Vec<Diagram<'a>>,
    /// Where its conversation can go on.
    chat: Option<String>,
}

pub(super) async fn list(request: PageRequest, query: Query) -> Response {
    request.page.respond(render_list(&request, &query).await)
}

pub(super) async fn show(request: PageRequest, Params(text): Params) -> Response {
    request.page.respond(render(&request, &text).await)
}

async fn render_list(PageRequest { scope, page }: &PageRequest, query: &Query) -> Rendered {
    let status = query.get("status", "a thread's status", |text| {
        Status::ALL.into_iter().find(|status| status.name() == text)
    })?;
    let after = query.get("after", "a thread's id", |text| text.parse().ok())?;
    let mut ids = scope.threads(ThreadQuery { status, after, limit: PAGE_SIZE + 1 }).await?;
    let pager = page.paginate(&mut ids, ToString::to_string);
    let mut rows = Vec::new();
    for id in ids {
        let thread = match scope.read(id).await {
            Err(Fault::UnknownThread(_)) => continue,
            Err(Fault::Damaged { .. }) => Err("damaged"),
            Err(Fault::Newer { .. }) => Err("needs_upgrade"),
            thread => Ok(thread?),
        };
        rows.push(text::render(ThreadRow { id, thread }));
    }
    Ok(ThreadList { page, rows, status: status.map_or("all", Status::name), pager }.to_string())
}

async fn render(PageRequest { scope, page }: &PageRequest, text: &str) -> Rendered {
    let id = scope.find(text).await?.ok_or_else(|| ApiError::not_found("thread", text))?;
    let (records, thread) = &scope.read_with_log(id).await?;
    let setup_ids = thread.root().member.iter().map(|member| member.setup_id).collect();
    let definitions = scope.definitions(thread, setup_ids).await?;
    let (mut remembered, mut waiting, continuity) = (Vec::new(), Vec::new(), scope.continuity());
    for grant in thread.valid_grants(&continuity) {
        remembered.push(scope.view_hold(thread, grant.hold).await?);
    }
    for hold in thread.open_holds().take(MAX_WAITING) {
        waiting.extend(inbox::row(page, thread, &scope.view_hold(thread, hold.id).await?, false));
    }
    let turns = if page.param("turns").as_deref() == Some("all") { usize::MAX } else { RECENT_TURNS };
    let timeline = Timeline::of(thread, records, turns);
    let diagrams = graph::all(thread, records, &definitions);
    let agent = thread.root().name();
    let alias = thread.header().alias.as_deref().filter(|_| scope.catalog().agents().contains_key(agent));
    let chat = alias.map(|alias| link("/chat", [("agent", agent), ("thread", alias)]));
    Ok(ThreadPage { page, thread, waiting, remembered, timeline, diagrams, chat }.to_string())
}

/// How its first user message begins, or else `otherwise`.
fn title(thread: &Thread, otherwise: &str) -> String {
    let first = thread.root().entries().iter().find_map(|entry| match &entry.content {
        Content::Given(Message::User(prompt)) => Some(Part::join(&prompt.parts)),
        _ => None,
    });
    let first = first.as_deref().map(str::trim).filter(|first| !first.is_empty());
    text::shorten(first.unwrap_or(otherwise), TITLE_CHARACTERS)
}
