//! The steps that the folds of several kinds of record share.

use super::call::Call;
use super::frame::{Frame, FrameState};
use super::thread::Thread;
use crate::base::CallId;
use crate::record::{CancelReason, Ending, FramePath};

/// On failure, why a record does not follow from those before it.
pub(super) type Folded = Result<(), &'static str>;

pub(super) fn require(condition: bool, problem: &'static str) -> Folded {
    if condition { Ok(()) } else { Err(problem) }
}

impl Thread {
    pub(super) fn unsettled_mut(&mut self, id: CallId) -> Result<&mut Call, &'static str> {
        self.calls
            .get_mut(&id)
            .filter(|call| call.settled_at.is_none())
            .ok_or("there is no such unsettled call")
    }

    pub(super) fn revise(&mut self, path: &FramePath) -> Result<&mut Frame, &'static str> {
        let frame = self.frames.get_mut(path).ok_or("there is no such frame")?;
        frame.revision = self.position;
        Ok(frame)
    }

    /// Ends a frame and all beneath it, and marks their calls as never to be sent.
    pub(super) fn cancel_within(&mut self, top: &FramePath, reason: CancelReason) {
        for path in self.live.extract_if(.., |path| path.is_within(top)) {
            self.frames.entry(path).and_modify(|frame| frame.state = FrameState::Ended(Ending::Cancelled));
        }
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            if call.frame.is_within(top) {
                call.cancelled.get_or_insert(reason);
            }
        }
    }

    /// Has models reminded of those of these calls that were sent.
    pub(super) fn remind_models_of(&mut self, is_hidden: impl Fn(&Call) -> bool) {
        let sent = self.calls.values().enumerate().filter(|(_, call)| call.attempts > 0 && is_hidden(call));
        for (index, _) in sent {
            self.hidden_calls.entry(index).or_insert(self.position);
        }
    }
}
