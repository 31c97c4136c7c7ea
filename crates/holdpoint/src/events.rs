//! A run as it happens.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use holdpoint_core as core;
use holdpoint_core::{CallId, FramePath, ReplyId, Task, Thread};
use holdpoint_runtime::base::error::{Error, Fault};
use holdpoint_runtime::engine::{Delta, Follower, Scope, Update};
use holdpoint_runtime::tools::Progress;
use holdpoint_runtime::views::{Hold, ThreadId, frame_names};
use serde_json::Value;

use crate::outcome::Outcome;

/// Something that happened in a run.
///
/// A `path` has the names of the workflows, nodes and agents that lead to it, outermost first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "programs match on `Held`, and events are not kept in bulk")]
pub enum Event {
    /// More of a model's reply. A manager's own thinking is left out.
    #[non_exhaustive]
    Text {
        /// Who writes it.
        path: Vec<String>,
        /// The piece.
        delta: String,
    },
    /// More of a model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// Who writes it.
        path: Vec<String>,
        /// The piece.
        delta: String,
    },
    /// The reply that was being written will never be finished, and is no part of the history.
    #[non_exhaustive]
    Retracted {
        /// Who was writing it.
        path: Vec<String>,
    },
    /// A model or a node proposed a call. It has not run yet, and may never.
    #[non_exhaustive]
    Call {
        /// Who proposed it.
        path: Vec<String>,
        /// Its id, which is also its idempotency key.
        id: String,
        /// The tool set or MCP server, unless there is no such tool.
        server: Option<String>,
        /// The tool's name.
        tool: String,
        /// The arguments, as an object.
        arguments: Value,
    },
    /// A running call's server said how far it has come. A slow reader gets only the latest.
    #[non_exhaustive]
    Progress {
        /// The call's id.
        id: String,
        /// In the tool's own units.
        progress: f64,
        /// What that will be at the end.
        total: Option<f64>,
        /// The tool's words.
        message: Option<String>,
    },
    /// A call got its one result.
    #[non_exhaustive]
    Result {
        /// The call's id.
        id: String,
        /// The tool's name.
        tool: String,
        /// What the model is told.
        output: String,
        /// Whether the call failed or did not run.
        is_error: bool,
    },
    /// A node, a participant, a manager's step or an agent that was called as a tool began.
    #[non_exhaustive]
    StepStarted {
        /// It ends with the step's own name.
        path: Vec<String>,
    },
    /// A step ended. One that is cut short with the rest of its workflow has no such event.
    #[non_exhaustive]
    StepEnded {
        /// It ends with the step's own name.
        path: Vec<String>,
        /// `answered`, `handed_off`, `denied`, `failed`, `outcome_unknown`, or the name of a limit.
        ending: &'static str,
        /// What it gave.
        output: Value,
    },
    /// A hold opened. It can be decided at once, while other branches go on.
    Held(Hold),
    /// The run came to rest. This is the last event.
    Finished(Outcome),
}

/// The events of a [`Run`](crate::Run). It ends after [`Event::Finished`] or an error.
///
/// A slow reader holds up nothing, and misses nothing but progress.
#[must_use]
pub struct Events {
    thread: ThreadId,
    stream: BoxStream<'static, Result<Event, Error>>,
}

impl Events {
    /// The run's thread, which is stored already.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Waits for the next event. It spares you a dependency for [`Stream`]'s own `next`.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.stream.next().await
    }

    pub(crate) fn new(scope: Scope, mut follower: Follower) -> Self {
        follower.go_live();
        let thread = ThreadId::from(follower.thread().id());
        let reader = Reader { scope, follower, writing: Vec::new() };
        let batches = stream::try_unfold(Some(reader), |reader| async move {
            let Some(mut reader) = reader else { return Ok::<_, Error>(None) };
            let events = reader.next().await?;
            let is_over = matches!(events.last(), Some(Event::Finished(_)));
            Ok(Some((stream::iter(events).map(Ok), (!is_over).then_some(reader))))
        });
        Self { thread, stream: batches.try_flatten().fuse().boxed() }
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.stream.poll_next_unpin(context)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("thread", &self.thread).finish_non_exhaustive()
    }
}

struct Reader {
    scope: Scope,
    follower: Follower,
    /// The replies that have been shown in part.
    writing: Vec<(ReplyId, FramePath)>,
}

impl Reader {
    /// The events of the next update.
    async fn next(&mut self) -> Result<Vec<Event>, Fault> {
        let event = match self.follower.next().await? {
            None => Some(Event::Finished(Outcome::of(self.follower.thread(), &self.scope).await?)),
            Some(Update::Text(delta)) => {
                self.author(&delta).map(|path| Event::Text { path, delta: delta.text })
            }
            Some(Update::Reasoning(delta)) => {
                self.author(&delta).map(|path| Event::Reasoning { path, delta: delta.text })
            }
            Some(Update::Abandoned(reply)) => {
                let frame = self.writing.extract_if(.., |(id, _)| *id == reply).next();
                frame.map(|(_, frame)| Event::Retracted { path: frame_names(self.follower.thread(), &frame) })
            }
            Some(Update::Progress(call, Progress { progress, total, message })) => {
                Some(Event::Progress { id: call.to_string(), progress, total, message })
            }
            Some(Update::Record(record)) => return self.translate(&record.event).await,
        };
        Ok(event.into_iter().collect())
    }

    /// Who writes a piece, if it is to be shown.
    fn author(&mut self, delta: &Delta) -> Option<Vec<String>> {
        let thread = self.follower.thread();
        thread.frame(&delta.frame).filter(|frame| !frame.is_manager())?;
        if self.writing.iter().all(|(id, _)| *id != delta.reply) {
            self.writing.push((delta.reply, delta.frame.clone()));
        }
        Some(frame_names(thread, &delta.frame))
    }

    async fn translate(&mut self, event: &core::Event) -> Result<Vec<Event>, Fault> {
        let thread = self.follower.thread();
        Ok(match event {
            core::Event::ModelReplied { frame, calls, .. } => {
                self.writing.retain(|(_, writer)| writer != frame);
                calls.iter().filter_map(|proposal| proposed(thread, proposal.call.id)).collect()
            }
            core::Event::FrameStarted { frame, start } => {
                let call = match &start.task {
                    Task::Call(proposal) => proposed(thread, proposal.call.id),
                    _ => None,
                };
                [Event::StepStarted { path: frame_names(thread, frame) }].into_iter().chain(call).collect()
            }
            core::Event::FrameEnded { frame, ending, output } if !frame.is_root() => {
                let output = output.as_ref().map(|output| output.value.clone()).unwrap_or_default();
                vec![Event::StepEnded { path: frame_names(thread, frame), ending: ending.name(), output }]
            }
            core::Event::CallSettled { call, .. } => settled(thread, *call).into_iter().collect(),
            core::Event::HoldOpened { hold, .. } => {
                vec![Event::Held(self.scope.view_hold(thread, *hold).await?)]
            }
            _ => Vec::new(),
        })
    }
}

fn proposed(thread: &Thread, id: CallId) -> Option<Event> {
    thread.call(id).filter(|call| thread.shows(call)).map(|call| Event::Call {
        path: frame_names(thread, &call.frame),
        id: id.to_string(),
        server: call.server().map(str::to_owned),
        tool: call.tool_name().into(),
        arguments: call.arguments().clone().into(),
    })
}

fn settled(thread: &Thread, id: CallId) -> Option<Event> {
    let call = thread.call(id).filter(|call| thread.shows(call))?;
    let (tool, result) = (call.tool_name().into(), call.result()?);
    Some(Event::Result { id: id.to_string(), tool, output: result.to_text(), is_error: result.is_error })
}
