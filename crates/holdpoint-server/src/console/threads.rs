//! The list of threads, and a thread's page.

use askama::Template;
use axum::response::Response;
use holdpoint_core::{CallState, Status, Thread, ThreadId};
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::store::ThreadSearch;
use holdpoint_runtime::views::GrantView;

use super::graph::{self, Diagram};
use super::page::{PAGE_SIZE, Page, PageRequest, Rendered, link};
use super::text::{self, Markup};
use super::timeline::Timeline;
use super::{days, icon, inbox, labels};
use crate::error::ApiError;
use crate::extract::{Params, Query};

pub(super) const FILTERS: &[&str] = &["status", "q", "agent", "owner", "from", "to", "after", "before"];
/// The fields of the search form.
const SEARCH: [&str; 5] = ["q", "agent", "owner", "from", "to"];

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
    previous: Option<String>,
    next: Option<String>,
    /// Why the search was refused.
    problem: Option<String>,
}

impl ThreadList<'_> {
    fn is_filtered(&self) -> bool {
        SEARCH.into_iter().any(|key| self.page.param(key).is_some())
    }

    fn audit_link(&self) -> String {
        link("/audit", self.page.param("q").map(|text| ("q", text)))
    }

    /// The first page of the same search, under another tab.
    fn tab(&self, status: &str) -> String {
        list_link(self.page, Some(status).filter(|status| *status != "all"), None)
    }
}

fn list_link(page: &Page, status: Option<&str>, place: Option<(&str, String)>) -> String {
    let kept = SEARCH.into_iter().filter_map(|key| Some((key, page.param(key)?)));
    link("/threads", status.map(|status| ("status", status.into())).into_iter().chain(kept).chain(place))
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
    /// The newest of those in force.
    grants: Vec<GrantView>,
    has_more_grants: bool,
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
    let place = |key| query.get(key, "a place in the list", |text| text.parse().ok());
    let (after, before, (since, until)) = (place("after")?, place("before")?, days::span(query)?);
    let limit = PAGE_SIZE + 1;
    let mut search = ThreadSearch {
        status,
        text: page.param("q"),
        agent: page.trimmed_param("agent"),
        owner: page.trimmed_param("owner"),
        since,
        until,
        is_oldest_first: before.is_some(),
        after: before.or(after),
        limit,
    };
    let (mut places, problem) = match scope.search_threads(&search).await {
        Err(Fault::Invalid(problem)) => (Vec::new(), Some(problem)),
        places => (places?, None),
    };
    // The way back ends at the first page, which is whole however the list has changed.
    if problem.is_none() && search.is_oldest_first && places.len() < limit as usize {
        (search.is_oldest_first, search.after) = (false, None);
        places = scope.search_threads(&search).await?;
    }
    let has_more = places.len() == limit as usize;
    places.truncate(PAGE_SIZE as usize);
    if search.is_oldest_first {
        places.reverse();
    }
    let status = status.map(Status::name);
    let first = search.after.map(|edge| places.first().copied().unwrap_or(edge));
    let previous = first.map(|first| list_link(page, status, Some(("before", first.to_string()))));
    let last = places.last().filter(|_| has_more);
    let next = last.map(|last| list_link(page, status, Some(("after", last.to_string()))));
    let mut rows = Vec::new();
    for id in places.iter().map(|place| place.thread) {
        let thread = match scope.read_last_turns(id).await {
            Err(Fault::UnknownThread(_)) => continue,
            Err(Fault::Damaged { .. }) => Err("damaged"),
            Err(Fault::Newer { .. }) => Err("needs_upgrade"),
            thread => Ok(thread?),
        };
        rows.push(text::render(ThreadRow { id, thread }));
    }
    Ok(ThreadList { page, rows, status: status.unwrap_or("all"), previous, next, problem }.to_string())
}

async fn render(PageRequest { scope, page }: &PageRequest, text: &str) -> Rendered {
    let id = scope.find(text).await?.ok_or_else(|| ApiError::not_found("thread", text))?;
    let (records, thread) = &scope.read_with_log(id).await?;
    let setup_ids = thread.root().member.iter().map(|member| member.setup_id).collect();
    let definitions = scope.definitions(thread, setup_ids).await?;
    let (mut grants, mut waiting) = (Vec::new(), Vec::new());
    for grant in thread.grants().iter().rev() {
        grants.extend(scope.grant(thread, grant.hold).await?);
        if grants.len() > PAGE_SIZE as usize {
            break;
        }
    }
    let has_more_grants = grants.len() > PAGE_SIZE as usize;
    grants.truncate(PAGE_SIZE as usize);
    for hold in thread.open_holds().take(MAX_WAITING) {
        waiting.extend(inbox::row(page, thread, &scope.view_hold(thread, hold.id).await?, false));
    }
    let turns = if page.param("turns").as_deref() == Some("all") { usize::MAX } else { RECENT_TURNS };
    let timeline = Timeline::of(thread, records, turns);
    let diagrams = graph::all(thread, records, &definitions);
    let agent = thread.root().name();
    let can_chat = scope.catalog().agents().contains_key(agent)
        && thread.outside_call().is_none()
        && !thread.is_unstored();
    let alias = thread.header().alias.clone().unwrap_or_else(|| id.to_string());
    let chat = can_chat.then(|| link("/chat", [("agent", agent), ("thread", &alias)]));
    Ok(ThreadPage { page, thread, waiting, grants, has_more_grants, timeline, diagrams, chat }.to_string())
}

/// Whether it can move on with no hold changing, so that its page must keep asking.
fn is_busy(thread: &Thread) -> bool {
    thread.status() == Status::Running || thread.unsettled_calls().any(|call| call.state == CallState::Frozen)
}

/// How its first user message begins, or else `otherwise`.
fn title(thread: &Thread, otherwise: &str) -> String {
    let first = thread.opening().filter(|first| !first.is_empty());
    text::shorten(first.as_deref().unwrap_or(otherwise), TITLE_CHARACTERS)
}
