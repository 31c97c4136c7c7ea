//! The parts of the log's format that describe calls.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Host, Tool, ToolCall, ToolOutput};

/// A call in a model's reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// The call.
    pub call: Arc<ToolCall>,
    /// The tool that its name stands for, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<ToolName>,
    /// The model's text, if that was not a JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

/// A tool by its server and its own name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolName {
    /// The server's label.
    pub server: String,
    /// The tool's name there.
    pub name: String,
    /// Who runs it.
    pub runner: Runner,
}

impl ToolName {
    pub(crate) fn of(tool: &Tool) -> Self {
        Self { server: tool.label.clone(), name: tool.spec.name.clone(), runner: Runner::of(&tool.host) }
    }

    pub(crate) fn is(&self, tool: &Tool) -> bool {
        self.server == tool.label && self.name == tool.spec.name && self.runner == Runner::of(&tool.host)
    }
}

/// Who runs a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// The driver sends the call out, so it may have effects.
    Driver,
    /// The client.
    Client,
    /// The core.
    Core,
}

impl Runner {
    fn of(host: &Host) -> Self {
        match host {
            Host::Client => Self::Client,
            Host::BuiltIn(_) => Self::Core,
            Host::Configured { .. } | Host::Requested { .. } | Host::Function => Self::Driver,
        }
    }
}

/// What became of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a variant's fields are described by their names")]
pub enum Outcome {
    /// The tool returned, perhaps with an error of its own.
    Returned(Arc<ToolOutput>),
    /// The server answered with a protocol error.
    Rejected { code: i32, message: String },
    /// A person gave the result.
    Substituted { value: Value },
    /// A person said that it failed.
    SubstitutedError { error: String },
    /// A person answered the question that it asked.
    Answered { value: Value },
    /// Its `changes` are merged into the shared state.
    StateUpdated,
    /// The conversation goes to another participant.
    HandedOff { to: String },
    /// It names no tool, or its arguments do not fit.
    Invalid { problem: String },
    /// A rule denies it.
    Forbidden { rule: Option<String> },
    /// A person denied it.
    Denied { reason: Option<String> },
    /// Nobody answered, or it could not be sent, before its hold's deadline.
    Expired,
    /// A person had turned the same call down too often to be asked again.
    Repeated,
    /// The turn had already made as many calls as it may.
    OverLimit,
    /// It provably did not run.
    NotRun { cause: String },
    /// It may have run.
    Unknown { cause: String },
}
