//! What the engine asks of anything that offers tools.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use holdpoint_core::{Arguments, CallId, CallReport, Input, Schema, ToolSpec, TraceContext};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::budget::ResultBudget;

/// A server, or a set of Rust functions, that offers tools.
#[async_trait]
pub(crate) trait ToolHost: Send + Sync {
    /// Connects if need be, and gives a list that is no older than `max_age`, in bounded time.
    async fn list(&self, max_age: Duration) -> Result<Arc<Listing>, Unreachable>;

    /// Sends a call, at most once unless the host provably did not run it. The caller sets the timeout.
    async fn call(&self, invocation: Invocation) -> CallReport;
}

/// One dispatch of a call.
pub(crate) struct Invocation {
    pub(crate) id: CallId,
    /// The tool as the core was shown it.
    pub(crate) tool: Arc<ToolSpec>,
    pub(crate) arguments: Arguments,
    /// The answers to the host's last [`CallReport::InputRequired`] for this call.
    pub(crate) input: Option<Input>,
    pub(crate) progress: ProgressSink,
    /// When the caller takes the result for lost, though it goes on listening.
    pub(crate) deadline: Option<Instant>,
    pub(crate) budget: Arc<ResultBudget>,
    /// Whether the result is wanted whole, as by a gateway's caller, and not cut to fit a model.
    pub(crate) is_relayed: bool,
    /// The span that the host's own work belongs under.
    pub(crate) trace: Option<TraceContext>,
}

/// Takes a running call's progress, as often as the host likes. It does not block.
pub(crate) type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

/// How far a running call says that it has come. It is shown to those who watch, and never stored.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Progress {
    /// In the tool's own units.
    pub progress: f64,
    /// What that will be at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    /// The tool's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The tools of one host.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// The usable tools, in the host's order.
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    /// By tool, the fields of its definition that only a gateway passes on, such as `outputSchema`.
    pub(crate) extras: HashMap<String, Map<String, Value>>,
    /// By tool, what its structured results should fit.
    pub(crate) output_schemas: HashMap<String, Arc<Schema>>,
    /// What the host's handshake says of how to use its tools.
    pub(crate) instructions: Option<String>,
    /// The name of each tool that cannot be offered to a model, and why.
    pub(crate) left_out: Vec<(String, String)>,
    /// Of the JSON that it was read from.
    pub(crate) weight: usize,
}

/// Why a host could not be listed. The text is stored and shown to clients, so it holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unreachable {
    #[error("{0}")]
    Down(String),
    /// It refuses our credentials, or none can be had.
    #[error("{0}")]
    Unauthorised(String),
}
