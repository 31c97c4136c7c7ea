//! When a thread's runs start and end, and the drafts that they keep.

use std::sync::Arc;

use super::call::{Call, CallState};
use super::effects::Status;
use super::fold_steps::{Folded, require};
use super::hold::Hold;
use super::run::Run;
use super::thread::Thread;
use crate::base::{Position, RunId, Timestamp};
use crate::record::{Author, DraftPiece, FramePath, RunStart, StoreRewind, ThreadKind};

impl Thread {
    /// A run by its id.
    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.runs.get(&id)
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.values()
    }

    /// Whether any run has yet to end.
    pub fn has_open_runs(&self) -> bool {
        self.first_open_run.is_some()
    }

    /// Whether it waits for holds alone, and none of them for this person.
    pub fn waits_for_others_than(&self, person: &Author) -> bool {
        let is_for_others = |hold: &Hold| !hold.awaits(person) && !hold.is_unknown_outcome();
        self.open_holds().next().is_some()
            && self.open_holds().all(is_for_others)
            && matches!(self.status(), Status::Waiting | Status::Suspended | Status::Frozen)
            && self.unsettled_calls().all(|call| call.state != CallState::WithClient)
    }

    /// The doubt about the store, if only the operator's answer to that can move the thread on.
    pub fn waits_for_operator(&self) -> Option<&StoreRewind> {
        self.suspension().filter(|_| self.asks_nobody())
    }

    /// Whether only the end of a freeze can move the thread on.
    pub fn waits_for_freeze(&self) -> bool {
        self.has_frozen_call() && self.asks_nobody()
    }

    fn asks_nobody(&self) -> bool {
        self.open_holds().next().is_none()
            && self.unsettled_calls().all(|call| call.state != CallState::WithClient)
    }

    /// Whether a run ends here, given that the thread is at rest.
    pub(crate) fn must_end(&self, run: &Run) -> bool {
        let waits = || {
            self.waits_for_others_than(&run.start.by)
                || self.waits_for_operator().is_some()
                || self.waits_for_freeze()
        };
        run.end.is_none() && !(run.start.waits_for_others && waits())
    }

    /// Whether no client has asked for the thread to be kept, not even in a run that has been deleted since.
    pub fn was_never_stored(&self) -> bool {
        self.is_unstored() && self.runs.values().all(|run| run.start.unstored)
    }

    /// Whether no client has asked for the thread to be kept, or all that did have deleted their runs.
    pub fn is_unstored(&self) -> bool {
        let has_only_unstored_runs = !self.runs.is_empty() && self.runs.values().all(|run| !run.is_kept());
        // Only a thread that is kept gets a snapshot.
        self.header.kind == ThreadKind::Chain && self.earlier.is_none() && has_only_unstored_runs
    }

    /// Whether the log must be on disk before anything is shown or done. An unstored thread need
    /// not be, until it has a call for a server, a hold, a charge, a key or a retry to remember.
    pub fn must_be_written(&self) -> bool {
        let needs_log =
            |call: &Call| call.proposed_at > self.start() && (call.is_outbound() || call.has_asked);
        !self.is_unstored()
            || self.is_moved()
            || self.transfer.imported_at > 0
            || !self.budget_changes.is_empty()
            || self.calls.values().any(needs_log)
            || self.runs.values().any(|run| run.must_be_found() || run.deleted)
    }

    /// All the pieces of the last reply that was drafted, joined.
    pub fn draft(&self) -> Option<&DraftPiece> {
        self.draft.as_ref()
    }

    /// The revision of the root's model request, if one is due and an open run keeps its draft.
    pub fn draft_to_keep(&self) -> Option<Position> {
        let mut open = self.runs[self.first_open_run?..].values().filter(|run| run.end.is_none());
        let is_kept = open.any(|run| run.start.keeps_drafts) && self.is_asking(&FramePath::ROOT, self.root());
        is_kept.then(|| self.root().revision)
    }

    pub(super) fn add_to_draft(&mut self, piece: &DraftPiece) -> Folded {
        require(self.draft_to_keep().is_some(), "no run keeps a draft now")?;
        match &mut self.draft {
            Some(draft) if draft.reply == piece.reply => {
                draft.reasoning.push_str(&piece.reasoning);
                draft.text.push_str(&piece.text);
            }
            other => *other = Some(piece.clone()),
        }
        Ok(())
    }

    pub(super) fn start_run(&mut self, time: Timestamp, start: &Arc<RunStart>) -> Folded {
        let end = start.until.unwrap_or(self.position);
        let is_inside = self.start() < start.from && start.from <= end && end <= self.position;
        require(is_inside, "the run lies outside the log")?;
        require(start.id.thread() == self.id(), "the run's id is another thread's")?;
        let run = Run {
            start: start.clone(),
            started: time,
            turn: self.turn,
            end: start.until,
            stalled: false,
            deleted: false,
            ended: start.until.map(|_| time),
            retries: Vec::new(),
            reply_lost: None,
        };
        let (index, earlier) = self.runs.insert_full(start.id, run);
        if start.until.is_none() {
            self.first_open_run.get_or_insert(index);
        }
        // The request may have brought credentials. A call that still lacks them is parked again.
        for &index in &self.unsettled {
            if self.calls[index].state == CallState::Parked {
                self.calls[index].state = CallState::Released;
            }
        }
        require(earlier.is_none(), "two runs have one id")
    }

    pub(super) fn end_runs(&mut self, time: Timestamp) -> Folded {
        let first = self.first_open_run.take().ok_or("no run is open")?;
        let stalled = self.can_resume()
            || self.has_frozen_call()
            || self.waits_for_operator().is_some()
            || self.open_holds().any(Hold::is_unknown_outcome);
        for index in first..self.runs.len() {
            if self.must_end(&self.runs[index]) {
                self.runs[index].ended = Some(time);
                (self.runs[index].end, self.runs[index].stalled) =
                    (Some(self.position), stalled || self.waits_for_others_than(&self.runs[index].start.by));
            } else if self.runs[index].end.is_none() {
                self.first_open_run.get_or_insert(index);
            }
        }
        Ok(())
    }
}
