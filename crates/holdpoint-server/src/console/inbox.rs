//! The list of holds.

use axum::response::Response;
use holdpoint_core::{HoldStatus, Thread};
use holdpoint_runtime::store::{HoldOrder, HoldQuery, ThreadQuery};
use holdpoint_runtime::views::Hold;
use minijinja::{Value, context};

use super::visit::{Found, PAGE_SIZE, Visit, word};
use super::{card, values};
use crate::decision::parse_hold_id;
use crate::extract::Query;

const ORDERS: [(&str, HoldOrder); 3] =
    [("urgent", HoldOrder::Urgent), ("oldest", HoldOrder::Oldest), ("newest", HoldOrder::Newest)];

pub(super) async fn list(visit: Visit, query: Query) -> Response {
    visit.render("inbox.html", find(&visit, &query).await)
}

async fn find(visit: &Visit, query: &Query) -> Found {
    let app = &visit.app;
    let status = query.get("status", "a hold's status, or all", |text| {
        let status = HoldStatus::ALL.into_iter().find(|status| status.name() == text);
        (status.is_some() || text == "all").then_some(status)
    })?;
    let status = status.unwrap_or(Some(HoldStatus::Open));
    let [urgent, _, newest] = ORDERS;
    let order = query.get("order", "urgent, oldest or newest", |text| {
        ORDERS.into_iter().find(|(name, _)| *name == text)
    })?;
    let (order_name, order) = order.unwrap_or(if status == Some(HoldStatus::Open) { urgent } else { newest });
    let mut ids = app
        .holds(HoldQuery {
            status,
            kind: word(query, "kind"),
            agent: word(query, "agent"),
            tool: word(query, "tool"),
            rule: word(query, "rule"),
            order,
            after: query.get("after", "a hold's id", parse_hold_id)?,
            limit: PAGE_SIZE + 1,
            ..HoldQuery::default()
        })
        .await?;
    let pages = visit.paginate(&mut ids, ToString::to_string);
    let is_first_run =
        ids.is_empty() && app.threads(ThreadQuery { status: None, after: None, limit: 1 }).await?.is_empty();
    let rows = app
        .view_holds_as(&ids, |thread, hold| context! { mishap => mishap(thread, &hold), ..row(&hold) })
        .await?;
    Ok(context! {
        rows,
        status => status.map_or("all", HoldStatus::name),
        order => order_name,
        agents => app.catalog().agents().keys().collect::<Vec<_>>(),
        pages,
        is_first_run,
    })
}

/// What went wrong with a call after it was approved, lest its row be read as saying that it ran.
fn mishap(thread: &Thread, hold: &Hold) -> Option<&'static str> {
    hold.decision().filter(|decision| ["approve", "retry"].contains(&decision.action()))?;
    let id = parse_hold_id(&hold.id().to_string())?;
    let outcome = thread.hold(id)?.1.outcome()?;
    outcome.output().is_error.then(|| card::label(outcome))
}

/// A decided call is listed with the arguments that were approved.
pub(super) fn row(hold: &Hold) -> Value {
    let shown = serde_json::json!(hold);
    let glance = shown["decision"].get("arguments").or(hold.arguments()).map(values::glance);
    context! { hold => values::abridged(shown), glance }
}
