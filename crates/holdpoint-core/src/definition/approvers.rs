//! Whose agreement a rule or a workflow asks for.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Who must answer a workflow's question or plan review, and how soon.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewTerms {
    /// Whose agreement it needs.
    pub requirement: Requirement,
    /// How long they have.
    pub expires_after: Option<Duration>,
    /// When they are reminded.
    pub remind_after: Option<Duration>,
}

impl ReviewTerms {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// More people whose votes count once a hold has waited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    /// For how long.
    pub after: Duration,
    /// Who.
    pub approvers: Vec<Approver>,
}

/// Whose agreement a rule asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    /// Whose votes count. With none, everyone's do.
    pub approvers: Vec<Approver>,
    /// How many distinct people must agree.
    pub quorum: u32,
    /// Whether the votes of those who made the request count. Their denials always do.
    pub self_approval: bool,
    /// The escalations that are still to come. There are none without `approvers`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub escalate: Vec<Escalation>,
}

impl Default for Requirement {
    fn default() -> Self {
        Self { approvers: Vec::new(), quorum: 1, self_approval: true, escalate: Vec::new() }
    }
}

impl Requirement {
    pub(crate) fn unless_met_by_anyone(&self) -> Option<Self> {
        (*self != Self::default()).then(|| self.clone())
    }

    /// As it stands once a hold has waited for this long.
    pub(crate) fn escalated(&self, waited: Duration) -> Self {
        let mut wider = self.clone();
        for approver in
            wider.escalate.extract_if(.., |step| step.after <= waited).flat_map(|step| step.approvers)
        {
            if !wider.approvers.contains(&approver) {
                wider.approvers.push(approver);
            }
        }
        wider
    }

    pub(crate) fn merge(all: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        for requirement in more {
            if !all.contains(&requirement) {
                all.push(requirement);
            }
        }
    }
}

/// As in "2 of group:finance, other than the requester".
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let approvers: Vec<_> = self.approvers.iter().map(Approver::to_string).collect();
        match (self.quorum, approvers.is_empty()) {
            (1, true) => f.write_str("anyone")?,
            (quorum, true) => write!(f, "any {quorum} people")?,
            (1, false) => f.write_str(&approvers.join(" or "))?,
            (quorum, false) => write!(f, "{quorum} of {}", approvers.join(", "))?,
        }
        if self.self_approval { Ok(()) } else { f.write_str(", other than the requester") }
    }
}

/// A person, or everyone in a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approver {
    /// A principal.
    User(String),
    /// A group.
    Group(String),
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(principal) => write!(f, "user:{principal}"),
            Self::Group(group) => write!(f, "group:{group}"),
        }
    }
}
