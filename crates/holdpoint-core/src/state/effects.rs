//! The work that a thread has due, and where that leaves it.

use super::call::{Call, CallState};
use super::frame::{Frame, FrameState};
use super::hold::Hold;
use super::preview::PreviewStage;
use super::thread::Thread;
use crate::base::{CallId, Digest, Position, Timestamp};
use crate::model::ModelFailure;
use crate::record::{Event, FrameKind, FramePath};

/// Work that a driver must start. Listing an effect again while it is under way is normal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Send [`Thread::model_request`], and report with [`Command::ModelEnded`](crate::Command::ModelEnded).
    AskModel {
        /// The frame that asks.
        frame: FramePath,
        /// Tells this request from an earlier one of the frame's, whose reply would be stale.
        revision: Position,
    },
    /// Reach the server of the call's preview, and report with [`Command::SendPreview`](crate::Command::SendPreview).
    PreparePreview(CallId),
    /// Report with [`Command::PreviewEnded`](crate::Command::PreviewEnded). As with a call, only the driver
    /// that committed its record sends it.
    AwaitPreview {
        /// The call that it is about.
        call: CallId,
        /// Tells it from the call's other previews.
        sent_at: Position,
    },
    /// Reach the call's server, and report with [`Command::Dispatch`](crate::Command::Dispatch).
    Prepare(CallId),
    /// Report with [`Command::CallEnded`](crate::Command::CallEnded).
    ///
    /// Only the driver that committed the dispatch may send the call. Any other reports it lost.
    AwaitResult {
        /// The call.
        call: CallId,
        /// Which dispatch of it, counted from 1.
        attempt: u32,
    },
}

/// A thread in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has work due.
    Running,
    /// It waits for a person, or for the client to run a function.
    Waiting,
    /// It waits for a request that brings credentials, or for a sign-in.
    NeedsCredentials,
    /// It is from before a doubt about its store, and waits for the operator.
    Suspended,
    /// A call is due, and a freeze stops it.
    Frozen,
    /// A model request failed.
    Failed,
    /// Its last turn is over.
    Idle,
    /// It has left for another store.
    Moved,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Waiting,
        Self::NeedsCredentials,
        Self::Suspended,
        Self::Frozen,
        Self::Failed,
        Self::Idle,
        Self::Moved,
    ];

    /// The public name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::NeedsCredentials => "needs_credentials",
            Self::Suspended => "suspended",
            Self::Frozen => "frozen",
            Self::Failed => "failed",
            Self::Idle => "idle",
            Self::Moved => "moved",
        }
    }
}

impl Thread {
    /// The work that is due. Starting, resuming and recovering all come down to doing this.
    pub fn effects(&self) -> impl Iterator<Item = Effect> {
        self.work().filter(|_| !self.is_moved())
    }

    /// What is to be done, here or wherever the thread has been moved to.
    fn work(&self) -> impl Iterator<Item = Effect> {
        let calls = self.unsettled_calls().filter_map(|call| match (&call.state, call.awaited_preview()) {
            _ if call.runs_in_caller() => None,
            (_, Some(&PreviewStage::Sent(_, sent_at))) => {
                Some(Effect::AwaitPreview { call: call.id(), sent_at })
            }
            (_, Some(_)) => Some(Effect::PreparePreview(call.id())),
            (CallState::Released, _) => Some(Effect::Prepare(call.id())),
            (CallState::Dispatched, _) => {
                Some(Effect::AwaitResult { call: call.id(), attempt: call.attempts })
            }
            _ => None,
        });
        let models = self
            .live_frames()
            .filter(|(path, frame)| self.is_asking(path, frame))
            .map(|(path, frame)| Effect::AskModel { frame: path.clone(), revision: frame.revision });
        // The result of a call that was sent is still awaited.
        calls
            .chain(models)
            .filter(|effect| self.suspension().is_none() || matches!(effect, Effect::AwaitResult { .. }))
    }

    /// The thread in one word.
    pub fn status(&self) -> Status {
        if self.is_moved() {
            Status::Moved
        } else if self.effects().next().is_some() {
            Status::Running
        } else if self.suspension().is_some() {
            Status::Suspended
        } else if self.has_frozen_call() {
            Status::Frozen
        } else if self.unsettled_calls().any(|call| call.state == CallState::Parked) {
            Status::NeedsCredentials
        } else if self.resumptions().next().is_some() && self.open_holds().next().is_none() {
            Status::Failed
        } else if !self.unsettled.is_empty() {
            Status::Waiting
        } else {
            Status::Idle
        }
    }

    pub(crate) fn has_frozen_call(&self) -> bool {
        self.unsettled_calls().any(|call| call.state == CallState::Frozen)
    }

    /// Whether a client has anything more to wait for. After a cancel it has not, although a call
    /// that was already sent may still be running.
    pub fn is_at_rest(&self) -> bool {
        !self.root().is_in_turn() || self.work().next().is_none()
    }

    /// When something next expires or is due, so that the thread must be woken.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let waiting = self.unsettled_calls().filter(|_| !self.is_moved());
        let deadline = |call| match self.open_hold(call) {
            Some(hold) => hold.next_deadline(),
            None => self.approval_of_parked(call)?.terms.deadline,
        };
        let outside = self.outside_call().filter(|_| !self.is_moved());
        let outside = outside.map(|call| [call.deadline(), call.next_to_go().map(|(time, _)| time)]);
        let own = waiting.map(|call| call.awaited_until.or(deadline(call)));
        own.chain(outside.into_iter().flatten()).flatten().min()
    }

    /// A call that waits for credentials does so only until this hold's deadline.
    pub(crate) fn approval_of_parked(&self, call: &Call) -> Option<&Hold> {
        self.holds
            .get(&call.approval.filter(|_| call.state == CallState::Parked && self.suspension().is_none())?)
    }

    /// The setups that the thread needs in order to go on.
    pub fn setup_ids(&self) -> impl Iterator<Item = Digest> {
        let turns = self.live_frames().filter_map(|(_, frame)| frame.member.as_ref());
        turns.chain(self.unsettled_calls().map(|call| &call.member)).map(|member| member.setup_id)
    }

    /// Whether a client's next request would set the thread going again, with nothing answered.
    pub fn can_resume(&self) -> bool {
        self.resumptions().next().is_some()
            || self.unsettled_calls().any(|call| call.state == CallState::Parked)
    }

    /// A model request that failed and waits for a client to ask again, or the safety stop that ended the turn.
    pub fn failure(&self) -> Option<&ModelFailure> {
        let waiting = self.live_frames().find_map(|(_, frame)| match &frame.state {
            FrameState::Failed(failure) => Some(failure),
            _ => None,
        });
        waiting.or(self.rejections.safety_stop.as_ref())
    }

    /// The events that try the failed model requests again.
    pub(crate) fn resumptions(&self) -> impl Iterator<Item = Event> {
        let failed = self.live_frames().filter(|(_, frame)| matches!(frame.state, FrameState::Failed(..)));
        failed.map(|(path, _)| Event::FrameResumed { frame: path.clone() })
    }

    pub(crate) fn is_asking(&self, path: &FramePath, frame: &Frame) -> bool {
        frame.kind == FrameKind::Agent && frame.state == FrameState::Active && self.has_settled(path)
    }

    pub(crate) fn has_settled(&self, frame: &FramePath) -> bool {
        self.unsettled_calls().all(|call| call.frame != *frame)
    }
}
