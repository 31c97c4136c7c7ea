//! Sets a thread going, and waits until it rests.

use std::pin::Pin;

use holdpoint_core::{Answer, Digest, Message, Submission};
use holdpoint_runtime::base::error::{Error, Fault};
use holdpoint_runtime::engine::{AdmittedScope, Follower, Scope};
use holdpoint_runtime::views::{Decision, HoldId, ThreadId, read_decision};
use serde_json::json;

use crate::events::Events;
use crate::holdpoint::Holdpoint;
use crate::outcome::Outcome;

impl Holdpoint {
    /// Gives a message to an agent or a workflow, on a new thread.
    pub fn run(&self, name: &str, message: impl Into<String>) -> Run {
        self.prepare(Request::Message { thread: None, name: name.into(), text: message.into() })
    }

    /// Goes on with a thread's conversation. The agent or workflow need not be the same as before.
    ///
    /// Text is never consent: while the thread has an open hold or is still at work, this is a
    /// [`Conflict`](crate::ErrorKind::Conflict).
    pub fn run_on(&self, thread: ThreadId, name: &str, message: impl Into<String>) -> Run {
        self.prepare(Request::Message { thread: Some(thread), name: name.into(), text: message.into() })
    }

    /// Answers a hold, whichever process raised it, and goes on to the thread's next outcome.
    ///
    /// The same decision again runs nothing twice and gives the same outcome. If that outcome was a
    /// model's failure or an unknown one, it gives what has come of it since. A different decision
    /// is a [`Conflict`](crate::ErrorKind::Conflict).
    pub fn decide(&self, hold: HoldId, decision: Decision) -> Run {
        self.prepare(Request::Decision(hold, decision))
    }

    /// Gives a thread's outcome, waiting for it if the thread is at work, as it may be after a restart.
    /// If it stopped at [`Outcome::ModelFailed`], that request is tried again.
    pub fn resume(&self, thread: ThreadId) -> Run {
        self.prepare(Request::Resume(thread))
    }

    fn prepare(&self, request: Request) -> Run {
        Run { scope: self.scope.clone(), request, key: None }
    }
}

/// A request that is not sent yet. Await it for its [`Outcome`], or [`stream`](Self::stream) it.
///
/// Once it is stored, the work belongs to the thread: dropping the future or the stream cancels nothing.
#[derive(Debug)]
#[must_use = "nothing happens until it is awaited or streamed"]
pub struct Run {
    scope: AdmittedScope,
    request: Request,
    key: Option<String>,
}

#[derive(Debug)]
enum Request {
    Message { thread: Option<ThreadId>, name: String, text: String },
    Decision(HoldId, Decision),
    Resume(ThreadId),
}

impl Run {
    /// Makes a message safe to send again, as after a crash: a repeat joins the first run, or gets its
    /// outcome. The same key with another message is a [`Conflict`](crate::ErrorKind::Conflict).
    ///
    /// Deciding and resuming are always safe to repeat, and ignore the key.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Stores the request, and gives what happens from then on.
    pub async fn stream(self) -> Result<Events, Error> {
        let scope = Scope::clone(&self.scope);
        Ok(Events::new(scope, self.start().await?))
    }

    async fn start(self) -> Result<Follower, Fault> {
        let Self { scope, request, key } = self;
        let mut submission = Submission::new(scope.author().clone());
        let thread = match request {
            Request::Resume(thread) => return scope.resume(thread.into()).await,
            Request::Decision(hold, decision) => {
                let hold: holdpoint_core::HoldId = hold.into();
                let (decision, reason) =
                    read_decision(&json!(decision)).map_err(|invalid| Fault::Invalid(invalid.to_string()))?;
                submission.answers.push(Answer::Decision { hold, decision, reason, message_follows: false });
                Some(hold.thread())
            }
            Request::Message { thread, name, text } => {
                submission.key = key.map(|key| {
                    scope.request_key(key.as_bytes(), Digest::of_json(json!([thread, name, text])))
                });
                // A repeat starts no turn, so it does not need the agent's servers to be up.
                if !scope.has_seen(&submission).await? {
                    submission.setup = Some(scope.latest_catalog().setup(scope.tenant(), &name).await?);
                }
                submission.messages.push(Message::user(text));
                thread.map(Into::into)
            }
        };
        Ok(scope.submit(thread, submission, Vec::new()).await?.follower)
    }
}

impl IntoFuture for Run {
    type Output = Result<Outcome, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let scope = self.scope.clone();
            let mut follower = self.start().await?;
            while follower.next().await?.is_some() {}
            Ok(Outcome::of(follower.thread(), &scope).await?)
        })
    }
}
