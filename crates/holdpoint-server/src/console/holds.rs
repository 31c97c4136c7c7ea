//! A hold's page, and the pieces of markup that scripts ask for.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use holdpoint_core::{CallId, Content, HoldId, Message, Part, Thread};
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::store::{HoldOrder, HoldQuery};

use super::budget::Budget;
use super::card::{BatchItem, Card};
use super::page::{PAGE_SIZE, Page, PageRequest, Rendered};
use super::text::{self, Markup};
use super::values::{self, Change};
use super::{icon, labels};
use crate::decision::parse_hold_id;
use crate::error::{ApiError, is_unknown_id, or_not_found};
use crate::extract::{ExactBody, Params, Query};

/// How much of the conversation a hold's page shows. Its thread's page has all of it.
const RECENT_ENTRIES: usize = 8;

#[derive(Template)]
#[template(path = "hold.html")]
struct HoldPage<'a> {
    page: &'a Page,
    thread: &'a Thread,
    card: Card<'a>,
    /// What led to the hold, latest first, each with the name of its frame and whether it is within the budget.
    conversation: Vec<(&'a Content, &'a str, bool)>,
    /// How many entries came before those.
    earlier: usize,
}

#[derive(Template)]
#[template(path = "edit_changes.html")]
struct EditChanges {
    changes: Vec<Change>,
}

#[derive(Template)]
#[template(path = "batch.html")]
struct Batch<'a> {
    action: &'a str,
    items: Vec<Markup>,
    /// How many of them the action can be taken on.
    count: usize,
    erased: usize,
}

pub(super) async fn show(request: PageRequest, Params(text): Params) -> Response {
    request.page.respond(render(&request, &text).await)
}

pub(super) async fn show_card(request: PageRequest, Params(text): Params) -> Response {
    let rendered = async {
        let (thread, id) = read(&request.scope, &text).await?;
        Ok(Card::of(&request, &thread, id, 2, &mut Budget::HOLDS.clone()).await?.to_string())
    };
    request.page.respond(rendered.await)
}

/// Shows what an edit would change, as the server reads it.
pub(super) async fn changes(
    PageRequest { scope, page }: PageRequest,
    Params(text): Params,
    body: Result<ExactBody, ApiError>,
) -> Response {
    let rendered = async {
        let (thread, id) = read(&scope, &text).await?;
        let (hold, call) = thread.hold(id).ok_or_else(|| ApiError::not_found("hold", &text))?;
        let (asked, ExactBody(mut edited)) = (hold.arguments(call), body?);
        for (name, value) in asked.iter().filter(|(name, _)| call.is_bound(name)) {
            if edited.get(name).is_none() {
                edited[name] = value.clone();
            }
        }
        let changes = values::changes(&asked.clone().into(), &edited, &mut Budget::HOLDS.clone());
        let problem = "this edit is too large to show; make it with `holdpoint holds approve --edit`";
        let changes = changes.ok_or_else(|| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem))?;
        Ok(EditChanges { changes }.to_string())
    };
    page.respond(rendered.await)
}

/// Shows several holds in full, before one action is taken on them all.
pub(super) async fn batch(request: PageRequest, query: Query) -> Response {
    let PageRequest { scope, page } = &request;
    let rendered = async {
        let action = query.get("action", "approve or deny", |text| {
            ["approve", "deny"].into_iter().find(|action| *action == text)
        })?;
        let ids = query.get("holds", &format!("up to {PAGE_SIZE} ids of holds"), |text| {
            let ids: Vec<_> = text.split(',').map(parse_hold_id).collect::<Option<_>>()?;
            (ids.len() <= PAGE_SIZE as usize).then_some(ids)
        })?;
        let action = action.ok_or_else(|| ApiError::missing("action"))?;
        let (mut items, mut count, mut erased, mut budget) = (Vec::new(), 0, 0, Budget::HOLDS);
        for id in ids.ok_or_else(|| ApiError::missing("holds"))? {
            let item = async {
                let thread = scope.read_around(id).await?;
                let item = BatchItem { card: Card::of(&request, &thread, id, 3, &mut budget).await?, action };
                count += usize::from(item.obstacle().is_none());
                Ok(text::render(item))
            };
            match item.await {
                Err(fault) if is_unknown_id(&fault) => erased += 1,
                item => items.push(item?),
            }
        }
        Ok(Batch { action, items, count, erased }.to_string())
    };
    page.respond(rendered.await)
}

async fn read(scope: &Scope, text: &str) -> Result<(Thread, HoldId), ApiError> {
    let unknown = || ApiError::not_found("hold", text);
    let id = parse_hold_id(text).ok_or_else(unknown)?;
    let thread = scope.read_around(id).await.map_err(or_not_found("hold", text))?;
    if thread.hold(id).is_some() { Ok((thread, id)) } else { Err(unknown()) }
}

async fn render(request @ PageRequest { scope, page }: &PageRequest, text: &str) -> Rendered {
    let (thread, id) = &read(scope, text).await?;
    let card = Card::of(request, thread, *id, 1, &mut Budget::HOLDS.clone()).await?;
    let mut entries = thread.transcript();
    entries.retain(|(_, entry)| entry.at <= card.hold.opened_at);
    let earlier = entries.len().saturating_sub(RECENT_ENTRIES);
    // The latest have the first claim on the budget.
    let mut budget = Budget::CONVERSATION;
    let latest_first = entries[earlier..].iter().rev().filter_map(|(frame, entry)| {
        let fits = fits(thread, &entry.content, card.hold.call, &mut budget)?;
        Some((&entry.content, thread.frame(frame)?.name(), fits))
    });
    let conversation = latest_first.collect();
    let earlier = earlier + thread.transcript_offset();
    Ok(HoldPage { page, thread, card, conversation, earlier }.to_string())
}

/// Leads to the hold that now follows among those for the viewer, or else to their first, so that one can go round them all.
pub(super) async fn next(PageRequest { scope, page }: PageRequest, Params(text): Params) -> Response {
    let found = async {
        let ((_, id), order) = (read(&scope, &text).await?, HoldOrder::Urgent);
        let after = |after| scope.holds_for_me(HoldQuery { order, after, limit: 1, ..HoldQuery::default() });
        Ok(match after(Some(id)).await?.pop() {
            None => after(None).await?.pop().filter(|first| *first != id),
            next => next,
        })
    };
    match found.await {
        Ok(next) => Redirect::to(&next.map_or("/".into(), |id| format!("/holds/{id}"))).into_response(),
        Err(error) => page.respond(Err(error)),
    }
}

/// Whether the budget covers an entry, or `None` for one that is never shown.
fn fits(thread: &Thread, content: &Content, held: CallId, budget: &mut Budget) -> Option<bool> {
    match content {
        Content::Given(message) => Some(budget.take(message).is_some()),
        Content::Replied { reply, calls, .. } => {
            let tools: Vec<_> = thread.calls_in(calls).map(|call| call.tool_name()).collect();
            let others = thread.calls_in(calls).filter(|call| call.id() != held);
            let others: Vec<_> = others.map(|call| (call.arguments(), call.outcome())).collect();
            Some(budget.take(&(&reply.text, tools, others)).is_some())
        }
        Content::Instructed(_) | Content::Participant(_) => None,
    }
}
