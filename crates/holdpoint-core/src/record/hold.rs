//! The parts of the log's format that say what a hold asks, and how it is answered.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grant::GrantRequest;
use crate::base::Schema;
use crate::definition::Tool;
use crate::model::Arguments;

/// What a hold asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// May this call run?
    Approval {
        /// The rule that says to ask, if it was a rule.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        /// The tool as it is now, if it has changed since the model saw it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        changed: Option<Arc<Tool>>,
        /// The configured server that the call goes to, if a request gave that another label.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
        /// Why it is asked, where the rule alone does not explain that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Shall the team work to the plan in this call's arguments?
    PlanReview,
    /// A question.
    Question {
        /// Its words.
        question: String,
        /// What it is about.
        #[serde(default, skip_serializing_if = "Value::is_null")]
        payload: Value,
        /// What the answer must fit.
        schema: Arc<Schema>,
    },
    /// This call may or may not have run. What now?
    UnknownOutcome {
        /// What hid the result.
        cause: String,
    },
}

/// A person's answer to a hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// Run the call.
    Approve {
        /// Arguments that replace the model's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Arc<Arguments>>,
        /// Whether the thread's later calls to the same tool, under the same rule, may run too.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        remember: bool,
        /// The later calls that it covers, in place of `remember`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        grant: Option<Arc<GrantRequest>>,
    },
    /// Do not run it.
    Deny {
        /// What the model is told.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Send nothing, and take this for the result.
    Substitute {
        /// The result.
        value: Value,
    },
    /// Send nothing, and take it that the call failed.
    SubstituteError {
        /// What went wrong.
        error: String,
    },
    /// Have the plan changed.
    Revise {
        /// What the manager is told.
        feedback: String,
    },
    /// Answer the question.
    Answer {
        /// The answer.
        value: Value,
    },
    /// Send the call again.
    Retry,
    /// Tell the model that the outcome is unknown.
    Abandon,
}

impl Subject {
    /// Every [`Self::kind`].
    pub const KINDS: [&str; 4] = ["approval", "plan_review", "question", "unknown_outcome"];

    /// The public name of this kind of hold.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Approval { .. } => "approval",
            Self::PlanReview => "plan_review",
            Self::Question { .. } => "question",
            Self::UnknownOutcome { .. } => "unknown_outcome",
        }
    }

    /// The actions that answer it.
    pub fn actions(&self) -> &'static [&'static str] {
        match self {
            Self::Approval { .. } => &["approve", "deny", "substitute"],
            Self::PlanReview => &["approve", "revise", "deny"],
            Self::Question { .. } => &["answer", "deny"],
            Self::UnknownOutcome { .. } => &["retry", "substitute", "abandon"],
        }
    }
}

impl Decision {
    /// Runs the call as it stands, this once.
    pub const APPROVE: Self = Self::Approve { arguments: None, remember: false, grant: None };

    /// The public name of this action.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Approve { .. } => "approve",
            Self::Deny { .. } => "deny",
            Self::Substitute { .. } | Self::SubstituteError { .. } => "substitute",
            Self::Revise { .. } => "revise",
            Self::Answer { .. } => "answer",
            Self::Retry => "retry",
            Self::Abandon => "abandon",
        }
    }

    /// The arguments that it puts in the model's place, if any.
    pub fn edit(&self) -> Option<&Arguments> {
        if let Self::Approve { arguments, .. } = self { arguments.as_deref() } else { None }
    }

    /// The grant that it asks for, unless that is by `remember`.
    pub fn grant(&self) -> Option<&GrantRequest> {
        if let Self::Approve { grant, .. } = self { grant.as_deref() } else { None }
    }

    /// Whether it also covers later calls.
    pub fn makes_grant(&self) -> bool {
        matches!(self, Self::Approve { remember: true, .. } | Self::Approve { grant: Some(_), .. })
    }

    /// Whether this merely repeats `recorded`.
    ///
    /// Some clients can neither edit nor give a reason. So a plain approval agrees with an edited
    /// one, and any two denials agree.
    pub(crate) fn repeats(&self, recorded: &Self) -> bool {
        match (self, recorded) {
            (
                Self::Approve { arguments, remember, grant },
                Self::Approve { arguments: edit, remember: remembered, grant: granted },
            ) => {
                (arguments.is_none() || arguments == edit)
                    && remember <= remembered
                    && (grant.is_none() || grant == granted)
            }
            (Self::Deny { .. }, Self::Deny { .. }) => true,
            _ => self == recorded,
        }
    }
}
