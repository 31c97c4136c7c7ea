//! What came before and after a hold, as far as its card tells of that.

use holdpoint_core::{Call, Ending, Event, FrameState, Hold, Status, Thread, Timestamp};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;

use super::text;

/// How many of the calls that followed an answer are shown.
const MAX_CALLS: usize = 5;

/// How a call whose outcome is unknown went out. A person needs this to find it in the tool's own system.
pub(super) struct Sending<'a> {
    pub(super) times: Vec<Timestamp>,
    pub(super) approval: Option<&'a Hold>,
}

/// What has come of the answer to a question or a plan review.
pub(super) struct Sequel<'a> {
    pub(super) calls: Vec<&'a Call>,
    /// The hold that was raised next.
    pub(super) next: Option<&'a Hold>,
    /// Why the turn did not reach its end.
    pub(super) failure: Option<String>,
    pub(super) reply: Option<String>,
    pub(super) is_running: bool,
}

impl<'a> Sending<'a> {
    pub(super) async fn of(scope: &Scope, thread: &'a Thread, hold: &Hold) -> Result<Option<Self>, Fault> {
        if !hold.is_unknown_outcome() {
            return Ok(None);
        }
        let (log, _) = scope.read_with_log(thread.id()).await?;
        let dispatches = log
            .iter()
            .take(hold.opened_at as usize)
            .filter(|record| matches!(record.event, Event::CallDispatched { call, .. } if call == hold.call));
        let earlier = thread.holds_changed_since(0).filter(|other| other.opened_at < hold.opened_at);
        let approvals = earlier
            .filter(|other| other.call == hold.call && other.is_approval() && other.decision().is_some());
        let times = dispatches.map(|record| record.at).collect();
        Ok(Some(Self { times, approval: approvals.max_by_key(|other| other.opened_at) }))
    }
}

impl<'a> Sequel<'a> {
    /// There is none once a later turn has begun, since the thread's state then tells of that one.
    pub(super) fn of(thread: &'a Thread, hold: &Hold, asked: &Call) -> Option<Self> {
        let (closed, root) = (hold.resolution.as_ref()?, thread.root());
        if hold.is_approval()
            || hold.is_unknown_outcome()
            || hold.decision().is_none()
            || root.started_at > hold.opened_at
        {
            return None;
        }
        let followed = |call: &&Call| {
            call.number == asked.number || (call.number > asked.number && call.made_at >= closed.time)
        };
        let later = thread
            .holds_changed_since(hold.opened_at)
            .filter(|other| Some(other.opened_at) > hold.closed_at());
        let output =
            root.output.as_ref().map(|output| text::abridge(&output.text())).filter(|text| !text.is_empty());
        let (failure, reply) = match root.state {
            FrameState::Ended(Ending::Answered | Ending::HandedOff) => (None, output),
            FrameState::Ended(ending) => {
                (Some(output.unwrap_or_else(|| ending.name().replace('_', " "))), None)
            }
            _ => (thread.failure().map(|failure| text::abridge(&failure.message)), None),
        };
        Some(Self {
            calls: thread
                .calls()
                .filter(|call| call.is_outbound())
                .filter(followed)
                .take(MAX_CALLS)
                .collect(),
            next: later.min_by_key(|other| other.opened_at),
            failure,
            reply,
            is_running: thread.status() == Status::Running,
        })
    }
}
