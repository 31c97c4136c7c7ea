//! Sends a response as events.
//!
//! A background response's events follow from committed records alone. So every reader, in any
//! process and at any time, numbers them alike, and a stream resumes by leaving out the first ones.

use axum::response::Response;
use futures_util::stream;
use holdpoint_core::Usage;
use holdpoint_runtime::base::clock::now;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::Slot;
use serde_json::{Map, Value, json};

use super::{Projection, ResponseObject, show_usage};
use crate::error::ApiError;
use crate::responses::events::Events;
use crate::responses::items::Status;
use crate::responses::state::ResponseState;
use crate::sse;

impl Projection {
    pub(in crate::responses) fn stream(mut self, slot: Slot, starting_after: Option<u64>) -> Response {
        self.begin_stream(Events::for_sse(starting_after));
        let chunks = stream::unfold(Some(self), async |projection| {
            let mut projection = projection?;
            let ending = projection.fill_chunk().await.transpose();
            // No client sends a request again once it has had some of the output.
            if ending.is_some() || !projection.output.items.is_empty() {
                projection.pending_reply.mark_sent();
            }
            let is_over = ending.map(|ending| projection.end_stream(ending)).is_some();
            let chunk = std::mem::take(&mut projection.events().frames);
            Some((chunk, (!is_over).then_some(projection)))
        });
        sse::respond(slot, chunks)
    }

    pub(in crate::responses) fn begin_stream(&mut self, events: Events) {
        if !self.is_background() {
            self.follower.go_live();
        }
        self.output.events = Some(events);
        self.announce("response.created", &ResponseState::InProgress);
        self.announce("response.in_progress", &ResponseState::InProgress);
    }

    /// The next events for a WebSocket, and whether they are the last.
    ///
    /// A failure has no `error` event there. Clients take one for the end, and would give what follows to their next request.
    pub(in crate::responses) async fn next_lines(&mut self) -> (Vec<u8>, bool) {
        let ending = self.fill_chunk().await.transpose();
        let state = ending
            .map(|ending| ending.unwrap_or_else(|fault| ResponseState::Failed(self.interruption(fault))));
        if let Some(state) = &state {
            self.announce(state.event(), state);
        }
        (std::mem::take(&mut self.events().frames), state.is_some())
    }

    /// Emits all the events of a response that runs nothing.
    pub(in crate::responses) fn emit_empty_response(
        events: &mut Events,
        id: &str,
        echo: &Map<String, Value>,
    ) {
        let created_at = now().seconds();
        let stages = [
            ("response.created", Status::InProgress),
            ("response.in_progress", Status::InProgress),
            ("response.completed", Status::Completed),
        ];
        for (kind, status) in stages {
            let is_over = status == Status::Completed;
            let response = ResponseObject {
                id: id.into(),
                object: "response",
                created_at,
                completed_at: is_over.then_some(created_at),
                status,
                incomplete_details: None,
                error: None,
                output: &[],
                usage: is_over.then(|| show_usage(Usage::default())),
                echo,
            };
            events.emit(kind, json!({ "response": response }));
        }
    }

    /// Goes on until there are frames to send and no more are ready. Gives the final state after the last.
    async fn fill_chunk(&mut self) -> Result<Option<ResponseState>, Fault> {
        while self.events().frames.len() < sse::CHUNK_BYTES {
            let update = if self.events().frames.is_empty() {
                self.follower.next().await?
            } else {
                self.follower.next_ready()?
            };
            match update {
                Some(update) => self.show(update).await?,
                None => return Ok(self.follower.is_finished().then(|| self.finish())),
            }
        }
        Ok(None)
    }

    fn end_stream(&mut self, ending: Result<ResponseState, Fault>) {
        let state = match ending {
            Ok(state) => state,
            // Only this stream has failed. The response goes on, and its next event has the next number.
            Err(fault) if self.is_background() => {
                let event = error_event(&self.interruption(fault));
                return self.events().emit_unnumbered("error", event);
            }
            Err(fault) => ResponseState::Failed(self.interruption(fault)),
        };
        if let ResponseState::Failed(error) = &state {
            if self.has_sent_call {
                self.pending_reply.mark_failed();
            }
            self.events().emit("error", error_event(error));
        }
        self.announce(state.event(), &state);
        self.events().frames.extend(b"data: [DONE]\n\n");
    }

    fn announce(&mut self, kind: &str, state: &ResponseState) {
        let event = json!({ "response": self.object(state) });
        self.events().emit(kind, event);
    }

    fn events(&mut self) -> &mut Events {
        self.output.events.get_or_insert_default()
    }
}

/// OpenAI nests the error, and its SDKs' types say that it does not.
fn error_event(error: &ApiError) -> Value {
    json!({ "error": error, "code": error.code, "message": error.message, "param": error.param })
}
