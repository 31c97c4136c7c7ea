//! Where a run comes to rest.

use holdpoint_core::{Content, Ending, Frame, FrameKind, Thread};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use holdpoint_runtime::views::{Hold, ThreadId};
use serde_json::Value;

/// Where a [`Run`](crate::Run) came to rest. All of it is stored by the time that you see it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The agent or workflow has an answer.
    #[non_exhaustive]
    Answered {
        /// The thread.
        thread: ThreadId,
        /// The answer as text.
        text: String,
        /// The answer as JSON: a string, unless a workflow gave something else.
        value: Value,
    },
    /// Nothing more can happen until a person [decides](crate::Holdpoint::decide).
    #[non_exhaustive]
    Held {
        /// The thread.
        thread: ThreadId,
        /// Its open holds, in the order of their calls. There is at least one.
        holds: Vec<Hold>,
    },
    /// It stopped short of an answer.
    #[non_exhaustive]
    LimitReached {
        /// The thread.
        thread: ThreadId,
        /// A setting, such as `max_turns`, `max_steps` or `max_output_tokens`, or `content_filter`.
        limit: &'static str,
        /// What it had said by then, or a workflow's notice.
        text: String,
    },
    /// A person's or a rule's denial ended the workflow. An agent is told of a denial instead, and goes on.
    #[non_exhaustive]
    Denied {
        /// The thread.
        thread: ThreadId,
        /// What was denied, with the person's reason.
        reason: String,
    },
    /// A deadline passed, and ended the workflow. An agent is told of an expiry instead, and goes on.
    #[non_exhaustive]
    Expired {
        /// The thread.
        thread: ThreadId,
        /// What expired.
        reason: String,
    },
    /// The turn was cancelled. The thread takes a new message.
    #[non_exhaustive]
    Cancelled {
        /// The thread.
        thread: ThreadId,
    },
    /// The turn cannot go on, as when a workflow's node fails or the provider's safety system stops it.
    /// The thread takes a new message.
    #[non_exhaustive]
    Failed {
        /// The thread.
        thread: ThreadId,
        /// What went wrong.
        reason: String,
    },
    /// The workflow ended at a call that may have taken effect, and was abandoned. Check before you
    /// run it again.
    #[non_exhaustive]
    Unknown {
        /// The thread.
        thread: ThreadId,
        /// Which call, and what hid its result.
        reason: String,
    },
    /// A model request failed. [`Holdpoint::resume`](crate::Holdpoint::resume) tries it again, and
    /// repeats nothing else.
    #[non_exhaustive]
    ModelFailed {
        /// The thread.
        thread: ThreadId,
        /// What the provider said.
        reason: String,
    },
    /// The store may have lost commits, and this turn began before. It goes on once an operator has run
    /// `holdpoint store confirm`.
    #[non_exhaustive]
    Suspended {
        /// The thread.
        thread: ThreadId,
        /// Why the store is in doubt.
        reason: String,
    },
    /// A call is due, and an operator has frozen calls like it. The turn goes on once that is lifted.
    #[non_exhaustive]
    Frozen {
        /// The thread.
        thread: ThreadId,
    },
    /// The thread waits for its client: for a message, a function's result or credentials.
    #[non_exhaustive]
    NeedsClient {
        /// The thread.
        thread: ThreadId,
    },
}

impl Outcome {
    /// The thread, with which to go on.
    pub fn thread(&self) -> ThreadId {
        let (Self::Answered { thread, .. }
        | Self::Held { thread, .. }
        | Self::LimitReached { thread, .. }
        | Self::Denied { thread, .. }
        | Self::Expired { thread, .. }
        | Self::Cancelled { thread }
        | Self::Failed { thread, .. }
        | Self::Unknown { thread, .. }
        | Self::ModelFailed { thread, .. }
        | Self::Suspended { thread, .. }
        | Self::Frozen { thread }
        | Self::NeedsClient { thread }) = self;
        *thread
    }

    /// The text, if it is [`Self::Answered`].
    pub fn answer(&self) -> Option<&str> {
        if let Self::Answered { text, .. } = self { Some(text) } else { None }
    }

    /// The holds, if it is [`Self::Held`], and otherwise none.
    pub fn holds(&self) -> &[Hold] {
        if let Self::Held { holds, .. } = self { holds } else { &[] }
    }

    /// `state` must be at rest.
    pub(crate) async fn of(state: &Thread, scope: &Scope) -> Result<Self, Fault> {
        state.check_is_here()?;
        let (thread, root) = (ThreadId::from(state.id()), state.root());
        if let Some(doubt) = state.waits_for_operator() {
            return Ok(Self::Suspended { thread, reason: doubt.cause.clone() });
        }
        if state.waits_for_freeze() {
            return Ok(Self::Frozen { thread });
        }
        if let Some(failure) = state.failure().filter(|_| state.open_holds().next().is_none()) {
            let reason = failure.message.clone();
            return Ok(if root.is_in_turn() {
                Self::ModelFailed { thread, reason }
            } else {
                Self::Failed { thread, reason }
            });
        }
        let Some(ending) = root.ending() else {
            let holds = scope.view_open_holds(state).await?;
            return Ok(if holds.is_empty() {
                Self::NeedsClient { thread }
            } else {
                Self::Held { thread, holds }
            });
        };
        let (text, value) = last_word(root);
        Ok(match ending {
            Ending::Answered | Ending::HandedOff => Self::Answered { thread, text, value },
            Ending::CutOff(_) | Ending::Limit(_) => Self::LimitReached { thread, limit: ending.name(), text },
            Ending::Denied => Self::Denied { thread, reason: text },
            Ending::Expired => Self::Expired { thread, reason: text },
            Ending::Failed => Self::Failed { thread, reason: text },
            Ending::OutcomeUnknown => Self::Unknown { thread, reason: text },
            Ending::Cancelled => Self::Cancelled { thread },
        })
    }
}

fn last_word(root: &Frame) -> (String, Value) {
    match (&root.output, root.entries().last().map(|entry| &entry.content)) {
        (Some(output), _) => (output.text(), output.value.clone()),
        (None, Some(Content::Replied { reply, .. })) if root.kind == FrameKind::Agent => {
            (reply.text.clone(), reply.text.as_str().into())
        }
        _ => Default::default(),
    }
}
