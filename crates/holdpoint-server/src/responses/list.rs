//! `GET /v1/responses`, the list of responses as OGX has it.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::{IntoResponse, Response};
use holdpoint_core::{RunId, ThreadId};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{Follower, Scope};
use holdpoint_runtime::store::RunQuery;
use serde::Serialize;
use serde_json::value::RawValue;

use super::ogx::Dialect;
use super::projection::Projection;
use super::{ids, listing};
use crate::error::{ApiError, is_unknown_id};
use crate::extract::Query;

const DEFAULT_LIMIT: u32 = 50;

/// A page of more than one response ends early rather than grow past this.
const MAX_PAGE_BYTES: usize = 8 << 20;

const CURSOR: &str = "the id of one of your stored responses";

#[derive(Serialize)]
struct List {
    object: &'static str,
    data: Vec<Box<RawValue>>,
    /// OGX's client takes no null for these two.
    first_id: String,
    last_id: String,
    has_more: bool,
}

pub(super) async fn list(scope: &Scope, query: &Query, dialect: Dialect) -> Result<Response, ApiError> {
    if query.get("before", CURSOR, |_| Some(()))?.is_some() {
        return Err(ApiError::unsupported(
            "before",
            "`before` in this list; use `after` with the opposite `order`",
        ));
    }
    let limit = query.limit()?.unwrap_or(DEFAULT_LIMIT);
    let query = RunQuery {
        model: query.get("model", "a name", |name| Some(name.into()))?,
        is_oldest_first: listing::is_ascending(query)?,
        after: query.get("after", CURSOR, |id| RunId::parse_with_prefix(id, ids::RESPONSE))?,
        limit: limit + 1,
    };
    let runs = scope
        .runs(&query)
        .await?
        .ok_or_else(|| ApiError::invalid("after", format_args!("expected {CURSOR}")))?;
    let mut page = Page { shown: BTreeMap::new(), bytes: 0, end: runs.len().min(limit as usize) };
    let mut threads = Vec::<(ThreadId, Vec<_>)>::new();
    for (place, &run) in runs[..page.end].iter().enumerate() {
        match threads.iter_mut().find(|(thread, _)| *thread == run.thread()) {
            Some((_, own)) => own.push((place, run)),
            None => threads.push((run.thread(), vec![(place, run)])),
        }
    }
    for (_, mut own) in threads {
        if !query.is_oldest_first {
            own.reverse();
        }
        page.add_thread(scope, own, dialect).await?;
    }
    let spell = |run: Option<&RunId>| run.map(|run| run.with_prefix(ids::RESPONSE)).unwrap_or_default();
    let list = List {
        object: "list",
        first_id: spell(runs[..page.end].first()),
        last_id: spell(runs[..page.end].last()),
        has_more: runs.len() > page.end,
        data: page.shown.into_values().collect(),
    };
    Ok(Json(list).into_response())
}

struct Page {
    /// By their places in the list.
    shown: BTreeMap<usize, Box<RawValue>>,
    bytes: usize,
    /// The first place that it has no room for.
    end: usize,
}

impl Page {
    /// `runs` are oldest first, so that one pass over the thread's log shows them all.
    async fn add_thread(
        &mut self,
        scope: &Scope,
        runs: Vec<(usize, RunId)>,
        dialect: Dialect,
    ) -> Result<(), Fault> {
        let mut follower = None::<Follower>;
        for (place, run) in runs {
            if place >= self.end {
                continue;
            }
            let shown = async {
                let watch = match follower.take().and_then(|follower| follower.move_to(run).ok()) {
                    Some(watch) => watch,
                    None => scope.follow(run).await?,
                };
                Projection::new(watch, dialect).into_listed().await
            };
            match shown.await {
                Ok((response, next)) => {
                    follower = Some(next);
                    self.add(place, response);
                }
                // It was deleted just now.
                Err(fault) if is_unknown_id(&fault) => {}
                // A thread that cannot be read, or has just been moved, must not hide the others.
                Err(fault) if fault.is_unreadable() || matches!(fault, Fault::Refused(_)) => break,
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn add(&mut self, place: usize, response: Box<RawValue>) {
        self.bytes += response.get().len();
        self.shown.insert(place, response);
        while self.bytes > MAX_PAGE_BYTES
            && self.shown.len() > 1
            && let Some((place, last)) = self.shown.pop_last()
        {
            (self.bytes, self.end) = (self.bytes - last.get().len(), place);
        }
    }
}
