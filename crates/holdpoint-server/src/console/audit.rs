//! The audit trail, with a link that exports what its filters match.

use askama::Template;
use axum::response::Response;
use holdpoint_core::{Arguments, Decision, Timestamp};
use holdpoint_runtime::services::audit::{self, AuditEntry, Content};
use holdpoint_runtime::store::AuditQuery;
use holdpoint_runtime::views::read_decision;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::budget::Budget;
use super::page::{PAGE_SIZE, Page, PageRequest, Pager, Rendered, link};
use super::text::{self, Markup};
use super::values::{self, Change};
use super::{icon, labels};
use crate::access::Auditor;
use crate::decision::parse_hold_id;
use crate::error::ApiError;
use crate::extract::Query;

const DAY: &str = "a day, as 2030-01-31";

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    page: &'a Page,
    rows: Vec<(i64, Markup)>,
    /// As the export takes them.
    filters: Vec<(&'a str, String)>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "audit_row.html")]
struct AuditRow {
    entry: AuditEntry,
    content: Content,
    decision: Option<Decision>,
    asked: Option<Arguments>,
    /// `None` if the entry is too large to show.
    changes: Option<Vec<Change>>,
}

pub(super) async fn list(request: PageRequest, auditor: Result<Auditor, ApiError>, query: Query) -> Response {
    request.page.respond(render(&request.page, auditor, &query).await)
}

async fn render(page: &Page, auditor: Result<Auditor, ApiError>, query: &Query) -> Rendered {
    let Auditor(scope) = auditor?;
    let since = query.get("from", DAY, |text| start_of(text.parse().ok()?))?;
    let until = query.get("to", DAY, |text| start_of(text.parse::<Date>().ok()?.tomorrow().ok()?))?;
    let query = AuditQuery {
        thread: query.get("thread_id", "a thread's id", |text| text.parse().ok())?,
        hold: query.get("hold_id", "a hold's id", parse_hold_id)?,
        principal: page.param("principal"),
        action: page.param("action"),
        tool: page.param("tool"),
        rule: page.param("rule"),
        since,
        until,
        after: query.get("after", "an entry's id", |text| text.parse().ok())?,
        limit: PAGE_SIZE + 1,
    };
    let mut rows = audit::list(&scope, query, |entry| (entry.id, row(entry))).await?;
    let pager = page.paginate(&mut rows, |(id, _)| id.to_string());
    let texts = ["thread_id", "hold_id", "principal", "action", "tool", "rule"].into_iter();
    let texts = texts.filter_map(|key| Some((key, page.param(key)?)));
    let times = [("since", since), ("until", until)].into_iter();
    let filters = texts.chain(times.filter_map(|(key, time)| Some((key, text::instant(&time?))))).collect();
    Ok(AuditPage { page, rows, filters, pager }.to_string())
}

fn start_of(day: Date) -> Option<Timestamp> {
    Some(Timestamp(format!("{day}T00:00:00Z").parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}

fn row(mut entry: AuditEntry) -> Markup {
    let mut budget = Budget::AUDIT_ENTRY;
    let fits = budget.take(&entry);
    let mut content = entry.content.take().unwrap_or_default();
    let decision = content.decision.as_ref().and_then(|decision| read_decision(&json!(decision)).ok());
    let asked = content.requested_arguments.take().and_then(|asked| serde_json::from_value(asked).ok());
    let changes =
        fits.and_then(|()| values::edits(&asked.clone().unwrap_or_default(), decision.as_ref(), &mut budget));
    text::render(AuditRow { entry, content, decision, asked, changes })
}
