//! The live feed of holds.

use std::time::Duration;

use axum::http::Method;
use axum::response::Response;
use futures_util::{FutureExt, StreamExt, stream};
use holdpoint_core::{HoldId, ThreadId};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::engine::{HoldChanges, Scope};
use holdpoint_runtime::views::Hold;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::openapi::Api;
use super::params::{Param, UpTo};
use crate::access::Reviewer;
use crate::error::ApiError;
use crate::extract::Filters;
use crate::sse;

/// Credentials are checked when a stream opens, so this is how long one can outlive them.
const MAX_SECONDS: u64 = 60;

/// How many of the changes that have piled up are read together.
const MAX_BATCH: usize = 64;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::GET, "/holds/events", "watchHolds", watch)
        .class(RequestClass::Review)
        .summary("Follow the holds that the caller may see")
        .query::<FeedFilters>()
        .stream::<HoldEvent>("text/event-stream", "Server-sent events, for a minute at most.");
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct FeedFilters {
    /// Only the holds of this thread.
    thread_id: Param<ThreadId>,
    /// When to end the stream. The default is also the most.
    seconds: Param<UpTo<MAX_SECONDS>>,
}

/// An event's name and its data.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
enum HoldEvent {
    /// No change is missed from now on, so this is the time to list.
    Ready {},
    /// A hold has opened, had a vote or closed. This is how it stands now.
    Hold(Box<Hold>),
    /// A hold has gone with its thread.
    Erased { id: String },
    /// Changes were missed, so list again.
    Resync {},
}

impl HoldEvent {
    fn frame(self) -> Vec<u8> {
        let event = json!(self);
        sse::event(event["event"].as_str().unwrap_or_default(), &event["data"])
    }
}

async fn watch(
    Reviewer(scope): Reviewer,
    Filters(filters): Filters<FeedFilters>,
) -> Result<Response, ApiError> {
    let slot = scope.admit_stream()?;
    let lifetime = Duration::from_secs(filters.seconds.0.map_or(MAX_SECONDS, |seconds| seconds.0));
    let (node, timeout) = (scope.clone(), tokio::time::sleep(lifetime));
    let end = async move {
        tokio::select! {
            () = node.stopping() => {}
            () = timeout => {}
        }
    };
    let feed = Feed { changes: scope.hold_changes(), scope, thread: filters.thread_id.0 };
    let changes = stream::unfold(feed, async |mut feed| Some((feed.next().await, feed)));
    let events = stream::iter([HoldEvent::Ready {}]).chain(changes.flat_map(stream::iter).take_until(end));
    Ok(sse::respond(slot, events.map(HoldEvent::frame)))
}

struct Feed {
    scope: Scope,
    changes: HoldChanges,
    thread: Option<ThreadId>,
}

impl Feed {
    async fn next(&mut self) -> Vec<HoldEvent> {
        let Some(ids) = self.changed().await else { return vec![HoldEvent::Resync {}] };
        let Ok(holds) = self.scope.view_holds(&ids).await else { return vec![HoldEvent::Resync {}] };
        let mut holds = holds.into_iter().peekable();
        let event = |id: String| match holds.next_if(|hold| hold.id().to_string() == id) {
            Some(hold) => HoldEvent::Hold(Box::new(hold)),
            None => HoldEvent::Erased { id },
        };
        ids.iter().map(HoldId::to_string).map(event).collect()
    }

    /// Waits for a change, and takes those behind it too, since a batch's holds share one read of their log.
    async fn changed(&mut self) -> Option<Vec<HoldId>> {
        let mut ids = Vec::new();
        while ids.len() < MAX_BATCH {
            let id = if ids.is_empty() {
                self.changes.next().await?
            } else {
                let Some(id) = self.changes.next().now_or_never() else { break };
                id?
            };
            if self.thread.is_none_or(|thread| thread == id.thread()) && !ids.contains(&id) {
                ids.push(id);
            }
        }
        Some(ids)
    }
}
