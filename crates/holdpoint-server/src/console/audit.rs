//! The audit trail, with a link that exports what its filters match.

use askama::Template;
use axum::response::Response;
use holdpoint_core::{Arguments, Decision, ThreadId};
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::services::audit::{self, AuditEntry, Content, PublicKey};
use holdpoint_runtime::store::AuditQuery;
use holdpoint_runtime::views::read_decision;
use serde_json::{Value, json};

use super::budget::Budget;
use super::page::{PAGE_SIZE, Page, PageRequest, Pager, Rendered, link};
use super::text::{self, Markup};
use super::values::{self, Change};
use super::{days, icon, labels, preview};
use crate::access::Auditor;
use crate::decision::parse_hold_id;
use crate::error::ApiError;
use crate::extract::Query;

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    page: &'a Page,
    rows: Vec<(i64, Markup)>,
    /// As the export takes them.
    filters: Vec<(&'a str, String)>,
    pager: Pager,
    signing_key: PublicKey,
    /// The one thread that the page is about, if the viewer may erase it.
    erasable: Option<ThreadId>,
}

#[derive(Template)]
#[template(path = "audit_row.html")]
struct AuditRow {
    entry: AuditEntry,
    content: Content,
    decision: Option<Decision>,
    /// The reason that came with it, unless that is a denial's own.
    reason: Option<String>,
    asked: Option<Arguments>,
    /// `None` if the entry is too large to show.
    changes: Option<Vec<Change>>,
}

impl AuditRow {
    /// Enough of its arguments to tell it from other calls to the same tool.
    fn glance(&self) -> Option<Markup> {
        let ran = self.content.arguments.as_ref().and_then(|ran| serde_json::from_value(json!(ran)).ok());
        let arguments: Option<&Arguments> = ran.as_ref().or(self.edit()).or(self.asked.as_ref());
        arguments.filter(|arguments| !arguments.is_empty()).map(values::glance)
    }

    fn edit(&self) -> Option<&Arguments> {
        self.decision.as_ref()?.edit().filter(|edit| Some(*edit) != self.asked.as_ref())
    }

    /// Who did it, if no person did.
    fn unnamed(&self) -> &'static str {
        match &*self.entry.action {
            "allow" | "preview" | "escalate" => "The rules",
            "refuse" if self.entry.rule.is_some() && self.entry.hold_id.is_none() => "The rules",
            "delete" | "erase" => "Retention",
            _ => "Nobody",
        }
    }
}

impl AuditPage<'_> {
    /// The same filters, but that a name is searched for, which also finds a part of one.
    fn search_instead(&self) -> Option<(String, String)> {
        let (key, text) = ["principal", "tool", "rule"]
            .into_iter()
            .find_map(|key| Some((key, self.page.trimmed_param(key)?)))?;
        let kept = ["thread_id", "hold_id", "principal", "action", "tool", "rule", "from", "to"].into_iter();
        let kept = kept.filter(|each| *each != key).filter_map(|key| Some((key, self.page.param(key)?)));
        Some((link("/audit", kept.chain([("q", text.clone())])), text))
    }

    fn export_link(&self, format: &str) -> String {
        link("/api/v1/audit/export", self.filters.iter().cloned().chain([("format", format.into())]))
    }
}

pub(super) async fn list(request: PageRequest, auditor: Result<Auditor, ApiError>, query: Query) -> Response {
    request.page.respond(render(&request.page, auditor, &query).await)
}

async fn render(page: &Page, auditor: Result<Auditor, ApiError>, query: &Query) -> Rendered {
    let Auditor(scope) = auditor?;
    let (since, until) = days::span(query)?;
    let query = AuditQuery {
        thread: query.get("thread_id", "a thread's id", |text| text.parse().ok())?,
        hold: query.get("hold_id", "a hold's id", parse_hold_id)?,
        text: page.param("q"),
        principal: page.trimmed_param("principal"),
        action: page.param("action"),
        tool: page.trimmed_param("tool"),
        rule: page.trimmed_param("rule"),
        since,
        until,
        after: query.get("after", "an entry's id", |text| text.parse().ok())?,
        limit: PAGE_SIZE + 1,
        ..AuditQuery::default()
    };
    let thread = query.thread.filter(|_| page.viewer.has(Role::Admin));
    let mut rows = audit::list(&scope, query, |entry| (entry.id, row(entry))).await?;
    let pager = page.paginate(&mut rows, |(id, _)| id.to_string());
    let texts = ["q", "thread_id", "hold_id", "principal", "action", "tool", "rule"].into_iter();
    let texts = texts.filter_map(|key| Some((key, page.trimmed_param(key)?)));
    let times = [("since", since), ("until", until)].into_iter();
    let filters = texts.chain(times.filter_map(|(key, time)| Some((key, text::instant(&time?))))).collect();
    let erasable = thread.filter(|_| !rows.is_empty());
    Ok(AuditPage { page, rows, filters, pager, signing_key: audit::signing_key(&scope), erasable }
        .to_string())
}

fn row(mut entry: AuditEntry) -> Markup {
    let mut budget = Budget::AUDIT_ENTRY;
    let fits = budget.take(&entry);
    let mut content = entry.content.take().unwrap_or_default();
    let (decision, reason) =
        content.decision.as_ref().and_then(|decision| read_decision(&json!(decision)).ok()).unzip();
    let asked = content.requested_arguments.take().and_then(|asked| serde_json::from_value(asked).ok());
    let changes =
        fits.and_then(|()| values::edits(&asked.clone().unwrap_or_default(), decision.as_ref(), &mut budget));
    text::render(AuditRow { entry, content, decision, reason: reason.flatten(), asked, changes })
}
