//! Anything that waits for a person.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::base::{CallId, HoldId, Position, Timestamp};
use crate::definition::Requirement;
use crate::model::Arguments;
use crate::record::{Author, Decision, Preview, Subject, Terms};

/// What an approval was asked for, in the operator's words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ApprovalTopic {
    /// The rule that held the call.
    pub rule: Option<String>,
    /// The label of the tool's server.
    pub server: Option<String>,
    /// The tool's name there.
    pub tool: String,
}

/// A question to a person, and what came of it.
#[derive(Clone, Debug)]
pub struct Hold {
    /// The hold's id.
    pub id: HoldId,
    /// The call that waits.
    pub call: CallId,
    /// What is asked.
    pub subject: Subject,
    /// Who must answer, and by when.
    pub terms: Terms,
    /// What its call would do.
    pub preview: Option<Arc<Preview>>,
    /// The preview that the call was last approved on, if that was another.
    pub earlier_preview: Option<Arc<Preview>>,
    /// The position just after its reminder.
    pub reminded_at: Option<Position>,
    /// The position just after its last escalation.
    pub escalated_at: Option<Position>,

    /// The votes that stand, oldest first. They are all for one answer, and of distinct principals.
    pub votes: Vec<Vote>,
    /// The votes that another person's different answer has voided, oldest first. Each principal has at most one.
    pub voided: Vec<Vote>,
    /// The thread's owner, and whoever may have begun the turn.
    pub(crate) requesters: Vec<String>,
    /// When it was raised.
    pub opened: Timestamp,
    /// How it closed.
    pub resolution: Option<Resolution>,
    /// The call's arguments when this hold was raised, if they were not the model's.
    pub(crate) revised: Option<Arc<Arguments>>,
    /// The position just after the record that opened it.
    pub opened_at: Position,
    /// Whether it was open when its thread was moved away.
    pub(super) is_moved: bool,
    /// Whether it was closed because its call may have run in commits that this log lacks.
    pub is_rewound: bool,
    /// Whether its call is an outside one, after which its thread has no other.
    pub(super) is_outside: bool,
    /// Where it was last voted on, reminded of, escalated or moved, or its call's caller last came or went, or 0.
    pub(super) marked_at: Position,
}

/// How a hold closed.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// When.
    pub time: Timestamp,
    /// The answer and who gave it, or `None` if the call settled without one.
    pub answer: Option<(Decision, Author)>,
    pub(crate) is_expiry: bool,
    pub(crate) position: Position,
}

impl Resolution {
    pub(super) fn unanswered(time: Timestamp, position: Position) -> Self {
        Self { time, answer: None, is_expiry: false, position }
    }
}

/// One person's answer.
#[derive(Clone, Debug)]
pub struct Vote {
    /// The answer.
    pub decision: Decision,
    /// Who gave it.
    pub by: Author,
    /// Why, unless the answer is a denial, which has its own reason.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
}

/// Where a hold stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldStatus {
    /// It waits.
    Open,
    /// A person answered.
    Decided,
    /// Its deadline passed.
    Expired,
    /// Its turn was cancelled, the missing result arrived, or an unknown outcome has taken its place.
    Cancelled,
    /// It waits in the store that its thread was moved to.
    Moved,
}

impl HoldStatus {
    /// Every status.
    pub const ALL: [Self; 5] = [Self::Open, Self::Decided, Self::Expired, Self::Cancelled, Self::Moved];

    /// The public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Decided => "decided",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
            Self::Moved => "moved",
        }
    }
}

impl Hold {
    /// Where the hold stands.
    pub fn status(&self) -> HoldStatus {
        match &self.resolution {
            None if self.is_moved => HoldStatus::Moved,
            None => HoldStatus::Open,
            Some(Resolution { answer: Some(_), .. }) => HoldStatus::Decided,
            Some(Resolution { is_expiry: true, .. }) => HoldStatus::Expired,
            Some(Resolution { answer: None, .. }) => HoldStatus::Cancelled,
        }
    }

    /// The answer, if there is one.
    pub fn decision(&self) -> Option<&Decision> {
        self.resolution.as_ref()?.answer.as_ref().map(|(decision, _)| decision)
    }

    /// The arguments that the hold asks about, which a later edit does not change.
    pub fn arguments<'a>(&'a self, call: &'a Call) -> &'a Arguments {
        self.revised.as_deref().unwrap_or(&call.made.arguments)
    }

    /// Whether this person's denial counts. It runs nothing, so having made the request is no bar.
    pub fn admits_denial(&self, person: &Author) -> bool {
        let requirements = &self.terms.requirements;
        let is_named = requirements.is_empty() || requirements.iter().any(|each| each.counts(person, &[]));
        is_named && self.subject.actions().contains(&"deny")
    }

    /// Whether this person's answer counts, whatever it is.
    pub fn admits(&self, person: &Author) -> bool {
        let requirements = &self.terms.requirements;
        requirements.is_empty() || requirements.iter().any(|each| each.counts(person, &self.requesters))
    }

    /// The arguments of the edit that was approved, or that is gathering votes.
    pub fn edit(&self) -> Option<&Arguments> {
        let voted = self.votes.first().map(|vote| &vote.decision).filter(|_| self.resolution.is_none());
        self.decision().or(voted)?.edit()
    }

    /// Whether a plain answer of this person's would move it on. Otherwise it waits for other people.
    pub fn awaits(&self, person: &Author) -> bool {
        self.admits(person)
            && self.votes.iter().all(|vote| vote.decision == Decision::APPROVE)
            && self.own_vote(person).is_none()
            && self.why_not_counted(person).is_none()
    }

    /// The vote in this person's name, unless someone else could have cast it, and so it is theirs to replace.
    pub fn own_vote(&self, person: &Author) -> Option<&Vote> {
        let vote = self.votes.iter().find(|vote| vote.by.principal == person.principal)?;
        vote.by.people().all(|one| person.people().any(|other| one == other)).then_some(vote)
    }

    /// Says so if this person's agreement would not count because one person may be behind two names.
    pub fn why_not_counted(&self, person: &Author) -> Option<String> {
        let (other, shared) = if self.admits(person) {
            let (voter, shared) = self.same_voter(person)?;
            (format!("the vote of {}", voter.principal), shared)
        } else {
            let is_plainly_theirs =
                [self.requesters.first(), self.requesters.last()].contains(&Some(&person.principal));
            let is_named = self.terms.requirements.iter().any(|each| each.counts(person, &[]));
            let shared = person.person_among(self.requesters.iter().map(String::as_str));
            ("the request".into(), shared.filter(|_| is_named && !is_plainly_theirs)?)
        };
        Some(format!(
            "{other} and your answer both count as {shared}'s, since a key counts as whoever made it too"
        ))
    }

    /// The voter beside whom this person would add nothing, and who may be behind both.
    fn same_voter<'a>(&'a self, person: &'a Author) -> Option<(&'a Author, &'a str)> {
        let others = self.votes.iter().map(|vote| &vote.by).filter(|by| by.principal != person.principal);
        let same = others.clone().find_map(|voter| Some((voter, person.person_among(voter.people())?)))?;
        let is_helped = |requirement: &Requirement| {
            requirement.shortfall(others.clone().chain([person]), &self.requesters)
                < requirement.shortfall(others.clone(), &self.requesters)
        };
        (!self.terms.requirements.iter().any(is_helped)).then_some(same)
    }

    /// How many more people must agree with these.
    pub fn shortfall<'a>(&self, voters: impl Iterator<Item = &'a Author> + Clone) -> u32 {
        let each =
            self.terms.requirements.iter().map(|each| each.shortfall(voters.clone(), &self.requesters));
        each.max().unwrap_or(u32::from(voters.count() == 0))
    }

    /// Whether its time is up, though that may not be recorded yet.
    pub(crate) fn is_overdue(&self, now: Timestamp) -> bool {
        self.terms.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// What its reviewer goes by: its preview, or the one before if that has failed.
    pub(crate) fn last_preview(&self) -> Option<&Arc<Preview>> {
        let own = self.preview.as_ref()?;
        Some(self.earlier_preview.as_ref().filter(|_| own.has_failed).unwrap_or(own))
    }

    /// When its reminder is due, unless that has been.
    pub(crate) fn reminder(&self) -> Option<Timestamp> {
        self.terms.reminder.filter(|_| self.reminded_at.is_none())
    }

    /// How long after its opening it next escalates.
    pub(crate) fn next_escalation(&self) -> Option<Duration> {
        self.terms.requirements.iter().flat_map(|each| &each.escalate).map(|step| step.after).min()
    }

    /// When it next expires, escalates or has its reminder.
    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        let escalation = self.next_escalation().map(|after| self.opened.after(after));
        [self.terms.deadline, self.reminder(), escalation].into_iter().flatten().min()
    }

    /// Whether particular people have answered a workflow here, so that it goes on with their authority.
    pub(crate) fn is_answered_review(&self) -> bool {
        matches!(self.subject, Subject::PlanReview | Subject::Question { .. })
            && !self.terms.requirements.is_empty()
            && matches!(self.decision(), Some(Decision::Approve { .. } | Decision::Answer { .. }))
    }

    /// The position just after the last record that changed it.
    pub(crate) fn changed_at(&self) -> Position {
        self.closed_at().unwrap_or(self.opened_at.max(self.marked_at))
    }

    /// Whether it asks for an approval.
    pub fn is_approval(&self) -> bool {
        matches!(self.subject, Subject::Approval { .. })
    }

    /// Whether its approval could also cover later calls.
    pub fn can_be_remembered(&self) -> bool {
        self.is_approval() && self.terms.requirements.is_empty() && !self.terms.is_single && !self.is_outside
    }

    /// Whether it asks about a call whose result was lost.
    pub fn is_unknown_outcome(&self) -> bool {
        matches!(self.subject, Subject::UnknownOutcome { .. })
    }

    /// The position just after the record that closed it.
    pub fn closed_at(&self) -> Option<Position> {
        self.resolution.as_ref().map(|resolution| resolution.position)
    }
}
