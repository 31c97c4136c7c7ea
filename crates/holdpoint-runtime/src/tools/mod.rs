//! Where tools run: on MCP servers, or in this process.

mod budget;
mod host;
pub mod mcp;
pub mod rust;

pub(crate) use self::budget::ResultBudget;
pub use self::host::Progress;
pub(crate) use self::host::{Invocation, Listing, ProgressSink, ToolHost, Unreachable};
