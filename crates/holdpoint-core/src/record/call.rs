//! The parts of the log's format that describe calls.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::lenient;
use crate::definition::{Host, Tool};
use crate::model::{ToolCall, ToolOutput};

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
    /// The caller of an outside call, once it has leave. So it may have effects.
    Caller,
}

impl Runner {
    fn of(host: &Host) -> Self {
        match host {
            Host::Client => Self::Client,
            Host::Caller => Self::Caller,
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
    /// It could have run, but its caller did not come for it in time.
    Lapsed,
    /// A person had turned the same call down too often to be asked again.
    Repeated,
    /// The turn had already made as many calls as it may.
    OverLimit,
    /// It provably did not run.
    NotRun { cause: String },
    /// It may have run.
    Unknown { cause: String },
}

impl Outcome {
    /// The outcome as a tool result, in words that a model can act on.
    pub fn output(&self) -> Arc<ToolOutput> {
        let error = match self {
            Self::Returned(output) => return output.clone(),
            Self::Substituted { value } | Self::Answered { value } => return Arc::new(ToolOutput::text(lenient::text(value))),
            Self::StateUpdated => return Arc::new(ToolOutput::text("The state is updated.")),
            Self::HandedOff { to } => return Arc::new(ToolOutput::text(format!("The conversation goes to {to}."))),
            Self::Rejected { code, message } => format!("The tool's server answered with error {code}: {message}"),
            Self::SubstitutedError { error } => format!("A person reports that this call failed: {error}"),
            Self::Invalid { problem } => format!("This call did not run: {problem}. Correct it and call again."),
            Self::Forbidden { .. } => "This call did not run: the operator's rules deny it. Do not repeat it.".into(),
            Self::Denied { reason: None } => "This call did not run: a person denied it. Do not repeat it.".into(),
            Self::Denied { reason: Some(reason) } => {
                format!("This call did not run: a person denied it. Do not repeat it. Their reason: {reason}")
            }
            Self::Expired => "This call did not run: its deadline passed while it waited.".into(),
            Self::Lapsed => "This call did not run: it was cleared to run, but nobody came for it in time.".into(),
            Self::Repeated => {
                "This call did not run: a person has already denied or changed the same call. Stop repeating it.".into()
            }
            Self::OverLimit => {
                "This call did not run: this turn has used up its tool calls. Answer with what you have.".into()
            }
            Self::NotRun { cause } => format!("This call did not run: {cause}."),
            Self::Unknown { cause } => format!(
                "The outcome of this call is unknown: {cause}. It may have taken effect, so check before you repeat it."
            ),
        };
        Arc::new(ToolOutput::error(error))
    }

    /// Whether the outcome claims that the tool did not run.
    pub fn denies_running(&self) -> bool {
        matches!(
            self,
            Self::Invalid { .. }
                | Self::Forbidden { .. }
                | Self::Denied { .. }
                | Self::Expired
                | Self::Lapsed
                | Self::Repeated
                | Self::OverLimit
                | Self::NotRun { .. }
        )
    }
}
