//! Lists and exports the audit trail.

use std::convert::identity;
use std::pin::Pin;

use axum::Json;
use axum::body::Body;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use holdpoint_core::{CallId, HoldId, ThreadId, Timestamp};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::services::audit::{self, AuditEntry, Checkpoint};
use holdpoint_runtime::store::AuditQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::audit_csv;
use super::openapi::Api;
use super::page::{Page, Paging};
use super::params::{Choice, Ordinal, Param};
use crate::access::Auditor;
use crate::error::ApiError;
use crate::extract::Filters;

const JSON_LINES: &str = "application/jsonl";

/// An export is sent in pieces of about this size.
const CHUNK_BYTES: usize = 64 << 10;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/audit", "listAudit", list)
        .summary("List each call, and who or what decided it")
        .query::<AuditFilters>()
        .query::<Paging>()
        .reply::<Page<AuditEntry, i64>>("200", "One page.");
    api.route(Method::GET, "/audit/export", "exportAudit", export)
        .summary("Export every entry that matches")
        .query::<AuditFilters>()
        .query::<ExportOptions>()
        .stream::<AuditEntry>(JSON_LINES, "One entry a line. A failure on the way breaks the connection.");
    api.route(Method::GET, "/audit/checkpoints", "listAuditCheckpoints", checkpoints)
        .summary("Seal the audit trail, and give its latest checkpoints")
        .reply::<Checkpoints>("200", "Keep them where the store's operators cannot change them.");
    api.route(Method::GET, "/audit/keys", "listAuditKeys", keys)
        .summary("List the public keys that this node has on file for the audit trail")
        .reply::<KeySet>("200", "A JWK Set. The first is the key that this node signs with.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct AuditFilters {
    /// Only those that have this text in an argument, an answer, an id or a name, whatever its letter case.
    q: Param<String>,
    /// Only those about this call.
    call_id: Param<CallId>,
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
    /// Which come first. The default is the newest.
    order: Param<Order>,
    /// Only those that the list has after the entry with this id.
    after: Param<Ordinal>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ExportOptions {
    /// The default is JSON Lines. `signed` is the whole trail with its signatures, for `holdpoint audit verify`.
    format: Param<Format>,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Newest,
    Oldest,
}

impl Choice for Order {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        [("newest", Self::Newest), ("oldest", Self::Oldest)].into_iter()
    }
}

#[derive(Clone, Copy)]
enum Format {
    JsonLines,
    Csv,
    Signed,
}

impl Choice for Format {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        [("jsonl", Self::JsonLines), ("csv", Self::Csv), ("signed", Self::Signed)].into_iter()
    }
}

/// A misspelt one would match nothing, which an auditor could take for an answer.
struct Action(&'static str);

impl Choice for Action {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let decisions = ["approve", "deny", "substitute", "revise", "answer", "retry", "abandon"];
        let others = [
            "allow", "refuse", "preview", "escalate", "expire", "reuse", "revoke", "cancel", "move",
            "import", "delete", "erase",
        ];
        let without_thread = [
            "freeze",
            "unfreeze",
            "create_key",
            "revoke_key",
            "mcp_login",
            "mcp_logout",
            "store_in_doubt",
            "store_confirmed",
            "store_rewound",
        ];
        let configuration = ["load_config", "reload_config", "refuse_config"];
        decisions
            .into_iter()
            .chain(others)
            .chain(without_thread)
            .chain(configuration)
            .map(|name| (name, Self(name)))
    }
}

impl AuditFilters {
    fn into_query(self, limit: u32) -> AuditQuery {
        AuditQuery {
            thread: self.thread_id.0,
            hold: self.hold_id.0,
            call: self.call_id.0,
            text: self.q.0,
            is_oldest_first: self.order.0 == Some(Order::Oldest),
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
    Filters(options): Filters<ExportOptions>,
) -> Result<Response, ApiError> {
    let query = filters.into_query(0);
    let (is_whole, entries) = (query == AuditQuery::default(), audit::stream(&scope, query)?);
    match options.format.0.unwrap_or(Format::JsonLines) {
        Format::JsonLines => {
            download(JSON_LINES, "audit.jsonl", entries.map_ok(|entry| json_line(&entry)).boxed()).await
        }
        Format::Signed if is_whole => {
            let lines = audit::export(&scope).await?.map_ok(|line| json_line(&line));
            download(JSON_LINES, "audit-signed.jsonl", lines.boxed()).await
        }
        Format::Signed => Err(ApiError::invalid(
            "format",
            "only a whole trail can be verified, so `signed` takes no filter",
        )),
        Format::Csv => {
            let rows =
                stream::iter([Ok(audit_csv::header())]).chain(entries.map_ok(|entry| audit_csv::row(&entry)));
            download("text/csv; charset=utf-8", "audit.csv", rows.boxed()).await
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditCheckpoints")]
struct Checkpoints {
    data: Vec<Checkpoint>,
}

async fn checkpoints(Auditor(scope): Auditor) -> Result<Json<Checkpoints>, ApiError> {
    Ok(Json(Checkpoints { data: audit::checkpoints(&scope).await? }))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditKeys")]
struct KeySet {
    keys: Vec<Jwk>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Jwk {
    kty: &'static str,
    crv: &'static str,
    /// The same as `x`.
    kid: String,
    x: String,
}

async fn keys(Auditor(scope): Auditor) -> Result<Json<KeySet>, ApiError> {
    let keys = audit::public_keys(&scope)?.into_iter().map(|key| key.to_string());
    Ok(Json(KeySet { keys: keys.map(|x| Jwk { kty: "OKP", crv: "Ed25519", kid: x.clone(), x }).collect() }))
}

fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("its keys are strings");
    line.push(b'\n');
    line
}

type Lines = Pin<Box<dyn Stream<Item = Result<Vec<u8>, Fault>> + Send>>;

async fn download(media_type: &str, name: &str, lines: Lines) -> Result<Response, ApiError> {
    let mut chunks = Box::pin(stream::try_unfold(Some(lines), next_chunk));
    // The first is read while a failure can still have a status.
    let first = chunks.try_next().await?;
    let rest =
        chunks.inspect_err(|fault| tracing::error!("an export of the audit trail was cut off: {fault}"));
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, Body::from_stream(stream::iter(first.map(Ok)).chain(rest))).into_response())
}

async fn next_chunk(lines: Option<Lines>) -> Result<Option<(Vec<u8>, Option<Lines>)>, Fault> {
    let (Some(mut lines), mut chunk) = (lines, Vec::new()) else { return Ok(None) };
    while let Some(line) = lines.try_next().await? {
        if chunk.is_empty() {
            chunk = line
        } else {
            chunk.extend(line)
        }
        if chunk.len() >= CHUNK_BYTES {
            return Ok(Some((chunk, Some(lines))));
        }
    }
    Ok(Some((chunk, None)))
}
