//! Numbers a response's events, and writes them for an HTTP stream or a WebSocket.

use std::fmt::Display;

use serde_json::Value;

use crate::sse;

#[derive(Default)]
pub(super) struct Events {
    transport: Transport,
    /// What is yet to be sent.
    pub(super) frames: Vec<u8>,
    /// The last sequence number that the client already has.
    starting_after: Option<u64>,
    sequence: u64,
}

#[derive(Default)]
enum Transport {
    #[default]
    Sse,
    /// Each event is a line, and names the `stream_id` of its request.
    Socket(Option<String>),
}

impl Events {
    pub(super) fn for_sse(starting_after: Option<u64>) -> Self {
        Self { starting_after, ..Self::default() }
    }

    pub(super) fn for_socket(stream_id: Option<String>) -> Self {
        Self { transport: Transport::Socket(stream_id), ..Self::default() }
    }

    pub(super) fn emit(&mut self, kind: &str, mut event: Value) {
        if Some(self.sequence) > self.starting_after {
            event["sequence_number"] = self.sequence.into();
            self.emit_unnumbered(kind, event);
        }
        self.sequence += 1;
    }

    pub(super) fn emit_unnumbered(&mut self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        match &self.transport {
            Transport::Sse => self.frames.extend(sse::event(kind, &event)),
            Transport::Socket(stream_id) => {
                if let Some(stream_id) = stream_id {
                    event["stream_id"] = stream_id.as_str().into();
                }
                self.frames.extend(format!("{event}\n").as_bytes());
            }
        }
    }

    /// For what is not stored, since an event would shift the numbers of those that are. A WebSocket has no comments.
    pub(super) fn comment(&mut self, text: impl Display) {
        if let Transport::Sse = self.transport {
            self.frames.extend(format!(": {text}\n\n").as_bytes());
        }
    }
}
