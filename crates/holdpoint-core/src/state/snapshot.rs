//! A thread's state between two turns, less those turns. A fold can go on from it without reading what came before.
//!
//! Such a fold never differs from the whole one in what it has. It refuses a record that reaches back past its
//! snapshot, and [`Thread::can_handle`] tells which commands would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::MemberRef;
use super::frame::{Entry, Frame, FrameState};
use super::grant::Grant;
use super::thread::{Earlier, StoreRewinds, Thread, Transfer};
use super::weight::HistoryWeight;
use crate::base::{Position, Timestamp};
use crate::model::Part;
use crate::record::{Author, Ending, FrameKind, FramePath, Header};

/// A snapshot is due after this many turns, and after any one turn of this many records.
const TURNS: u32 = 8;
const RECORDS: Position = 128;

/// A larger one, as of a large shared state, would cost more to store again and again than it saves.
const MAX_BYTES: usize = 64 << 10;

const OPENING_CHARACTERS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    earlier: Earlier,
    header: Header,
    created: Timestamp,
    updated: Timestamp,
    transfer: Transfer,
    rewinds: StoreRewinds,
    /// These two are lists of at most one, since a value may itself be null.
    metadata: Vec<Value>,
    shared_state: Vec<Value>,
    state_updated_at: Position,
    /// Each with how often it was used.
    grants: Vec<(Grant, u32)>,
    turn: u32,
    caller: Option<Arc<Author>>,
    progress: Position,
    weight: HistoryWeight,
    root: Root,
}

#[derive(Serialize, Deserialize)]
struct Root {
    kind: FrameKind,
    member: Option<MemberRef>,
    started_at: Position,
    revision: Position,
    children: Range<u32>,
}

impl Thread {
    /// Its snapshot as JSON, if one is due here.
    pub fn snapshot(&self) -> Option<String> {
        let is_due = self.turn.is_multiple_of(TURNS) || self.position - self.root().started_at >= RECORDS;
        // A run that only watched would repeat the last one.
        let has_just_answered = self.progress + 1 == self.position;
        if is_due && has_just_answered { self.snapshot_now() } else { None }
    }

    /// Its snapshot, if the last run has just ended with an answer, and nothing is left over for a later one.
    pub fn snapshot_now(&self) -> Option<String> {
        let root = self.root();
        // The next turn would look back into one that ended otherwise.
        let is_quiet = root.ending() == Some(Ending::Answered)
            && self.runs.last().is_some_and(|(_, run)| run.end == Some(self.position))
            && !self.has_open_runs()
            && self.unsettled.is_empty()
            && self.live.is_empty()
            && self.rejections.is_settled();
        if !is_quiet || self.is_unstored() || self.is_moved() || self.outside.is_some() {
            return None;
        }
        let topics =
            self.grants.iter().filter_map(|grant| Some((grant.hold, self.approval_topic(grant.hold)?)));
        let earlier = Earlier {
            position: self.position,
            calls: self.call_count(),
            transcript: self.transcript_offset() + self.transcript().len(),
            opening: self.opening(),
            speaker: self.last_speaker(root).map(String::from),
            has_review: self.has_review_before(self.position),
            granted: topics.collect(),
        };
        let snapshot = Snapshot {
            earlier,
            header: self.header.clone(),
            created: self.created,
            updated: self.updated,
            transfer: self.transfer.clone(),
            rewinds: self.rewinds.clone(),
            metadata: self.metadata.iter().cloned().collect(),
            shared_state: self.shared_state.iter().cloned().collect(),
            state_updated_at: self.state_updated_at,
            grants: self.grants.iter().map(|grant| (grant.clone(), grant.used)).collect(),
            turn: self.turn,
            caller: self.caller.clone(),
            progress: self.progress,
            weight: self.weight.clone(),
            root: Root {
                kind: root.kind,
                member: root.member.clone(),
                started_at: root.started_at,
                revision: root.revision,
                children: root.children.clone(),
            },
        };
        serde_json::to_string(&snapshot).ok().filter(|json| json.len() <= MAX_BYTES)
    }

    /// The state from which the records after a snapshot are folded.
    pub fn from_snapshot(json: &str) -> Option<Self> {
        let mut it: Snapshot = serde_json::from_str(json).ok()?;
        let Root { kind, member, started_at, revision, children } = it.root;
        let state = FrameState::Ended(Ending::Answered);
        let root = Frame { state, kind, member, started_at, revision, children, ..Frame::default() };
        let used = |(grant, used)| Grant { used, ..grant };
        Some(Self {
            updated: it.updated,
            transfer: it.transfer,
            rewinds: it.rewinds,
            metadata: it.metadata.pop(),
            position: it.earlier.position,
            frames: BTreeMap::from([(FramePath::ROOT, root)]),
            shared_state: it.shared_state.pop(),
            state_updated_at: it.state_updated_at,
            grants: it.grants.into_iter().map(used).collect(),
            turn: it.turn,
            caller: it.caller,
            progress: it.progress,
            weight: it.weight,
            earlier: Some(Arc::new(it.earlier)),
            ..Self::new(it.header, it.created)
        })
    }

    /// The position up to which its models are shown a compaction in place of the history.
    pub fn context_start(&self) -> Position {
        // A workflow's members see the history as it stood when they began.
        let root = self.root();
        let until = if root.kind == FrameKind::Workflow && root.is_in_turn() {
            root.started_at
        } else {
            self.position
        };
        root.compactions.iter().map(|compaction| compaction.through).rfind(|&at| at <= until).unwrap_or(0)
    }

    /// Whether it has all that a turn needs: what its model is shown, and what has happened since the user last spoke.
    pub fn has_context(&self) -> bool {
        let start = self.folded_from();
        start == 0 || (self.context_start() >= start && self.root().last_user_message() > 0)
    }

    /// How many entries of the whole transcript come before [`Self::transcript`].
    pub fn transcript_offset(&self) -> usize {
        self.earlier.as_ref().map_or(0, |earlier| earlier.transcript)
    }

    /// How the user's first message begins.
    pub fn opening(&self) -> Option<String> {
        self.earlier.as_ref().and_then(|earlier| earlier.opening.clone()).or_else(|| {
            let first = self.root().entries().iter().find_map(Entry::prompt)?;
            Some(Part::join(&first.parts).trim().chars().take(OPENING_CHARACTERS).collect())
        })
    }
}
