//! How far each part of a thread's latest turn has come.

use holdpoint_core::{FramePath, FrameState, Thread};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

/// An agent, a workflow or a node in a thread's latest turn.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct StepState {
    path: Vec<String>,
    status: &'static str,
    output: Option<Value>,
    state: Map<String, Value>,
}

impl StepState {
    /// The names that lead to it, outermost first.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// `active`, `model_failed`, or how it ended, such as `answered`, `denied` or `cancelled`.
    pub fn status(&self) -> &str {
        self.status
    }

    /// What it gave to the workflow above it.
    pub fn output(&self) -> Option<&Value> {
        self.output.as_ref()
    }

    /// For a graph: what its nodes have written to `state`.
    pub fn state(&self) -> &Map<String, Value> {
        &self.state
    }

    pub(super) fn all(thread: &Thread) -> Vec<Self> {
        let steps = thread.frames_of_turn().filter_map(|(at, frame)| {
            let status = match frame.state {
                FrameState::New => return None,
                FrameState::Active => "active",
                FrameState::Failed(_) => "model_failed",
                FrameState::Ended(ending) => ending.name(),
            };
            let output = frame.output.as_ref().map(|output| output.value.clone());
            Some(Self { path: frame_names(thread, at), status, output, state: frame.variables.clone() })
        });
        steps.collect()
    }
}

/// The names of the frames that lead to one, from the root's down to its own.
pub fn frame_names(thread: &Thread, frame: &FramePath) -> Vec<String> {
    let mut names: Vec<_> =
        frame.lineage().filter_map(|frame| Some(thread.frame(&frame)?.name().into())).collect();
    names.reverse();
    names
}
