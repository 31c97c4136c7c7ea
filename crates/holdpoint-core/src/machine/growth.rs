//! Keeps clients from growing a thread past its limit, since a thread is in memory whole.

use crate::model::{FailureKind, ModelFailure};
use crate::record::{Event, Outcome};
use crate::refusal::Refusal;
use crate::state::Thread;

/// A request that only watches or lends credentials still records its settings. It may have this much of them.
const MAX_WATCHER_WEIGHT: usize = 1 << 20;

impl Thread {
    /// Why its model may not be asked, if results and replies have taken it far past the limit on clients' content.
    pub fn too_large_failure(&self, limit: usize) -> Option<ModelFailure> {
        // A new thread's request is admitted even if it is past the limit, and must then be served.
        let admitted = limit.max(self.weight.at_first_run.unwrap_or(0));
        let (weight, limit) = (self.weight.total, admitted.saturating_add(limit / 2));
        (weight >= limit).then(|| ModelFailure {
            code: Some("thread_too_large".into()),
            ..ModelFailure::new(FailureKind::Rejected, Refusal::ThreadTooLarge { weight, limit }.to_string())
        })
    }
}

/// Refuses the events of a client's command if they bring content for which the thread has no room.
pub(super) fn check(thread: &Thread, events: &[Event], limit: usize) -> Result<(), Refusal> {
    // The limits on a request are all that a new thread needs.
    if thread.position() == 1 {
        return Ok(());
    }
    let decides =
        events.iter().any(|event| matches!(event, Event::HoldDecided { .. } | Event::VoteCast { .. }));
    let is_content = |event: &Event| match event {
        Event::MessagesAdded { .. }
        | Event::Annotated { .. }
        | Event::CallSettled { outcome: Outcome::Returned(_), .. } => true,
        // Clients send these along with every request, and a decision must always be taken.
        Event::StateSet { .. } | Event::TurnStarted { .. } => !decides,
        Event::RunStarted(_) => !decides && event.weight() > MAX_WATCHER_WEIGHT,
        _ => false,
    };
    if !events.iter().any(is_content) {
        return Ok(());
    }
    let weight = events.iter().map(Event::weight).fold(thread.weight.total, usize::saturating_add);
    if weight > limit { Err(Refusal::ThreadTooLarge { weight, limit }) } else { Ok(()) }
}
