//! A client's view of a stretch of the log.

use std::sync::Arc;

use super::fold::{Folded, require};
use crate::{
    Author, CallState, Gap, Hold, Position, RequestAttempt, RunId, RunStart, Status, Thread, ThreadKind,
    Timestamp,
};

/// One response, in the Responses API's terms.
///
/// A run does no work. The thread moves on whether or not anyone watches, and a run only fixes
/// which records a client is shown, so that they can be shown again unchanged.
#[derive(Clone, Debug)]
pub struct Run {
    /// What the client asked for.
    pub start: Arc<RunStart>,
    /// When.
    pub started: Timestamp,
    /// The [number](Thread::turn) of the turn that it began, or found.
    pub turn: u32,
    /// Where it ended.
    pub end: Option<Position>,
    /// Whether it ended on something other than an answer or a question for its client.
    pub(crate) stalled: bool,
    pub(crate) deleted: bool,
    /// When it ended.
    pub(super) ended: Option<Timestamp>,
    /// The later attempts of its request that it has answered.
    pub(super) retries: Vec<RequestAttempt>,
    /// When its client was found to have gone, unless that has come back.
    pub(super) reply_lost: Option<Timestamp>,
}

impl Run {
    /// Whether a client may have it shown again, or go on from it.
    pub fn is_kept(&self) -> bool {
        !self.start.unstored && !self.deleted
    }
}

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
            && matches!(self.status(), Status::Waiting | Status::Suspended)
            && self.unsettled_calls().all(|call| call.state != CallState::WithClient)
    }

    /// The doubt about the store, if only the operator's word on that can move the thread on.
    pub fn waits_for_operator(&self) -> Option<&Gap> {
        let waits_for_client = || self.unsettled_calls().any(|call| call.state == CallState::WithClient);
        self.suspension().filter(|_| self.open_holds().next().is_none() && !waits_for_client())
    }

    /// Whether a run ends here, given that the thread is at rest.
    pub(crate) fn must_end(&self, run: &Run) -> bool {
        let waits = || self.waits_for_others_than(&run.start.by) || self.waits_for_operator().is_some();
        run.end.is_none() && !(run.start.waits_for_others && waits())
    }

    /// Whether no client has asked for the thread to be kept, or all that did have deleted their runs.
    pub fn is_unstored(&self) -> bool {
        let has_only_unstored_runs = !self.runs.is_empty() && self.runs.values().all(|run| !run.is_kept());
        self.header.kind == ThreadKind::Chain && has_only_unstored_runs
    }

    /// Whether the log must be on disk before anything is shown or done. An unstored thread need
    /// not be, until it has a call for a server, a hold, a key or a retry to remember.
    pub fn must_be_written(&self) -> bool {
        let start = self.start();
        !self.is_unstored()
            || self.is_moved()
            || self.custody.imported_at > 0
            || self
                .calls
                .values()
                .any(|call| call.proposed_at > start && (call.is_outbound() || call.has_asked))
            || self.runs.values().any(|run| run.must_be_found() || run.deleted)
    }

    pub(super) fn start_run(&mut self, time: Timestamp, start: &Arc<RunStart>) -> Folded {
        let end = start.until.unwrap_or(self.position);
        require(
            self.start() < start.from && start.from <= end && end <= self.position,
            "the run lies outside the log",
        )?;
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
        let stalled = self.can_be_nudged()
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
