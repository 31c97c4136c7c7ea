//! Whom a hold waits for, as names that an index can compare.

use std::collections::BTreeSet;

use super::hold::{Hold, HoldStatus};
use crate::definition::Approver;
use crate::record::Author;

/// The people whose agreement would bring a hold nearer to its answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Awaited {
    /// Each is one of some [`Author::approver_names`]. With none, it is anyone.
    pub approvers: BTreeSet<String>,
    /// Those who have voted, or who asked and so may not. Each is one of some [`Author::person_names`].
    pub barred: BTreeSet<String>,
    /// Those who asked, if only some requirements bar them. Each is one of some [`Author::person_names`].
    pub requesters: BTreeSet<String>,
    /// The approvers of the other requirements, as whom those may still agree.
    pub self_approvers: BTreeSet<String>,
}

impl Hold {
    /// Whom it waits for, if it is open.
    pub fn awaited(&self) -> Option<Awaited> {
        if self.status() != HoldStatus::Open {
            return None;
        }
        let voters = self.votes.iter().map(|vote| &vote.by);
        let requirements = self.terms.requirements.iter();
        let unmet: Vec<_> =
            requirements.filter(|each| each.shortfall(voters.clone(), &self.requesters) > 0).collect();
        let mut awaited =
            Awaited { barred: voters.flat_map(Author::person_names).collect(), ..Awaited::default() };
        if unmet.iter().all(|each| !each.approvers.is_empty()) {
            awaited.approvers = unmet.iter().flat_map(|each| &each.approvers).map(name_of).collect();
        }
        let (lenient, strict): (Vec<_>, Vec<_>) = unmet.into_iter().partition(|each| each.self_approval);
        if !strict.is_empty() && lenient.iter().all(|each| !each.approvers.is_empty()) {
            awaited.self_approvers = lenient.iter().flat_map(|each| &each.approvers).map(name_of).collect();
            let names = if lenient.is_empty() { &mut awaited.barred } else { &mut awaited.requesters };
            names.extend(self.requesters.iter().map(|requester| fold(requester)));
        }
        Some(awaited)
    }
}

impl Author {
    /// The names by which a rule can ask for it.
    pub fn approver_names(&self) -> impl Iterator<Item = String> {
        let groups = self.groups.iter().cloned().map(Approver::Group);
        groups.chain([Approver::User(self.principal.clone())]).map(|approver| name_of(&approver))
    }

    /// The names of everyone who may be behind it.
    pub fn person_names(&self) -> impl Iterator<Item = String> {
        self.people().map(fold)
    }
}

fn name_of(approver: &Approver) -> String {
    fold(&approver.to_string())
}

/// An e-mail address is the same in any letter case.
fn fold(name: &str) -> String {
    if name.contains('@') { name.to_ascii_lowercase() } else { name.into() }
}
