//! Follows a thread until it rests, as one AG-UI run.

mod delay;
mod ending;
mod updates;

use std::collections::BTreeMap;

use axum::response::Response;
use futures_util::stream;
use holdpoint_core::{Author, CallId, FailureKind, ModelFailure, Usage};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::Slot;
use holdpoint_runtime::config::ChatSettings;
use holdpoint_runtime::engine::Follower;
use serde_json::{Value, json};

use self::delay::{CHECK_INTERVAL, Delay};
use super::events::Events;
use super::input::Input;
use super::transcript;
use crate::error::ApiError;
use crate::sse;

const WORKFLOW_FAILED: &str = "workflow_failed";

pub(super) struct Stream {
    follower: Follower,
    events: Events,
    chat: ChatSettings,
    viewer: Author,
    /// `threadId` and `runId`.
    ids: Value,
    /// The client's shared state.
    state: Option<Value>,
    /// By provider and model.
    usage: BTreeMap<(String, String), Usage>,
    /// The calls for the client that this run has announced.
    announced: Vec<CallId>,
    /// Whether the client has been brought up to the thread as its own command left it.
    is_in_step: bool,
    was_cancelled: bool,
    /// A failure that this run has met.
    failure: Option<(String, String)>,
    /// Whether the client only wants to catch up, so that a failure from before this run is news to it.
    is_restoring: bool,
    delay: Delay,
}

/// Pages offer to try again after `model_failed`, which a safety stop does not allow.
fn failure_code(failure: &ModelFailure) -> &str {
    failure.code.as_deref().filter(|_| failure.kind == FailureKind::SafetyStop).unwrap_or("model_failed")
}

impl Stream {
    pub(super) fn new(mut follower: Follower, input: &Input, chat: ChatSettings, viewer: &Author) -> Self {
        follower.go_live();
        let mut stream = Self {
            follower,
            events: Events::new(input.messages.iter().map(|message| message.id.clone()).collect()),
            chat,
            viewer: viewer.clone(),
            ids: json!({ "threadId": input.thread_id, "runId": input.run_id }),
            state: input.state.clone(),
            usage: BTreeMap::new(),
            announced: Vec::new(),
            is_in_step: false,
            was_cancelled: false,
            failure: None,
            is_restoring: input.messages.is_empty() && input.resume.is_empty(),
            delay: Delay::default(),
        };
        stream.start_run();
        stream
    }

    /// For `/connect`, which ignores the messages that it is sent.
    pub(super) fn restoring(self) -> Self {
        Self { is_restoring: true, ..self }
    }

    /// Fails the run and begins another. After a bare error CopilotKit would lose its card for good.
    pub(super) fn report(&mut self, message: &str, code: &str) {
        self.events.fail(message, code);
        self.start_run();
    }

    /// Typing past a card is no error, but the page should be able to say where the text went.
    pub(super) fn refuse_message(&mut self) {
        let thread = self.follower.thread();
        let cause = match thread.open_holds().next() {
            None if thread.failure().is_some() => "the last turn must be finished or stopped first",
            _ => "a hold is waiting for an answer",
        };
        let value = json!({ "message": format!("the message was not sent, because {cause}") });
        self.events.emit("CUSTOM", json!({ "name": "holdpoint.message_refused", "value": value }));
    }

    /// AG-UI forbids failing a run for a part that cannot be used, but the page must be able to say so.
    pub(super) fn skip_part(&mut self, message_id: &str, kind: &str) {
        let message =
            format!("the model was not shown the message's {kind:.40} part, and was only told of it");
        let value = json!({ "message": message, "messageId": message_id });
        self.events.emit("CUSTOM", json!({ "name": "holdpoint.part_skipped", "value": value }));
    }

    pub(super) fn respond(self, slot: Slot) -> Response {
        let chunks = stream::unfold(Some(self), async |stream| {
            let mut stream = stream?;
            let is_over = stream.fill_chunk().await.unwrap_or_else(|fault| {
                stream.events.fail(&fault.to_string(), "unavailable");
                true
            });
            Some((std::mem::take(&mut stream.events.frames), (!is_over).then_some(stream)))
        });
        sse::respond(slot, chunks)
    }

    fn start_run(&mut self) {
        let mut event = self.ids.clone();
        event["protocolVersion"] = "1.0".into();
        self.events.emit("RUN_STARTED", event);
    }

    /// Goes on until there are frames to send and no more are ready. Gives `true` after the last.
    async fn fill_chunk(&mut self) -> Result<bool, Fault> {
        while self.events.frames.len() < sse::CHUNK_BYTES {
            if !self.is_in_step && self.follower.is_past_command() {
                self.catch_up().await?;
            }
            let update = if self.events.frames.is_empty() {
                let Ok(update) = tokio::time::timeout(CHECK_INTERVAL, self.follower.next()).await else {
                    self.delay
                        .news(&self.follower)
                        .into_iter()
                        .for_each(|news| self.events.emit("CUSTOM", news));
                    continue;
                };
                update?
            } else {
                self.follower.next_ready()?
            };
            match update {
                Some(update) => {
                    self.delay = Delay::from_now();
                    self.show(update).await?
                }
                None if self.follower.is_finished() => return self.finish().await.map(|()| true),
                None => break,
            }
        }
        Ok(false)
    }

    /// Events build on what the client holds, so one that is behind gets the transcript first.
    async fn catch_up(&mut self) -> Result<(), Fault> {
        self.is_in_step = true;
        if self.follower.is_finished() {
            return Ok(());
        }
        let messages = self.messages().await?;
        if !self.events.agrees_with(&messages) {
            self.events.snapshot(messages);
        }
        self.share_state();
        let live: Vec<_> = self.follower.thread().live_frames().map(|(path, _)| path.clone()).collect();
        live.iter().for_each(|path| self.enter(path));
        Ok(())
    }

    fn share_state(&mut self) {
        if let Some(state) =
            self.follower.thread().shared_state().filter(|state| self.state.as_ref() != Some(state))
        {
            self.events.emit("STATE_SNAPSHOT", json!({ "snapshot": state }));
            self.state = Some(state.clone());
        }
    }

    async fn messages(&mut self) -> Result<Vec<Value>, Fault> {
        let setup_id = self.follower.thread().root().member.as_ref().map(|member| member.setup_id);
        let (thread, definitions) = self.follower.definitions(setup_id).await?;
        Ok(transcript::messages(thread, definitions))
    }
}

/// A response that leaves the client as it is, so that it can send the same input again.
pub(super) fn only_error(slot: Slot, error: &ApiError) -> Response {
    let mut events = Events::new(Vec::new());
    events.fail(&error.message, error.code.as_deref().unwrap_or("unavailable"));
    sse::respond(slot, stream::iter([events.frames]))
}
