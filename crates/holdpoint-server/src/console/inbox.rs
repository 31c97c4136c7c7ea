//! The list of holds.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use holdpoint_core::{Call, CallState, Decision, Hold, HoldStatus, Thread};
use holdpoint_runtime::store::{HoldCounts, HoldOrder, HoldQuery, ThreadQuery};
use holdpoint_runtime::views;

use super::page::{PAGE_SIZE, Page, PageRequest, Pager, link};
use super::text::{self, Markup};
use super::{icon, labels, values};
use crate::decision::parse_hold_id;
use crate::error::ApiError;
use crate::extract::Query;

/// The first tab. It has the open holds that wait for the viewer.
const MINE: (&str, Option<HoldStatus>) = ("mine", Some(HoldStatus::Open));
const FILTERS: [&str; 4] = ["kind", "agent", "tool", "rule"];
const ORDERS: [(&str, HoldOrder); 3] =
    [("urgent", HoldOrder::Urgent), ("oldest", HoldOrder::Oldest), ("newest", HoldOrder::Newest)];

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox<'a> {
    page: &'a Page,
    rows: Vec<Markup>,
    tab: &'a str,
    /// Whether the tab has only open holds.
    is_open: bool,
    counts: HoldCounts,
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
    render(&request, &query).await.unwrap_or_else(|error| request.page.respond(Err(error)))
}

async fn render(PageRequest { scope, page }: &PageRequest, query: &Query) -> Result<Response, ApiError> {
    let tab = query.get("status", "mine, all, or a hold's status", |text| {
        let statuses = HoldStatus::ALL.map(|status| (status.name(), Some(status)));
        statuses.into_iter().chain([MINE, ("all", None)]).find(|(name, _)| *name == text)
    })?;
    let (tab, status) = tab.unwrap_or(MINE);
    let [urgent, _, newest] = ORDERS;
    let order = query.get("order", "urgent, oldest or newest", |text| {
        ORDERS.into_iter().find(|(name, _)| *name == text)
    })?;
    let is_open = status == Some(HoldStatus::Open);
    let (order_name, order) = order.unwrap_or(if is_open { urgent } else { newest });
    let after = query.get("after", "a hold's id", parse_hold_id)?;
    let filters = FILTERS.map(|key| page.trimmed_param(key));
    let is_filtered = filters.iter().any(Option::is_some);
    let ([kind, agent, tool, rule], limit) = (filters, PAGE_SIZE + 1);
    let query = HoldQuery { status, thread: None, kind, agent, tool, rule, order, after, limit };
    let mut ids = if tab == MINE.0 { scope.holds_for_me(query).await? } else { scope.holds(query).await? };
    let pager = page.paginate(&mut ids, ToString::to_string);
    // A later page that has been cleared must not hide those before it.
    if let Some(first) = pager.first.as_ref().filter(|_| ids.is_empty()) {
        return Ok(Redirect::to(first).into_response());
    }
    let is_first_run = ids.is_empty()
        && is_open
        && scope.threads(ThreadQuery { status: None, after: None, limit: 1 }).await?.is_empty();
    let rows = scope.view_holds_as(&ids, |thread, view| row(page, thread, &view, is_open)).await?;
    let inbox = Inbox {
        page,
        rows: rows.into_iter().flatten().collect(),
        tab,
        is_open,
        counts: scope.count_holds().await?,
        order: order_name,
        agents: scope.catalog().agents().keys().map(String::as_str).collect(),
        pager,
        is_filtered,
        is_first_run,
    };
    Ok(page.respond(Ok(inbox.to_string())))
}

impl Inbox<'_> {
    /// Each with its `status`, its name and its count.
    fn tabs(&self) -> [(&str, &str, String); 5] {
        let more = if self.counts.for_me >= HoldCounts::MOST_FOR_ME.into() { "+" } else { "" };
        [
            (MINE.0, "For me", text::grouped(self.counts.for_me) + more),
            ("open", "Waiting", text::grouped(self.counts.open)),
            ("decided", "Decided", String::new()),
            ("expired", "Expired", String::new()),
            ("all", "All", String::new()),
        ]
    }

    /// The address of a tab, with the filters that are set.
    fn link_to(&self, tab: &str) -> String {
        let kept = FILTERS.into_iter().filter_map(|key| Some((key, self.page.param(key)?)));
        link("/", (tab != MINE.0).then(|| ("status", tab.to_owned())).into_iter().chain(kept))
    }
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
