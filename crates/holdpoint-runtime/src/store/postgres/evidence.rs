//! What follows when a node compares the database with what it has seen of it before.

use std::collections::BTreeSet;

use holdpoint_core::{Generation, Timestamp};
use serde::{Deserialize, Serialize};

use crate::store::continuity::{Change, Standing};
use crate::store::rows::AuditRow;

const HAS_MOVED: &str = "it is in another PostgreSQL cluster, timeline, base backup or database than before";
const WAS_LOADED: &str = "its tables were loaded from a dump";
const IS_BEHIND: &str = "the database lacks commits that a running node saw it acknowledge";

/// What a node has seen.
pub(super) struct Testimony {
    pub(super) node: i64,
    /// The other nodes that were running when it was last in touch.
    pub(super) peers: Vec<i64>,
    pub(super) generation: Generation,
    /// A node that has only just started has none, and can say nothing.
    pub(super) counts: Vec<i64>,
}

/// What the database says, and then what it is to say.
#[derive(Clone)]
pub(super) struct Findings {
    pub(super) standing: Standing,
    pub(super) roll_call: Option<RollCall>,
    /// Whether no node has looked at it yet.
    pub(super) is_new: bool,
    pub(super) is_in_place: bool,
    pub(super) is_original: bool,
    pub(super) counts: Vec<i64>,
    /// For the audit trail.
    pub(super) entries: Vec<AuditRow>,
}

/// One node knows only of the commits that it saw, so it takes all of them to show that none was lost.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RollCall {
    /// The one that began when the store was found to have moved.
    generation: Generation,
    /// As they were then. Later commits would hide a loss.
    counts: Vec<i64>,
    /// Whether there was no doubt before, of which the nodes could say nothing.
    can_confirm: bool,
    /// The nodes that have found all their commits.
    heard: BTreeSet<i64>,
    /// The nodes that those knew of.
    expected: BTreeSet<i64>,
}

impl Findings {
    /// Gives `true` if there is anything to write.
    pub(super) fn weigh(&mut self, testimony: &Testimony, now: Timestamp) -> bool {
        let before = (self.standing.revision, self.roll_call.clone());
        if !self.is_in_place || !self.is_original {
            let can_confirm = self.standing.continuity.doubt.is_none();
            self.apply(&Change::Doubt(if self.is_in_place { WAS_LOADED } else { HAS_MOVED }), now);
            let (generation, counts) = (self.standing.continuity.generation, self.counts.clone());
            let (heard, expected) = Default::default();
            self.roll_call = Some(RollCall { generation, counts, can_confirm, heard, expected });
        }
        if let Some(change) = self.hear(testimony) {
            self.apply(&change, now);
        }
        self.is_new || before != (self.standing.revision, self.roll_call.clone())
    }

    pub(super) fn apply(&mut self, change: &Change, now: Timestamp) {
        self.entries.extend(self.standing.apply(change, now));
    }

    /// Whether the doubt may yet be lifted by nodes that this one knows of.
    pub(super) fn awaits_others(&self, testimony: &Testimony) -> bool {
        self.roll_call.as_ref().is_some_and(|call| {
            call.generation > testimony.generation
                && call.heard.contains(&testimony.node)
                && self.is_open(call)
        })
    }

    fn hear(&mut self, testimony: &Testimony) -> Option<Change> {
        let is_news = |generation| generation > testimony.generation;
        let is_behind =
            |counts: &[i64]| testimony.counts.iter().zip(counts).any(|(seen, found)| seen > found);
        let rewind = self.standing.continuity.rewind.as_ref();
        if testimony.counts.is_empty() || rewind.is_some_and(|gap| is_news(gap.generation)) {
            return None;
        }
        let Some(call) = self.roll_call.as_mut().filter(|call| is_news(call.generation)) else {
            return is_behind(&self.counts).then_some(Change::Rewind(IS_BEHIND, None));
        };
        if is_behind(&call.counts) {
            return Some(Change::Rewind(IS_BEHIND, Some(call.generation)));
        }
        call.heard.insert(testimony.node);
        call.expected.extend(&testimony.peers);
        let call = self.roll_call.as_ref()?;
        (self.is_open(call) && call.expected.is_subset(&call.heard)).then_some(Change::Confirm(None))
    }

    fn is_open(&self, call: &RollCall) -> bool {
        let doubt = self.standing.continuity.doubt.as_ref();
        call.can_confirm && doubt.is_some_and(|doubt| doubt.generation == call.generation)
    }
}
