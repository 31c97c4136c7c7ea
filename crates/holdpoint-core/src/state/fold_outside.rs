//! Folds the records of an outside call and its caller.

use std::sync::Arc;

use super::call::CallState;
use super::fold_steps::{Folded, require};
use super::outside_state::{Attendance, OutsideState};
use super::thread::Thread;
use crate::base::Timestamp;
use crate::model::Reply;
use crate::record::{CallOrigin, Event, FrameKind, FramePath, Proposal, Runner};

impl Thread {
    pub(super) fn add_outside_call(
        &mut self,
        time: Timestamp,
        proposal: &Proposal,
        origin: &Arc<CallOrigin>,
    ) -> Folded {
        require(
            self.root().kind == FrameKind::External && self.root().is_in_turn(),
            "no outside call is due",
        )?;
        require(self.calls.is_empty(), "the thread has its outside call already")?;
        let runner = proposal.tool.as_ref().map(|tool| tool.runner);
        let expected = if origin.timeout.is_some() { Runner::Caller } else { Runner::Driver };
        require(runner == Some(expected), "the outside call does not run where it says")?;
        let reply = Arc::new(Reply { id: proposal.call.id.with_prefix("step_"), ..Reply::default() });
        self.propose(time, &FramePath::ROOT, &reply, std::slice::from_ref(proposal), None)?;
        let (requests, claims, late_results, since) = Default::default();
        self.outside =
            Some(Box::new(OutsideState { origin: origin.clone(), requests, claims, late_results, since }));
        Ok(())
    }

    /// Folds what an event says of the outside call, once the rest of the thread has taken it in.
    pub(super) fn note_outside(&mut self, time: Timestamp, event: &Event) -> Folded {
        let is_about_a_caller =
            matches!(event, Event::CallerWaits(_) | Event::CallerLeft { .. } | Event::CallerTold { .. });
        let Some((state, (_, call))) = self.outside.as_deref_mut().zip(self.calls.first_mut()) else {
            return require(!is_about_a_caller, "the thread has no outside call");
        };
        match *event {
            Event::CallerWaits(waiter) => {
                state.requests.insert(waiter.id, Attendance::Waiting { until: waiter.until });
                // As after any request, a call that lacked credentials is tried again.
                if call.state == CallState::Parked {
                    call.state = CallState::Released;
                }
            }
            Event::CallerLeft { waiter, has_cancelled } => {
                state.requests.insert(waiter, Attendance::Gone { at: time, has_cancelled });
            }
            Event::CallerTold { waiter } => {
                let told = if call.outcome().is_some() { Attendance::Collected } else { Attendance::Told };
                state.requests.insert(waiter, told);
            }
            Event::CallDispatched { worker, .. } => {
                require(worker.is_some() == call.runs_in_caller(), "only a caller's own call has a worker")?;
                state.claims.extend(worker.map(|worker| (worker, call.attempts)));
                state.since = time;
            }
            Event::CallReleased { .. } | Event::CallSettled { .. } => state.since = time,
            Event::ResultCameLate { attempt, ref outcome, .. } => {
                state.late_results.push((attempt, outcome.clone()));
            }
            _ => {}
        }
        // Whoever has its hold before them must learn that an approval would now do something else.
        if let (CallState::Held(hold), true) = (&call.state, is_about_a_caller) {
            self.holds[hold].marked_at = self.position;
        }
        if matches!(event, Event::CallerLeft { .. }) {
            self.recall_outside_call();
        }
        Ok(())
    }

    /// A released call may wait long for its server. If a request goes meanwhile, the call must be asked for again.
    fn recall_outside_call(&mut self) {
        let approval = self.outside_call().and_then(|outside| Some(outside.unannounced_approval()?.id));
        if let Some((hold, (_, call))) = approval.zip(self.calls.first_mut())
            && matches!(call.state, CallState::Released | CallState::Parked | CallState::Frozen)
        {
            call.state = CallState::Held(hold);
        }
    }
}
