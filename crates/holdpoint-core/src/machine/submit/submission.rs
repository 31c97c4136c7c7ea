//! What a client's request brings.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{CallId, HoldId, RunId};
use crate::definition::Setup;
use crate::model::{Message, ToolOutput};
use crate::record::{Author, Decision, FrameKind, RequestAttempt, RequestKey};
use crate::state::Thread;

/// A client's request, in no protocol's terms.
#[derive(Clone, Debug)]
pub struct Submission {
    /// What the client has seen.
    pub after: Anchor,
    /// Whether that may be an unstored run, since the request comes over the connection that was shown it.
    pub may_follow_unstored: bool,
    /// Its answers, old ones included.
    pub answers: Vec<Answer>,
    /// Its new messages.
    pub messages: Vec<Message>,
    /// What a new turn would run on. Without it, none starts.
    pub setup: Option<Setup>,
    /// What a new message may close, where it would otherwise be refused.
    pub supersede: Supersede,
    /// How many of the root's entries the new turn keeps, if the client has gone back.
    pub rewind: Option<usize>,
    /// The client's shared state. A repeat of an answer does not set it.
    pub state: Option<Value>,
    /// Who sent it.
    pub by: Author,
    /// Its idempotency key.
    pub key: Option<RequestKey>,
    /// See [`RunStart::attempt`](crate::RunStart::attempt).
    pub attempt: Option<RequestAttempt>,
    /// How long its client waits for a reply, if it says.
    pub reply_timeout: Option<Duration>,
    /// The run that has answered another attempt of it. The driver finds that, since it may be in any thread.
    pub retry_of: Option<RunId>,
    /// Whether the client asked for nothing to be kept.
    pub unstored: bool,
    /// See [`RunStart::keeps_drafts`](crate::RunStart::keeps_drafts).
    pub keeps_drafts: bool,
    /// See [`RunStart::waits_for_others`](crate::RunStart::waits_for_others).
    pub waits_for_others: bool,
    /// See [`RunStart::details`](crate::RunStart::details).
    pub details: Box<RawValue>,
}

impl Submission {
    /// A request that brings nothing, and watches from the thread's end.
    pub fn new(by: Author) -> Self {
        Self {
            after: Anchor::Latest,
            may_follow_unstored: false,
            answers: Vec::new(),
            messages: Vec::new(),
            setup: None,
            supersede: Supersede::Nothing,
            rewind: None,
            state: None,
            by,
            key: None,
            attempt: None,
            reply_timeout: None,
            retry_of: None,
            unstored: false,
            keeps_drafts: false,
            waits_for_others: false,
            details: RawValue::NULL.to_owned(),
        }
    }

    /// Whether it does not go back, and the thread has all that it names.
    pub(in crate::machine) fn is_within(&self, thread: &Thread) -> bool {
        let is_known = |answer: &Answer| match answer {
            Answer::Decision { hold, .. } => thread.hold(*hold).is_some(),
            Answer::Result { call, .. } => thread.call(*call).is_some(),
        };
        let anchor = if let Anchor::Run(run) = self.after { Some(run) } else { None };
        self.rewind.is_none()
            && anchor.into_iter().chain(self.retry_of).all(|run| thread.run(run).is_some())
            && self.answers.iter().all(is_known)
    }

    /// What would drive a new turn.
    pub(super) fn lead_kind(&self) -> Option<FrameKind> {
        self.setup.as_ref().map(|setup| FrameKind::of(setup, &setup.manifest().lead))
    }

    /// Whether it moves the conversation on from where the user last left it.
    pub(super) fn has_new_input(&self) -> bool {
        !self.messages.is_empty() || self.rewind.is_some()
    }
}

/// What a new message closes as not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supersede {
    /// Nothing.
    Nothing,
    /// The client's own functions, as long as no hold is open.
    Functions,
    /// Whatever waits.
    Everything,
}

/// What a client has seen of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// Everything up to the end of this run.
    Run(RunId),
    /// The last run that offered what it now answers, or else the last run of all.
    Latest,
}

/// A client's answer to something that waited for it.
///
/// Clients resend old answers with every later turn. One that a message follows is taken for such
/// history if its hold or call is closed, and is then neither a repeat nor a conflict.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "a variant's fields are described by their types")]
pub enum Answer {
    /// A decision on a hold.
    Decision { hold: HoldId, decision: Decision, reason: Option<String>, message_follows: bool },
    /// The result of one of the client's functions.
    Result { call: CallId, output: Arc<ToolOutput>, message_follows: bool },
}
