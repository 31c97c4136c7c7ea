//! The list of threads, and a thread's page.

use axum::response::Response;
use holdpoint_core::{Content, Message, Part, Status, Thread};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::store::ThreadQuery;
use minijinja::{Value, context};
use serde_json::json;

use super::text::shorten;
use super::visit::{Found, PAGE_SIZE, Visit, link, word};
use super::{graph, inbox, timeline, values};
use crate::error::ApiError;
use crate::extract::{Params, Query};

const TITLE_CHARACTERS: usize = 90;
/// How many turns a timeline shows until it is asked for all.
const RECENT_TURNS: usize = 20;
/// How many open holds a thread's page lists. The inbox has them all.
const MAX_WAITING: usize = 100;

pub(super) async fn list(visit: Visit, query: Query) -> Response {
    visit.render("threads.html", find_all(&visit, &query).await)
}

pub(super) async fn show(visit: Visit, Params(text): Params, query: Query) -> Response {
    let turns =
        if word(&query, "turns").is_some_and(|turns| turns == "all") { usize::MAX } else { RECENT_TURNS };
    visit.render("thread.html", find(&visit.app, &text, turns).await)
}

async fn find_all(visit: &Visit, query: &Query) -> Found {
    let status = query.get("status", "a thread's status", |text| {
        Status::ALL.into_iter().find(|status| status.name() == text)
    })?;
    let after = query.get("after", "a thread's id", |text| text.parse().ok())?;
    let mut ids = visit.app.threads(ThreadQuery { status, after, limit: PAGE_SIZE + 1 }).await?;
    let pages = visit.paginate(&mut ids, ToString::to_string);
    let mut threads = Vec::new();
    for id in ids {
        match visit.app.read(id).await {
            Err(Fault::UnknownThread(_)) => {}
            Err(Fault::Damaged { .. }) => {
                threads.push(context! { id => id.to_string(), status => "damaged" })
            }
            Err(Fault::Newer { .. }) => {
                threads.push(context! { id => id.to_string(), status => "needs_upgrade" })
            }
            thread => threads.push(summary(&thread?)),
        }
    }
    Ok(context! { threads, pages })
}

async fn find(app: &Scope, text: &str, turns: usize) -> Found {
    let id = app.find(text).await?.ok_or_else(|| ApiError::not_found("thread", text))?;
    let (records, thread) = app.read_with_log(id).await?;
    let definitions =
        app.definitions(&thread, thread.root().part.iter().map(|part| part.cast).collect()).await?;
    let mut remembered = Vec::new();
    let continuity = app.continuity();
    for grant in thread.standing_grants(&continuity) {
        remembered.push(values::abridged(json!(app.view_hold(&thread, grant.hold).await?)));
    }
    let mut waiting = Vec::new();
    for hold in thread.open_holds().take(MAX_WAITING) {
        waiting.push(inbox::row(&app.view_hold(&thread, hold.id).await?));
    }
    let (header, agent) = (thread.header(), thread.root().name());
    let chat = header.alias.as_deref().filter(|_| app.catalog().agents().contains_key(agent));
    Ok(context! {
        thread => summary(&thread),
        waiting,
        remembered,
        timeline => timeline::of(&thread, &records, turns),
        drawings => graph::all(&thread, &records, &definitions),
        is_in_turn => thread.root().is_in_turn() && thread.status() != Status::Moved,
        parent => header.parent.map(|parent| parent.thread.to_string()),
        moved_to => thread.moved_to(),
        chat => chat.map(|alias| link("/chat", [("agent", agent), ("thread", alias)])),
    })
}

fn summary(thread: &Thread) -> Value {
    context! {
        id => thread.id().to_string(),
        title => title(thread),
        status => thread.status().name(),
        turn => thread.turn(),
        agent => thread.root().name(),
        owner => thread.header().owner,
        created => thread.created().0,
        updated => thread.updated().0,
        open_holds => thread.open_holds().count(),
    }
}

/// How its first user message begins.
fn title(thread: &Thread) -> Option<String> {
    let text = thread.root().entries().iter().find_map(|entry| match &entry.content {
        Content::Given(Message::User(prompt)) => Some(Part::join(&prompt.parts)),
        _ => None,
    })?;
    let mut title = text.trim().to_owned();
    shorten(&mut title, TITLE_CHARACTERS);
    Some(title)
}
