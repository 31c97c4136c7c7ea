//! The audit trail, with a link that exports what its filters match.

use axum::response::Response;
use holdpoint_core::Timestamp;
use holdpoint_runtime::services::audit;
use holdpoint_runtime::services::audit::AuditEntry;
use holdpoint_runtime::store::AuditQuery;
use jiff::civil::Date;
use minijinja::{Value, context};
use serde_json::json;

use super::room::Room;
use super::visit::{Found, PAGE_SIZE, Visit, link, word};
use super::{text, values};
use crate::access::Auditor;
use crate::decision::parse_hold_id;
use crate::error::ApiError;
use crate::extract::Query;

const DAY: &str = "a day, as 2030-01-31";

pub(super) async fn list(visit: Visit, auditor: Result<Auditor, ApiError>, query: Query) -> Response {
    visit.render("audit.html", find(&visit, auditor, &query).await)
}

async fn find(visit: &Visit, auditor: Result<Auditor, ApiError>, query: &Query) -> Found {
    let Auditor(app) = auditor?;
    let since = query.get("from", DAY, |text| start_of(text.parse().ok()?))?;
    let until = query.get("to", DAY, |text| start_of(text.parse::<Date>().ok()?.tomorrow().ok()?))?;
    let mut entries = audit::list(
        &app,
        AuditQuery {
            thread: query.get("thread_id", "a thread's id", |text| text.parse().ok())?,
            hold: query.get("hold_id", "a hold's id", parse_hold_id)?,
            principal: word(query, "principal"),
            action: word(query, "action"),
            tool: word(query, "tool"),
            rule: word(query, "rule"),
            since,
            until,
            after: query.get("after", "an entry's id", |text| text.parse().ok())?,
            limit: PAGE_SIZE + 1,
        },
        |entry| (entry.id, row(&entry)),
    )
    .await?;
    let pages = visit.paginate(&mut entries, |(id, _)| id.to_string());
    let words =
        ["thread_id", "hold_id", "principal", "action", "tool", "rule"].map(|key| (key, word(query, key)));
    let times =
        [("since", since), ("until", until)].map(|(key, time)| (key, time.map(|time| text::instant(time.0))));
    let filters: Vec<_> =
        words.into_iter().chain(times).filter_map(|(key, value)| Some((key, value?))).collect();
    Ok(context! {
        rows => entries.into_iter().map(|(_, row)| row).collect::<Value>(),
        is_filtered => !filters.is_empty(),
        export => link("/api/v1/audit/export", filters),
        pages,
    })
}

fn start_of(day: Date) -> Option<Timestamp> {
    Some(Timestamp(format!("{day}T00:00:00Z").parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}

fn row(entry: &AuditEntry) -> Value {
    let entry = json!(entry);
    let content = content(&entry).unwrap_or_else(|| context! { is_too_large => true });
    context! { entry => values::abridged(entry), ..content }
}

fn content(entry: &serde_json::Value) -> Option<Value> {
    let mut room = Room::AUDIT_ENTRY;
    room.take(entry)?;
    let (decision, asked) = (&entry["decision"], &entry["requested_arguments"]);
    let outline = |value: &serde_json::Value| (!value.is_null()).then(|| values::outline(value));
    let changes = match decision.get("arguments") {
        Some(edited) => Some(values::changes(asked, edited, &mut room)?),
        None => None,
    };
    Some(context! {
        ran => outline(&entry["arguments"]),
        asked => outline(asked),
        detail => outline(&entry["detail"]),
        answer => context! {
            decision,
            changes,
            value => decision.get("value").map(values::outline),
        },
    })
}
