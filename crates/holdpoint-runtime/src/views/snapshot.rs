//! A thread as an application and the wire see it.

use holdpoint_core::Thread;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::hold::Hold;
use super::id::ThreadId;
use super::step::StepState;
use super::summary::ThreadSummary;
use super::transcript::TranscriptEntry;

/// A thread's state, now or at a [`Checkpoint`](super::Checkpoint). It serialises to the JSON of `GET /api/v1/threads/{id}`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Thread", description = "A thread's state, now or at a checkpoint.")]
pub struct Snapshot {
    #[serde(flatten)]
    summary: ThreadSummary,
    /// Those that are open.
    holds: Vec<Hold>,
    /// The holds whose approvals also cover its later calls.
    remembered: Vec<Hold>,
    transcript: Vec<TranscriptEntry>,
    steps: Vec<StepState>,
    state: Option<Value>,
}

impl Snapshot {
    pub(crate) fn new(thread: &Thread, holds: Vec<Hold>, remembered: Vec<Hold>) -> Self {
        let transcript = thread.transcript().into_iter();
        Self {
            summary: ThreadSummary::of(thread),
            holds,
            remembered,
            transcript: transcript.filter_map(|(at, entry)| TranscriptEntry::of(thread, at, entry)).collect(),
            steps: StepState::all(thread),
            state: thread.shared_state().cloned(),
        }
    }

    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.summary.id()
    }

    /// Its status, its origin and the like.
    pub fn summary(&self) -> &ThreadSummary {
        &self.summary
    }

    /// What it waits for, in the order of the calls.
    pub fn holds(&self) -> &[Hold] {
        &self.holds
    }

    /// The holds whose approvals are remembered for its later calls, oldest first.
    pub fn remembered(&self) -> &[Hold] {
        &self.remembered
    }

    /// What has been said and called, oldest first. It leaves out a workflow manager's own thinking.
    pub fn transcript(&self) -> &[TranscriptEntry] {
        &self.transcript
    }

    /// All that its latest turn has started, each before those beneath it.
    pub fn steps(&self) -> &[StepState] {
        &self.steps
    }

    /// The state that the agent shares with its AG-UI client.
    pub fn state(&self) -> Option<&Value> {
        self.state.as_ref()
    }
}
