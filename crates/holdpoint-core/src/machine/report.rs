//! What a driver reports of a tool's server.

use std::sync::Arc;

use crate::definition::{Host, ToolSpec};
use crate::model::ToolOutput;
use crate::record::InputRound;

/// What a driver found when it went to a released call's server.
#[derive(Clone, Debug)]
pub enum Availability {
    /// The tool is there.
    Ready {
        /// The server that the call's label leads to now.
        host: Host,
        /// The tool as that server describes it now.
        spec: Arc<ToolSpec>,
    },
    /// The server or the tool is not there, for this reason.
    Missing(String),
    /// The secrets that came with the request are no longer at hand.
    NeedsCredentials,
    /// The server refuses our credentials, or none can be had, for this reason.
    Unauthorised(String),
}

/// What came of sending a call. Its texts are stored and shown, so they hold no secret.
#[derive(Clone, Debug, PartialEq)]
pub enum CallReport {
    /// The tool returned, perhaps with an error of its own.
    Returned(ToolOutput),
    /// The server answered with a JSON-RPC error.
    Rejected {
        /// The error's code.
        code: i32,
        /// The error's message.
        message: String,
    },
    /// The server stopped to ask for input.
    InputRequired(Arc<InputRound>),
    /// The server will not carry on from there, as when it has forgotten asking. These are its words.
    Forgotten(String),
    /// The call provably did not run.
    NotRun(String),
    /// The call provably did not run, for want of credentials.
    Unauthorised(String),
    /// The call may have run.
    Lost(String),
}
