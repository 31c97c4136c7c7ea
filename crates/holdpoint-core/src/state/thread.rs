//! A thread's state, and the ways to look things up in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Call, CallState, Reservation};
use super::frame::{Batch, Content, Entry, Frame};
use super::grant::Grant;
use super::hold::{ApprovalTopic, Hold};
use super::outside_state::OutsideState;
use super::run::Run;
use super::weight::HistoryWeight;
use crate::base::{CallId, Digest, HoldId, Position, RunId, ThreadId, Timestamp};
use crate::definition::{Definitions, ReviewTerms};
use crate::model::{ModelFailure, Prompt, Reply};
use crate::record::{Author, DraftPiece, EntryKey, FramePath, Generation, Header, StoreRewind, Subject};

/// Everything that a thread's log says, less its older turns if it was [folded from](Self::folded_from) a snapshot.
#[derive(Clone, Debug)]
pub struct Thread {
    pub(super) header: Header,
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    pub(crate) transfer: Transfer,
    pub(super) rewinds: StoreRewinds,
    pub(super) metadata: Option<Value>,
    pub(super) position: Position,
    /// Always holds the root.
    pub(crate) frames: BTreeMap<FramePath, Frame>,
    /// The frames that are in a turn, so that those which have ended cost nothing.
    pub(crate) live: BTreeSet<FramePath>,
    /// The state that the agent shares with its client, and where it last changed.
    pub(super) shared_state: Option<Value>,
    pub(super) state_updated_at: Position,
    /// What models are shown of it. Their own changes reach them as results, so prompts keep their prefix.
    pub(super) state_shown: Option<Value>,
    /// Indexes into `calls` of those that were sent, and that a history no longer shows, with where each went.
    pub(super) hidden_calls: BTreeMap<usize, Position>,
    pub(crate) calls: IndexMap<CallId, Call>,
    /// Indexes into `calls`, so that a long thread's settled calls cost nothing.
    pub(super) unsettled: BTreeSet<usize>,
    pub(super) holds: IndexMap<HoldId, Hold>,
    pub(super) grants: Vec<Grant>,
    /// In the order of the log.
    pub(super) budget_changes: Vec<BudgetChange>,
    pub(super) turn: u32,
    /// Who began the latest turn.
    pub(crate) caller: Option<Arc<Author>>,
    pub(crate) runs: IndexMap<RunId, Run>,
    /// The index in `runs` of the oldest that is open.
    pub(crate) first_open_run: Option<usize>,
    /// The position of the last record that was not about runs.
    pub(crate) progress: Position,
    /// The positions at which a client's new messages left a finished batch behind.
    pub(crate) breaks: Vec<Position>,
    /// All that is committed of the last reply that was drafted.
    pub(super) draft: Option<DraftPiece>,
    /// The entries that a client has taken out of the root's history.
    pub(super) removed: BTreeSet<EntryKey>,
    pub(super) rejections: Rejections,
    pub(crate) weight: HistoryWeight,
    pub(super) outside: Option<Box<OutsideState>>,
    pub(super) earlier: Option<Arc<Earlier>>,
}

/// What a fold from a snapshot knows of the turns before that.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub(super) position: Position,
    /// How many calls they made, and how many entries of the transcript.
    pub(super) calls: usize,
    pub(super) transcript: usize,
    pub(super) opening: Option<String>,
    pub(super) speaker: Option<String>,
    pub(super) has_review: bool,
    /// The holds on which the grants of that time were given.
    pub(super) granted: Vec<(HoldId, ApprovalTopic)>,
}

#[derive(Clone, Debug)]
pub(super) struct BudgetChange {
    /// The position just after its record.
    pub(super) at: Position,
    pub(super) call: CallId,
    pub(super) before: Option<Arc<Reservation>>,
}

/// Whether a thread has left this store, and how much of it came from another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Transfer {
    pub(super) is_moved: bool,
    pub(super) moved_to: Option<String>,
    /// The position just after the last import, or 0.
    pub(crate) imported_at: Position,
    /// The setups that were in use then, and that no local turn has pinned since.
    pub(super) foreign_setups: BTreeSet<Digest>,
    /// Whether nobody has decided a hold or started a turn since.
    pub(super) is_unattended: bool,
}

/// How the rewinds of its store affect a thread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StoreRewinds {
    /// That of the latest turn, and so of the calls that it makes.
    pub(super) generation: Generation,
    /// The doubt that the thread waits on.
    pub(super) suspension: Option<StoreRewind>,
    /// It is set if the latest turn may have gone further than the log says. All its calls then need an approval.
    pub(super) rewound_turn: Option<RewoundTurn>,
    /// Whether a new message has just taken the place of an unfinished turn.
    pub(super) is_superseded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum RewoundTurn {
    /// The store lost commits, for this cause.
    Restored(String),
    /// The thread is an imported copy. Whoever answers its question or plan review means it to go on here.
    Copied,
}

/// What providers have refused of a thread.
#[derive(Clone, Debug, Default)]
pub(super) struct Rejections {
    /// If a filter refused the latest turn, the number of entries that the root had then.
    pub(super) latest: Option<usize>,
    /// The root's entries that a filter refused before the user went on. It would refuse any request with them.
    pub(super) entries: BTreeSet<EntryKey>,
    /// The attachments that the latest turn's failure names to the client.
    pub(super) named: Vec<Digest>,
    /// Those that were named, each with the message that the user sent next.
    pub(super) given_up: Vec<(Digest, Arc<Prompt>)>,
    /// What ended the latest turn, if a provider's safety system did.
    pub(super) safety_stop: Option<ModelFailure>,
}

impl Rejections {
    /// Whether the next turn has nothing to take up.
    pub(super) fn is_settled(&self) -> bool {
        self.latest.is_none() && self.named.is_empty() && self.safety_stop.is_none()
    }
}

impl Call {
    /// Who must answer it, if it is a workflow's question or plan review.
    pub(crate) fn review_terms<'a>(
        &self,
        thread: &Thread,
        definitions: &'a Definitions,
    ) -> Option<&'a ReviewTerms> {
        let workflow = definitions.get(&self.member.setup_id)?.workflow(&self.member.name)?;
        let step = thread.frame(&self.frame)?.name();
        workflow
            .reviews()
            .into_iter()
            .find(|(node, _)| node.is_none_or(|node| node == step))
            .map(|(_, terms)| terms)
    }
}

impl Thread {
    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.header.id
    }

    /// Whose it is, and where it came from.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// When it was created.
    pub fn created(&self) -> Timestamp {
        self.created
    }

    /// When its last record was written.
    pub fn updated(&self) -> Timestamp {
        self.updated
    }

    /// The client's own data about it.
    pub fn metadata(&self) -> Option<&Value> {
        self.metadata.as_ref()
    }

    /// The length of its log.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The position of the snapshot that it was folded from, or 0 if it is whole.
    ///
    /// It lacks the entries, frames, calls, holds and runs from before that.
    pub fn folded_from(&self) -> Position {
        self.earlier.as_ref().map_or(0, |earlier| earlier.position)
    }

    /// The number of its latest turn, counted from 1, or 0 before the first. No number is used twice.
    pub fn turn(&self) -> u32 {
        self.turn
    }

    /// Who began the latest turn.
    pub fn caller(&self) -> Option<&Author> {
        self.caller.as_deref()
    }

    /// The frame that its turns run in.
    pub fn root(&self) -> &Frame {
        &self.frames[&FramePath::ROOT]
    }

    /// A frame by its path.
    pub fn frame(&self, path: &FramePath) -> Option<&Frame> {
        self.frames.get(path)
    }

    /// Every frame, each before those beneath it.
    pub fn frames(&self) -> impl Iterator<Item = (&FramePath, &Frame)> {
        self.frames.iter()
    }

    /// The frames of its latest turn, each before those beneath it.
    pub fn frames_of_turn(&self) -> impl Iterator<Item = (&FramePath, &Frame)> {
        self.frames().filter(|(_, frame)| frame.started_at >= self.root().started_at)
    }

    /// The frames that are in a turn, each before those beneath it.
    pub fn live_frames(&self) -> impl Iterator<Item = (&FramePath, &Frame)> {
        self.live.iter().map(|path| (path, &self.frames[path]))
    }

    /// The frames that a frame has started in its latest turn, in order.
    pub fn children(&self, path: &FramePath) -> impl Iterator<Item = (&FramePath, &Frame)> {
        let indexes = self.frame(path).map(|frame| frame.children.clone()).unwrap_or_default();
        indexes.filter_map(|index| self.frames.get_key_value(&path.child(index)))
    }

    /// The root's entries, under keys that no removal shifts.
    pub fn keyed_entries(&self) -> impl Iterator<Item = (EntryKey, &Entry)> {
        self.with_keys(&self.root().history)
    }

    /// `entries` are the root's, from the first that some record added.
    pub(super) fn with_keys<'a>(
        &'a self,
        entries: &'a [Entry],
    ) -> impl Iterator<Item = (EntryKey, &'a Entry)> {
        entries.chunk_by(|a, b| a.at == b.at).flat_map(|entries| {
            let keys = (0..).map(|ordinal| EntryKey { at: entries[0].at, ordinal });
            keys.filter(|key| !self.removed.contains(key)).zip(entries)
        })
    }

    /// The state that the agent shares with its client.
    pub fn shared_state(&self) -> Option<&Value> {
        self.shared_state.as_ref()
    }

    /// Where the shared state last changed.
    pub fn state_updated_at(&self) -> Position {
        self.state_updated_at
    }

    /// A call by its id.
    pub fn call(&self, id: CallId) -> Option<&Call> {
        self.calls.get(&id)
    }

    /// Every call, in the order in which they were made.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.values()
    }

    /// A hold by its id, with the call that it is about.
    pub fn hold(&self, id: HoldId) -> Option<(&Hold, &Call)> {
        self.holds.get(&id).map(|hold| (hold, &self.calls[&hold.call]))
    }

    /// What a hold asked approval for. One whose grant is in force is known even if it precedes the snapshot.
    pub fn approval_topic(&self, id: HoldId) -> Option<ApprovalTopic> {
        let Some((hold, call)) = self.hold(id) else {
            let mut granted = self.earlier.as_ref()?.granted.iter();
            return granted.find(|(hold, _)| *hold == id).map(|(_, topic)| topic.clone());
        };
        let Subject::Approval { rule, server, .. } = &hold.subject else { return None };
        let server = server.as_deref().or(call.server()).map(String::from);
        Some(ApprovalTopic { rule: rule.clone(), server, tool: call.tool_name().into() })
    }

    /// How many calls it has ever had.
    pub(super) fn call_count(&self) -> usize {
        self.earlier.as_ref().map_or(0, |earlier| earlier.calls) + self.calls.len()
    }

    /// The calls that have no result yet, in the order in which they were made.
    pub fn unsettled_calls(&self) -> impl Iterator<Item = &Call> {
        self.unsettled.iter().map(|&index| &self.calls[index])
    }

    /// The hold that a call is waiting for.
    pub fn open_hold(&self, call: &Call) -> Option<&Hold> {
        let CallState::Held(hold) = call.state else { return None };
        Some(&self.holds[&hold]).filter(|hold| hold.resolution.is_none())
    }

    /// Whether a fork from here could run a call twice, or use a person's yes again.
    pub(crate) fn blocks_fork(&self) -> bool {
        let mut of_turn =
            self.holds.values().rev().take_while(|hold| hold.opened_at > self.root().started_at);
        self.unsettled_calls().any(Call::blocks_fork)
            || (self.root().is_in_turn() && of_turn.any(Hold::is_answered_review))
    }

    /// Whether particular people had answered a workflow before this position.
    pub(crate) fn has_review_before(&self, position: Position) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| earlier.has_review)
            || self.holds.values().any(|hold| hold.is_answered_review() && hold.closed_at() <= Some(position))
    }

    /// The open holds, in the order of their calls.
    pub fn open_holds(&self) -> impl Iterator<Item = &Hold> {
        self.unsettled_calls().filter_map(|call| self.open_hold(call))
    }

    /// The grants that were given on its holds and not revoked, oldest first. Some may have ended.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// The holds whose status changed after `position`, for a store's index.
    pub fn holds_changed_since(&self, position: Position) -> impl Iterator<Item = &Hold> {
        self.holds.values().filter(move |hold| hold.changed_at() > position)
    }

    /// The reply of one of this thread's models that has this id.
    pub fn batch(&self, reply: &str) -> Option<Batch<'_>> {
        self.find_batch(|candidate, _| candidate.id == reply)
    }

    /// The reply that made this call.
    pub fn batch_of(&self, call: CallId) -> Option<Batch<'_>> {
        let index = self.calls.get_index_of(&call)?;
        self.find_batch(|_, calls| calls.contains(&index))
    }

    /// The calls of a [`Content::Replied`].
    pub fn calls_in(&self, calls: &Range<usize>) -> impl Iterator<Item = &Call> {
        self.calls[calls.clone()].values()
    }

    /// Where the thread's own records begin.
    pub fn start(&self) -> Position {
        self.header.parent.map_or(0, |parent| parent.position)
    }

    fn find_batch(&self, is_it: impl Fn(&Arc<Reply>, &Range<usize>) -> bool) -> Option<Batch<'_>> {
        self.frames.values().flat_map(|frame| frame.history.iter().rev()).find_map(|entry| {
            match &entry.content {
                Content::Replied { reply, calls, .. } if is_it(reply, calls) => {
                    Some(Batch { reply, calls: self.calls_in(calls).collect() })
                }
                _ => None,
            }
        })
    }
}
