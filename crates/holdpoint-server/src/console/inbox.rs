//! The list of holds.

use askama::Template;
use axum::response::Response;
use holdpoint_core::{Call, Decision, Hold, HoldStatus, Thread};
use holdpoint_runtime::store::{HoldOrder, HoldQuery, ThreadQuery};
use holdpoint_runtime::views;

use super::page::{PAGE_SIZE, Page, PageRequest, Pager, Rendered};
use super::text::{self, Markup};
use super::{icon, labels, values};
use crate::decision::parse_hold_id;
use crate::extract::Query;

const ORDERS: [(&str, HoldOrder); 3] =
    [("urgent", HoldOrder::Urgent), ("oldest", HoldOrder::Oldest), ("newest", HoldOrder::Newest)];

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox<'a> {
    page: &'a Page,
    rows: Vec<Markup>,
    status: &'a str,
    order: &'a str,
    agents: Vec<&'a str>,
    pager: Pager,
    is_filtered: bool,
    is_first_run: bool,
}

#[derive(Template)]
#[template(path = "hold_row.html")]
struct HoldRow<'a> {
    view: &'a views::Hold,
    hold: &'a Hold,
    call: &'a Call,
    has_voted: bool,
    is_selectable: bool,
}

pub(super) async fn list(request: PageRequest, query: Query) -> Response {
    request.page.respond(render(&request, &query).await)
}

async fn render(PageRequest { scope, page }: &PageRequest, query: &Query) -> Rendered {
    let status = query.get("status", "a hold's status, or all", |text| {
        let status = HoldStatus::ALL.into_iter().find(|status| status.name() == text);
        (status.is_some() || text == "all").then_some(status)
    })?;
    let status = status.unwrap_or(Some(HoldStatus::Open));
    let [urgent, _, newest] = ORDERS;
    let order = query.get("order", "urgent, oldest or newest", |text| {
        ORDERS.into_iter().find(|(name, _)| *name == text)
    })?;
    let is_open = status == Some(HoldStatus::Open);
    let (order_name, order) = order.unwrap_or(if is_open { urgent } else { newest });
    let after = query.get("after", "a hold's id", parse_hold_id)?;
    let filters = ["kind", "agent", "tool", "rule"].map(|key| page.param(key));
    let is_filtered = filters.iter().any(Option::is_some);
    let ([kind, agent, tool, rule], limit) = (filters, PAGE_SIZE + 1);
    let query = HoldQuery { status, thread: None, kind, agent, tool, rule, order, after, limit };
    let mut ids = scope.holds(query).await?;
    let pager = page.paginate(&mut ids, ToString::to_string);
    let is_first_run = ids.is_empty()
        && scope.threads(ThreadQuery { status: None, after: None, limit: 1 }).await?.is_empty();
    let rows = scope.view_holds_as(&ids, |thread, view| row(page, thread, &view, is_open)).await?;
    let (rows, status) = (rows.into_iter().flatten().collect(), status.map_or("all", HoldStatus::name));
    let agents = scope.catalog().agents().keys().map(String::as_str).collect();
    Ok(Inbox { page, rows, status, order: order_name, agents, pager, is_filtered, is_first_run }.to_string())
}

/// It is rendered at once, since a hold may be huge and its row is not.
pub(super) fn row(page: &Page, thread: &Thread, view: &views::Hold, is_selectable: bool) -> Option<Markup> {
    let (hold, call) = thread.hold(parse_hold_id(&view.id().to_string())?)?;
    let has_voted = view.votes().any(|(voter, _)| voter == page.viewer.principal);
    Some(text::render(HoldRow { view, hold, call, has_voted, is_selectable }))
}

impl HoldRow<'_> {
    /// What went wrong with a call after it was approved, lest its row be read as saying that it ran.
    fn failure(&self) -> Option<&str> {
        let was_sent = matches!(self.hold.decision()?, Decision::Approve { .. } | Decision::Retry);
        self.call.outcome().filter(|outcome| was_sent && outcome.output().is_error).map(labels::outcome)
    }
}
