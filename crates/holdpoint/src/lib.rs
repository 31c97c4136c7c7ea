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

mod api;
mod audit;
mod catalog;
mod clock;
mod config;
mod demo;
mod error;
mod holdpoint;
mod identity;
#[doc(hidden)]
pub mod internal;
mod limits;
mod model;
mod notify;
mod outbound;
mod runtime;
mod store;
mod telemetry;
mod text;
mod tools;
mod upkeep;

pub use self::api::builder::Builder;
pub use self::api::checkpoint::Checkpoint;
pub use self::api::decision::Decision;
pub use self::api::events::{Event, Events};
pub use self::api::hold::{Hold, HoldKind, HoldStatus};
pub use self::api::id::{HoldId, ThreadId};
pub use self::api::inbox::HoldFilter;
pub use self::api::outcome::Outcome;
pub use self::api::parts::{Agent, McpServer, Model, Provider, Rule};
pub use self::api::run::Run;
pub use self::api::sessions::ThreadFilter;
pub use self::api::snapshot::{
    Snapshot, StepState, ThreadStatus, ThreadSummary, TranscriptCall, TranscriptEntry,
};
pub use self::api::tool::{CallContext, Function, OnUnknown, Tool, ToolError};
pub use self::api::{testing, workflow};
pub use self::config::{CheckReport, Config, ConfigBuilder, ConfigError};
use self::error::Fault;
pub use self::error::{Error, ErrorKind};
pub use self::holdpoint::Holdpoint;

/// Compiles and runs the manual's snippets. Packaging moves the manual, and tells of that through `readme`.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
