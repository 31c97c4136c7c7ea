//! Server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use holdpoint_runtime::base::limits::Slot;
use serde_json::Value;

/// Well under the idle timeouts that proxies have by default.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// A chunk is sent once it has this size, though more may be ready.
pub(crate) const CHUNK_BYTES: usize = 16 << 10;

/// Sends chunks of whole frames, and a comment during each long silence. It keeps its slot until it ends.
pub(crate) fn respond(slot: Slot, frames: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    let chunks = stream::unfold((Box::pin(frames), slot), async |(mut frames, slot)| {
        let chunk = tokio::time::timeout(KEEP_ALIVE, frames.next())
            .await
            .unwrap_or_else(|_| Some(b":\n\n".into()))?;
        Some((Ok::<_, Infallible>(chunk), (frames, slot)))
    });
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(chunks)).into_response()
}

/// One named event. JSON has no raw line break, so its data cannot end the frame early.
pub(crate) fn event(name: &str, data: &Value) -> Vec<u8> {
    format!("event: {name}\ndata: {data}\n\n").into_bytes()
}
