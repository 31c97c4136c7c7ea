//! Tool-calling agents that stop for a person and carry on after any restart.
//!
//! An agent's calls wait for approval. A [`Run`] gives either the answer or the [`Hold`]s that stand
//! in its way, and a hold's id is enough to [`decide`](Holdpoint::decide) it, days later and from
//! another process.
//!
//! ```no_run
//! use holdpoint::{Agent, CallContext, Decision, Holdpoint, Provider, Tool, ToolError};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Refund {
//!     order: String,
//! }
//!
//! async fn refund(refund: Refund, call: CallContext) -> Result<String, ToolError> {
//!     Ok(format!("Refunded {} under the key {}.", refund.order, call.idempotency_key()))
//! }
//!
//! # async fn example() -> Result<(), holdpoint::Error> {
//! let holdpoint = Holdpoint::builder()
//!     .provider("local", Provider::chat("http://127.0.0.1:11434/v1"))
//!     .tool("shop", Tool::new("refund", "Refunds an order.", refund))
//!     .agent("clerk", Agent::new("local/qwen3").tools(["shop/*"]))
//!     .open()
//!     .await?;
//! let mut outcome = holdpoint.run("clerk", "Refund order 7.").await?;
//! while let Some(hold) = outcome.holds().first() {
//!     outcome = holdpoint.decide(hold.id(), Decision::approve()).await?;
//! }
//! println!("{:?}", outcome.answer());
//! # Ok(()) }
//! ```
//!
//! Start at [`Builder`]. [`workflow`] has graphs and teams, and [`testing`] has a scripted model.
//! Everything runs on Tokio.
//!
//! Two features are on by default: `postgres` for the PostgreSQL store, and `telemetry` for OpenTelemetry traces.

mod builder;
mod config;
mod demo;
mod events;
mod holdpoint;
mod holds;
mod outcome;
mod parts;
mod run;
mod settings;
pub mod testing;
mod threads;
mod tool;
pub mod workflow;

#[doc(inline)]
pub use holdpoint_runtime::base::error::{Error, ErrorKind};
#[doc(inline)]
pub use holdpoint_runtime::config::ConfigError;
#[doc(inline)]
pub use holdpoint_runtime::services::check::CheckReport;
#[doc(inline)]
pub use holdpoint_runtime::views::{
    Checkpoint, Decision, Hold, HoldId, HoldKind, HoldStatus, Preview, Snapshot, StepState, ThreadId,
    ThreadStatus, ThreadSummary, TranscriptCall, TranscriptEntry,
};

pub use self::builder::Builder;
pub use self::config::{Config, ConfigBuilder};
pub use self::events::{Event, Events};
pub use self::holdpoint::Holdpoint;
pub use self::holds::HoldFilter;
pub use self::outcome::Outcome;
pub use self::parts::{Agent, McpServer, Model, Provider, Rule};
pub use self::run::Run;
pub use self::threads::ThreadFilter;
pub use self::tool::{CallContext, Function, OnUnknown, Tool, ToolError};

/// Compiles and runs the manual's snippets. Packaging moves the manual, and tells of that through `readme`.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
