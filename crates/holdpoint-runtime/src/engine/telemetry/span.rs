//! A span, with ids that follow from the log. Any node arrives at the same ones, so a pause keeps nothing.

#![cfg_attr(not(feature = "telemetry"), allow(dead_code))]

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use holdpoint_core::{FramePath, Position, ThreadId, Timestamp, TraceContext};
use sha2::{Digest, Sha256};

/// Requests choose the names of models and tools.
const MAX_TEXT_BYTES: usize = 256;

/// One turn of a thread, which is in one trace.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub(super) thread: ThreadId,
    /// The position just after the record that began it.
    pub(super) started_at: Position,
    /// The trace of the request that began it, if that had one.
    pub(super) incoming: Option<&'a Arc<TraceContext>>,
}

pub(super) struct Span {
    /// It counts only without an `incoming` one.
    pub(super) trace: [u8; 16],
    /// The client's trace. Its span is the parent of one that has no other.
    pub(super) incoming: Option<Arc<TraceContext>>,
    pub(super) id: [u8; 8],
    pub(super) parent: Option<[u8; 8]>,
    pub(super) name: String,
    /// Whether it stands for a request to another service.
    pub(super) is_client: bool,
    pub(super) start: SystemTime,
    pub(super) end: SystemTime,
    pub(super) attributes: Vec<(&'static str, Attribute)>,
    pub(super) error: Option<&'static str>,
    /// A related span, which may be in another trace.
    pub(super) link: Option<Box<Span>>,
}

pub(super) enum Attribute {
    Text(String),
    Count(u64),
}

impl Turn<'_> {
    /// A span that begins now. `key` tells it from the turn's others, and a frame's is its path.
    pub(super) fn span(
        self,
        key: impl Display,
        parent: Option<&FramePath>,
        operation: &str,
        subject: &str,
    ) -> Span {
        let now = SystemTime::now();
        let span = Span {
            trace: self.derive(""),
            incoming: self.incoming.cloned(),
            link: None,
            id: self.derive(key),
            parent: parent.map(|frame| self.derive(frame)),
            name: format!("{operation} {}", shorten(subject)),
            is_client: false,
            start: now,
            end: now,
            attributes: Vec::new(),
            error: None,
        };
        span.text("gen_ai.conversation.id", self.thread)
    }

    /// Like [`Self::span`], for an operation that the GenAI conventions name.
    pub(super) fn operation(
        self,
        key: impl Display,
        parent: Option<&FramePath>,
        operation: &str,
        subject: &str,
    ) -> Span {
        self.span(key, parent, operation, subject).text("gen_ai.operation.name", operation)
    }

    fn derive<const N: usize>(self, key: impl Display) -> [u8; N] {
        let hash = Sha256::digest(format!("{} {} {key}", self.thread, self.started_at));
        std::array::from_fn(|index| hash[index])
    }
}

impl Span {
    pub(super) fn text(self, name: &'static str, value: impl Display) -> Self {
        self.maybe_text(name, Some(value))
    }

    pub(super) fn maybe_text(mut self, name: &'static str, value: Option<impl Display>) -> Self {
        self.attributes
            .extend(value.map(|value| (name, Attribute::Text(shorten(&value.to_string()).into()))));
        self
    }

    pub(super) fn count(mut self, name: &'static str, value: u64) -> Self {
        self.attributes.push((name, Attribute::Count(value)));
        self
    }

    /// Takes its times from the log, whose clocks may disagree.
    pub(super) fn between(self, start: Timestamp, end: Timestamp) -> Self {
        Self { start: system_time(start), end: system_time(end.max(start)), ..self }
    }
}

fn shorten(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// An import can bring any time.
fn system_time(time: Timestamp) -> SystemTime {
    let since = Duration::from_millis(time.0.try_into().unwrap_or(0));
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}
