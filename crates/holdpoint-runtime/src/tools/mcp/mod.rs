//! The MCP client. No type of `rmcp` leaves this module.
//!
//! A `Pool` has one `Server` for each `Target`. A server keeps the current connection and tool
//! list, and is the only place that sends a call a second time. The layers under it never resend:
//! they report a `Fault`, which says whether the request can have run.

mod challenge;
mod clients;
mod connection;
mod events;
mod fault;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod http;
mod input;
mod large_messages;
mod legacy_sse;
mod lines;
mod listing;
mod oauth;
mod output;
mod pool;
mod progress;
mod secrets;
mod server;
mod stdio;
mod structured;
#[cfg(test)]
mod tests;
mod watchdog;

pub(crate) use self::challenge::{Challenge, Revision};
pub use self::listing::schema_problem;
pub(crate) use self::oauth::{
    AccessToken, Authorization, Authorizer, Callback, Operation, RefreshError, Request, TokenSource,
};
pub(crate) use self::pool::Pool;
