//! The parts of the log's format that describe frames.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Proposal;
use crate::base::{CallId, lenient};
use crate::definition::Setup;
use crate::model::CutOff;

/// Addresses a frame by the invocations that led to it, never by name. The root's path is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FramePath(Vec<u32>);

impl FramePath {
    /// The frame that a thread's turns run in.
    pub const ROOT: Self = Self(Vec::new());

    /// Whether this is [`Self::ROOT`].
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The frame that started this one.
    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, parent)| Self(parent.into()))
    }

    /// This path, and then each one above it.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// How many frames lie above it.
    pub(crate) fn depth(&self) -> usize {
        self.0.len()
    }

    /// Whether it is `other` or lies beneath it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub(crate) fn child(&self, index: u32) -> Self {
        Self([&self.0[..], &[index]].concat())
    }

    /// Which of its parent's children it is.
    pub(crate) fn index(&self) -> Option<u32> {
        self.0.last().copied()
    }
}

/// As in `/`, `/0` and `/0/2`.
impl fmt::Display for FramePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() {
            f.write_str("/")
        } else {
            self.0.iter().try_for_each(|index| write!(f, "/{index}"))
        }
    }
}

/// What drives a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    /// A model.
    #[default]
    Agent,
    /// A workflow, which starts other frames.
    Workflow,
    /// Nothing: it is one call or one value of a workflow.
    Step,
    /// An agent that runs elsewhere. The frame holds one call of that agent's.
    External,
}

impl FrameKind {
    /// That of a frame which runs this member.
    pub(crate) fn of(setup: &Setup, member: &str) -> Self {
        if setup.workflow(member).is_some() { Self::Workflow } else { Self::Agent }
    }
}

/// How a frame beneath the root begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrameStart {
    /// The node, the participant or the manager's step.
    pub name: String,
    /// What it is to its parent.
    #[serde(rename = "duty")]
    pub role: FrameRole,
    /// What it does.
    pub task: Task,
    /// What its parent tells the whole team first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub briefing: Option<Briefing>,
}

/// What a frame is to its parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameRole {
    /// Its answer joins the team's conversation.
    Participant,
    /// It thinks for the workflow. Neither the team nor a client sees what it says.
    Manager,
    /// A graph's node, which takes the outputs of these earlier children.
    Node(Vec<u32>),
    /// Its answer is the result of this call.
    Tool(CallId),
}

/// What a frame does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Runs a member of the setup.
    Member {
        /// Its name there.
        member: String,
        /// Its kind.
        kind: FrameKind,
        /// Whether it sees its parent's conversation so far.
        inherits: bool,
        /// A user message that only it sees.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<String>,
    },
    /// Makes one call.
    Call(Proposal),
    /// Yields a value.
    Value(Value),
}

/// A user message to a whole team.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Briefing {
    /// The message.
    pub text: String,
    /// Whether the team forgets what it has said in this turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resets: bool,
}

/// How a frame's work ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It has an answer.
    Answered,
    /// An agent passed the conversation on.
    HandedOff,
    /// The model's last reply stopped short.
    CutOff(CutOff),
    /// It used up an allowance.
    Limit(Limit),
    /// A person or a rule turned down its plan, its question or its call.
    Denied,
    /// Nobody answered its question or approved its call in time.
    Expired,
    /// Its call may have taken effect, and nobody has said whether it did.
    OutcomeUnknown,
    /// It cannot go on, for the reason in its output.
    Failed,
    /// Someone stopped it, or the frame above it ended.
    Cancelled,
}

/// An allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is named for its setting")]
pub enum Limit {
    Turns,
    Steps,
    Rounds,
    Resets,
    Handoffs,
}

impl Ending {
    /// Whether the work is unfinished, though nothing broke and nobody stopped it.
    pub fn falls_short(self) -> bool {
        matches!(self, Self::Limit(_) | Self::CutOff(_) | Self::Denied | Self::Expired | Self::OutcomeUnknown)
    }

    /// The public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::HandedOff => "handed_off",
            Self::CutOff(CutOff::MaxOutputTokens) => "max_output_tokens",
            Self::CutOff(CutOff::ContentFilter) => "content_filter",
            Self::Limit(Limit::Turns) => "max_turns",
            Self::Limit(Limit::Steps) => "max_steps",
            Self::Limit(Limit::Rounds) => "max_rounds",
            Self::Limit(Limit::Resets) => "max_resets",
            Self::Limit(Limit::Handoffs) => "max_handoffs",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// What a frame gives to its parent, or a workflow to its client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The id of the reply that it passes on, or else a new one.
    pub id: String,
    /// Text, or any JSON.
    pub value: Value,
}

impl Output {
    /// The value as text.
    pub fn text(&self) -> String {
        lenient::text(&self.value)
    }
}
