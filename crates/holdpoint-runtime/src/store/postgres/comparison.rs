//! What follows when a node compares the database with what it has seen of it before.

use std::collections::BTreeSet;

use holdpoint_core::{Generation, Timestamp};
use serde::{Deserialize, Serialize};

use crate::store::continuity::{Change, ContinuityRow};
use crate::store::rows::AuditRow;

const HAS_MOVED: &str = "it is in another PostgreSQL cluster, timeline, base backup or database than before";
const WAS_LOADED: &str = "its tables were loaded from a dump";
const IS_BEHIND: &str = "the database lacks commits that a running node saw it acknowledge";

/// What a node has seen.
pub(super) struct NodeView {
    pub(super) node: i64,
    /// The other nodes that were running when it was last in touch.
    pub(super) peers: Vec<i64>,
    pub(super) generation: Generation,
    /// A node that has only just started has none, and can say nothing.
    pub(super) counts: Vec<i64>,
}

/// What the database says, and then what it is to say.
#[derive(Clone)]
pub(super) struct DatabaseView {
    pub(super) row: ContinuityRow,
    pub(super) node_checks: Option<NodeChecks>,
    /// Whether no node has checked it yet.
    pub(super) is_new: bool,
    pub(super) is_in_place: bool,
    pub(super) is_original: bool,
    pub(super) counts: Vec<i64>,
    /// For the audit trail.
    pub(super) entries: Vec<(Option<String>, AuditRow)>,
}

/// One node knows only of the commits that it saw, so it takes all of them to show that none was lost.
///
/// It is stored in the column `roll_call`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeChecks {
    /// The one that began when the store was found to have moved.
    generation: Generation,
    /// As they were then. Later commits would hide a loss.
    counts: Vec<i64>,
    /// Whether there was no doubt before, of which the nodes could say nothing.
    can_confirm: bool,
    /// The nodes that have found all their commits.
    answered: BTreeSet<i64>,
    /// The nodes that those knew of.
    expected: BTreeSet<i64>,
}

impl DatabaseView {
    /// Gives `true` if there is anything to write.
    pub(super) fn compare(&mut self, seen: &NodeView, now: Timestamp) -> bool {
        let before = (self.row.revision, self.node_checks.clone());
        if !self.is_in_place || !self.is_original {
            let can_confirm = self.row.continuity.doubt.is_none();
            self.apply(&Change::Doubt(if self.is_in_place { WAS_LOADED } else { HAS_MOVED }), now);
            let (generation, counts) = (self.row.continuity.generation, self.counts.clone());
            let (answered, expected) = Default::default();
            self.node_checks = Some(NodeChecks { generation, counts, can_confirm, answered, expected });
        }
        if let Some(change) = self.check_node(seen) {
            self.apply(&change, now);
        }
        self.is_new || before != (self.row.revision, self.node_checks.clone())
    }

    pub(super) fn apply(&mut self, change: &Change, now: Timestamp) {
        self.entries
            .extend(self.row.apply(change, now).map(|entry| (change.tenant().map(String::from), entry)));
    }

    /// Whether the doubt may yet be lifted by nodes that this one knows of.
    pub(super) fn awaits_others(&self, seen: &NodeView) -> bool {
        self.node_checks.as_ref().is_some_and(|checks| {
            checks.generation > seen.generation
                && checks.answered.contains(&seen.node)
                && self.is_open(checks)
        })
    }

    fn check_node(&mut self, seen: &NodeView) -> Option<Change> {
        let is_news = |generation| generation > seen.generation;
        let is_behind = |counts: &[i64]| seen.counts.iter().zip(counts).any(|(seen, found)| seen > found);
        let rewind = self.row.continuity.rewind.as_ref();
        if seen.counts.is_empty() || rewind.is_some_and(|rewind| is_news(rewind.generation)) {
            return None;
        }
        let Some(checks) = self.node_checks.as_mut().filter(|checks| is_news(checks.generation)) else {
            return is_behind(&self.counts).then_some(Change::Rewind(IS_BEHIND, None));
        };
        if is_behind(&checks.counts) {
            return Some(Change::Rewind(IS_BEHIND, Some(checks.generation)));
        }
        checks.answered.insert(seen.node);
        checks.expected.extend(&seen.peers);
        let checks = self.node_checks.as_ref()?;
        (self.is_open(checks) && checks.expected.is_subset(&checks.answered)).then_some(Change::Confirm(None))
    }

    fn is_open(&self, checks: &NodeChecks) -> bool {
        let doubt = self.row.continuity.doubt.as_ref();
        checks.can_confirm && doubt.is_some_and(|doubt| doubt.generation == checks.generation)
    }
}
