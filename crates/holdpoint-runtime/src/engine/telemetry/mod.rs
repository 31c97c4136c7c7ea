//! What an operator sees of the runtime: log lines, metrics and traces. None of it holds a thread's content.

#[cfg(feature = "telemetry")]
mod export;
mod metrics;
mod names;
#[cfg(feature = "telemetry")]
mod propagation;
pub(crate) mod records;
mod span;
pub(super) mod timers;
mod turns;

use std::sync::Arc;

use holdpoint_core::{Thread, TraceContext};

#[cfg(feature = "telemetry")]
use self::export::Exporter;
use self::metrics::Metrics;
use self::names::Names;
#[cfg(feature = "telemetry")]
pub(super) use self::propagation::checked as checked_trace;
use crate::config::Config;

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    names: Names,
    /// No span is even described without one.
    exporter: Option<Exporter>,
}

impl Telemetry {
    pub(crate) fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            metrics: Metrics::new(),
            names: Names::new(config),
            exporter: Exporter::from_environment(),
        })
    }

    pub(crate) fn note_reload(&self, config: &Config) {
        self.names.replace(config);
    }

    /// Gives the spans that are still queued a moment to leave.
    pub(crate) async fn close(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.close().await;
        }
    }
}

/// The trace that a thread's turn was asked for in. An imported log may name anything.
pub(super) fn incoming_trace(thread: &Thread) -> Option<TraceContext> {
    checked_trace(thread.caller()?.trace.as_ref()?)
}

/// A build without the feature follows no trace.
#[cfg(not(feature = "telemetry"))]
pub(super) fn checked_trace(_: &TraceContext) -> Option<TraceContext> {
    None
}

/// A build without the feature never has one.
#[cfg(not(feature = "telemetry"))]
enum Exporter {}

#[cfg(not(feature = "telemetry"))]
impl Exporter {
    fn from_environment() -> Option<Self> {
        None
    }

    fn send(&self, _: span::Span) {}

    fn trace_under(&self, _: &span::Span) -> Option<TraceContext> {
        None
    }

    async fn close(&self) {}
}
