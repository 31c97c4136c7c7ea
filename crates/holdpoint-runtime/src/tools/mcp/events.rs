//! Server-sent events, bounded in size and in how soon they may ask for a reconnection.

use std::future::ready;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::Response;
use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use sse_stream_for_rmcp::{Sse, SseStream};

use super::fault::{UNREADABLE, excess_error};
use super::large_messages;
use crate::base::limits::Meter;
use holdpoint_core::decoding::{Repairs, Utf8Pieces};

/// The event id of a stream that must not be resumed. In SSE, an empty id clears the last one.
pub(super) const NOT_RESUMABLE: &str = "";

/// The event with which a server of the HTTP+SSE transport opens its stream.
pub(super) const ENDPOINT: &str = "endpoint";

const MIN_RETRY_MS: u64 = 100;
const MAX_RETRY_MS: u64 = 30_000;

/// The events of a response. An oversized one ends the stream for good, since a resumed stream
/// would only bring it again, and fails the request that the stream answers.
pub(super) fn read(response: Response, request: Option<RequestId>) -> BoxedSseResponse {
    let excess = Arc::new(OnceLock::new());
    let start = (response, Utf8Pieces::default(), Meter::default(), excess.clone());
    let chunks = stream::unfold(start, |mut state| async {
        let (response, utf8, meter, excess) = &mut state;
        let read = async {
            let chunk = meter.wait(response.chunk()).await?;
            let chunk = chunk.map(|chunk| Some(Bytes::from(utf8.decode(&chunk?, &mut Repairs::default()))));
            if let Ok(Some(chunk)) = &chunk {
                meter.count_events(chunk).await?;
            }
            Ok(chunk.map_err(reqwest::Error::without_url).transpose())
        };
        let chunk = read.await.map_err(|found| excess.set(found)).ok()??;
        Some((chunk, state))
    });
    let events = SseStream::from_bytes_stream(chunks.fuse()).map({
        let request = request.clone();
        move |event| {
            let event = event?;
            // Some servers of that transport open their stream for a POST too, and never answer it.
            if request.is_some() && event.event.as_deref() == Some(ENDPOINT) {
                return Ok(failure(ErrorData::new(UNREADABLE, "no readable answer", None), request.clone()));
            }
            let retry = event.retry.map(|ms| ms.clamp(MIN_RETRY_MS, MAX_RETRY_MS));
            Ok(Sse { retry, data: event.data.and_then(large_messages::filter), ..event })
        }
    });
    let ending = stream::once(ready((excess, request))).filter_map(|(excess, request)| {
        ready(excess.get().map(|&excess| Ok(failure(excess_error(excess), request))))
    });
    events.chain(ending).boxed()
}

fn failure(error: ErrorData, request: Option<RequestId>) -> Sse {
    let error = ServerJsonRpcMessage::error(error, request);
    Sse { data: serde_json::to_string(&error).ok(), ..Sse::default().id(NOT_RESUMABLE).retry(0) }
}
