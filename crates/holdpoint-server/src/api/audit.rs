//! Lists and exports the audit trail.

use std::convert::identity;

use axum::Json;
use axum::body::Body;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use holdpoint_core::{HoldId, ThreadId, Timestamp};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::services::audit::{self, AuditEntry};
use holdpoint_runtime::store::AuditQuery;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::{Choice, Ordinal, Param};
use crate::access::Auditor;
use crate::error::ApiError;
use crate::extract::Filters;

const JSON_LINES: &str = "application/jsonl";

/// How many entries an export has in memory at a time.
const EXPORT_BATCH: u32 = 100;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/audit", "listAudit", list)
        .summary("List who decided what, newest first")
        .query::<AuditFilters>()
        .query::<Paging>()
        .reply::<Page<AuditEntry, i64>>("200", "One page.");
    api.route(Method::GET, "/audit/export", "exportAudit", export)
        .summary("Export every entry that matches, newest first")
        .query::<AuditFilters>()
        .stream::<AuditEntry>(JSON_LINES, "One entry a line. A failure on the way breaks the connection.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct AuditFilters {
    /// Only those about this thread.
    thread_id: Param<ThreadId>,
    /// Only those about this hold.
    hold_id: Param<HoldId>,
    /// Only what this principal did.
    principal: Param<String>,
    /// Only those with this action.
    action: Param<Action>,
    /// Only those about this `server/tool`.
    tool: Param<String>,
    /// Only those under this rule.
    rule: Param<String>,
    /// Only those at or after this time.
    since: Param<Timestamp>,
    /// Only those before this time.
    until: Param<Timestamp>,
    /// Only those older than the entry with this id.
    after: Param<Ordinal>,
}

/// A misspelt one would match nothing, which an auditor could take for an answer.
struct Action(&'static str);

impl Choice for Action {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let decisions = ["approve", "deny", "substitute", "revise", "answer", "retry", "abandon"];
        let others = ["expire", "reuse", "revoke", "cancel", "move", "import", "erase"];
        let without_thread =
            ["create_key", "revoke_key", "store_in_doubt", "store_confirmed", "store_rewound"];
        decisions.into_iter().chain(others).chain(without_thread).map(|name| (name, Self(name)))
    }
}

impl AuditFilters {
    fn into_query(self, limit: u32) -> AuditQuery {
        AuditQuery {
            thread: self.thread_id.0,
            hold: self.hold_id.0,
            principal: self.principal.0,
            action: self.action.0.map(|action| action.0.into()),
            tool: self.tool.0,
            rule: self.rule.0,
            since: self.since.0,
            until: self.until.0,
            after: self.after.0.map(|id| id.0 as i64),
            limit,
        }
    }
}

async fn list(
    Auditor(scope): Auditor,
    Filters(filters): Filters<AuditFilters>,
    Filters(paging): Filters<Paging>,
) -> Result<Json<Page<AuditEntry, i64>>, ApiError> {
    Ok(Json(
        paging
            .cut(audit::list(&scope, filters.into_query(paging.probe()), identity).await?, |entry| entry.id),
    ))
}

async fn export(
    Auditor(scope): Auditor,
    Filters(filters): Filters<AuditFilters>,
) -> Result<Response, ApiError> {
    // The first batch is read while a failure can still have a status.
    let (first, rest) = read_lines(&scope, filters.into_query(EXPORT_BATCH)).await?;
    let rest = stream::try_unfold((scope, rest), async |(scope, query)| {
        let Some(query) = query else { return Ok(None) };
        let (lines, rest) = read_lines(&scope, query)
            .await
            .inspect_err(|fault| tracing::error!("an export of the audit trail was cut off: {fault}"))?;
        Ok::<_, Fault>(Some((lines, (scope, rest))))
    });
    let headers = [
        (header::CONTENT_TYPE, JSON_LINES),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"audit.jsonl\""),
    ];
    Ok((headers, Body::from_stream(stream::iter([Ok(first)]).chain(rest))).into_response())
}

/// One batch, and the query for the next if there may be one.
async fn read_lines(scope: &Scope, query: AuditQuery) -> Result<(String, Option<AuditQuery>), Fault> {
    let entries = audit::list(scope, query.clone(), identity).await?;
    let last = entries.last().filter(|_| entries.len() == query.limit as usize);
    let lines =
        entries.iter().map(|entry| serde_json::to_string(entry).expect("its keys are strings") + "\n");
    Ok((lines.collect(), last.map(|last| AuditQuery { after: Some(last.id), ..query })))
}
