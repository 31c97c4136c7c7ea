//! The parts of the log's format that say who acted, and who may.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::grant::GrantOffer;
use crate::base::Timestamp;
use crate::definition::{Approver, Requirement, ReviewTerms};

/// Who did something, and through what.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    /// The principal.
    pub principal: String,
    /// The protocol.
    pub via: Channel,
    /// The groups that the principal was in at the time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The API key that the principal signed in with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Arc<SignInKey>>,
    /// The trace that its request was part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Arc<TraceContext>>,
}

/// A place in a distributed trace, as the two headers of W3C Trace Context give it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceContext {
    /// The trace, the span, and whether it is sampled.
    pub traceparent: String,
    /// What tracing vendors add to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
}

/// E-mail addresses come in lower case, but a log of format 1 may have any spelling.
fn is_same_name(one: &str, other: &str) -> bool {
    one == other || (one.contains('@') && one.eq_ignore_ascii_case(other))
}

impl Author {
    /// A principal that is in no group.
    pub fn new(principal: impl Into<String>, via: Channel) -> Self {
        Self { principal: principal.into(), via, groups: Vec::new(), key: None, trace: None }
    }

    /// Everyone who may be behind it: its principal, and then whoever its key counts as.
    pub fn people(&self) -> impl Iterator<Item = &str> + Clone {
        let makers = self.key.iter().flat_map(|key| &key.counts_as);
        [&self.principal].into_iter().chain(makers).map(String::as_str)
    }

    /// The first of its [people](Self::people) who is also among these.
    pub(crate) fn person_among<'a>(&self, others: impl Iterator<Item = &'a str> + Clone) -> Option<&str> {
        self.people().find(|person| others.clone().any(|other| is_same_name(person, other)))
    }

    /// Everyone who may be behind its request on a thread of `owner`, from its principal to that owner.
    pub(crate) fn requesters(&self, owner: &str) -> Vec<String> {
        self.people().chain([owner]).map(String::from).collect()
    }
}

/// An API key, as far as it bears on who used it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignInKey {
    /// The key's id.
    pub id: String,
    /// Who made it, unless the configuration declares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<String>,
    /// The other principals who could be using it, because they made it or a key that it descends from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counts_as: Vec<String>,
}

/// A way into Holdpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// The Responses API.
    Responses,
    /// `/api/v1`.
    Api,
    /// AG-UI.
    AgUi,
    /// The Rust library.
    Library,
    /// The console.
    Console,
    /// The `holdpoint` command.
    Cli,
    /// An MCP gateway.
    Mcp,
    /// A button in Slack.
    Slack,
}

impl Channel {
    /// The public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Responses => "responses",
            Self::Api => "api",
            Self::AgUi => "ag_ui",
            Self::Library => "library",
            Self::Console => "console",
            Self::Cli => "cli",
            Self::Mcp => "mcp",
            Self::Slack => "slack",
        }
    }
}

/// Who must answer a hold, and by when. They are fixed when it opens, and only an escalation changes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Each must be met. With none, anyone who may see the thread can decide alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    /// When it expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// When people are reminded of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reminder: Option<Timestamp>,
    /// Whether it may be answered from Slack.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slack: bool,
    /// The grant that an approval may make.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantOffer>,
    /// Whether an approval can cover no later call. A hold of format 1 has neither this nor an offer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_single: bool,
}

impl Terms {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl ReviewTerms {
    /// The terms of a hold that opens at this time.
    pub(crate) fn starting(&self, now: Timestamp) -> Terms {
        Terms {
            requirements: self.requirement.unless_met_by_anyone().into_iter().collect(),
            deadline: self.expires_after.map(|limit| now.after(limit)),
            reminder: self.remind_after.map(|wait| now.after(wait)),
            ..Terms::default()
        }
    }
}

impl Requirement {
    /// Whether a person's vote counts, on a request that was made by these principals.
    pub(crate) fn counts(&self, voter: &Author, requesters: &[String]) -> bool {
        let is_named = |approver: &Approver| match approver {
            Approver::User(principal) => is_same_name(principal, &voter.principal),
            Approver::Group(group) => voter.groups.iter().any(|own| is_same_name(own, group)),
        };
        (self.approvers.is_empty() || self.approvers.iter().any(is_named))
            && (self.self_approval || voter.person_among(requesters.iter().map(String::as_str)).is_none())
    }

    /// How many more votes it needs than these. Of votes that one person may be behind, the first counts.
    pub(crate) fn shortfall<'a>(
        &self,
        voters: impl Iterator<Item = &'a Author>,
        requesters: &[String],
    ) -> u32 {
        let (mut missing, mut counted) = (self.quorum, Vec::new());
        for voter in voters.filter(|voter| self.counts(voter, requesters)) {
            if voter.person_among(counted.iter().copied()).is_none() {
                counted.extend(voter.people());
                missing = missing.saturating_sub(1);
            }
        }
        missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_an_old_log_spells_in_capitals_are_the_same_people() {
        let approvers = vec![Approver::Group("Leads@x.com".into())];
        let requirement = Requirement { approvers, quorum: 3, self_approval: false, escalate: Vec::new() };
        let voters = ["Ann@x.com", "ann@x.com", "cy@x.com", "bob"]
            .map(|name| Author { groups: vec!["leads@x.com".into()], ..Author::new(name, Channel::Library) });

        assert_eq!(requirement.shortfall(voters.iter(), &["Cy@x.com".into()]), 1);
    }
}
