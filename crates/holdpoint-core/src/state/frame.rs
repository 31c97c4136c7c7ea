//! One running agent, workflow or step, and its history.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::call::{Call, CallState, MemberRef};
use crate::base::Position;
use crate::model::{Compaction, CutOff, Exchange, Message, ModelFailure, Prompt, Reply};
use crate::record::{Ending, FrameKind, FramePath, FrameRole, FrameStart, Output, Task};

/// An agent, a workflow or a step at work in a thread. Frames share the thread's log, calls and holds.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// What it is doing.
    pub state: FrameState,
    /// What drives it.
    pub kind: FrameKind,
    /// What it runs, in the setup that its latest turn finishes on. Only a new root has none.
    pub member: Option<MemberRef>,
    /// How it began, unless it is the root.
    pub start: Option<Arc<FrameStart>>,
    /// What its last turn gave. The root's answer is in its history, if it is an agent.
    pub output: Option<Arc<Output>>,
    /// The position just after the record that began its latest turn.
    pub started_at: Position,
    pub(crate) history: Vec<Entry>,
    /// What stands for the start of `history`, in the order of how much each covers.
    pub(crate) compactions: Vec<Arc<Compaction>>,
    /// The position of the last record that changed what its model would be asked.
    pub(crate) revision: Position,
    /// How many model replies its latest turn has had.
    pub(crate) replies: u32,
    /// The children of its latest turn.
    pub(crate) children: Range<u32>,
    /// The stretches of its history that resets have taken from its team.
    pub(crate) forgotten: Vec<Range<Position>>,
    /// What a graph's nodes have written to `state`.
    pub variables: Map<String, Value>,
    /// The outputs that wait for a graph's nodes: the child that gave each, and the node.
    pub(crate) deliveries: Vec<(u32, String)>,
    /// Where a graph sent this node's output, once it has.
    pub(crate) routed: Option<Vec<String>>,
}

/// What a frame is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum FrameState {
    /// It has not had a turn.
    #[default]
    New,
    /// It is in a turn.
    Active,
    /// It is in a turn, but its last model request failed.
    Failed(ModelFailure),
    /// Its last turn is over.
    Ended(Ending),
}

/// One step of a frame's history.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The position just after the record that added it.
    pub at: Position,
    /// What it holds.
    pub content: Content,
}

/// What an [`Entry`] holds.
#[derive(Clone, Debug)]
pub enum Content {
    /// A message from the client, or from the frame above. Any call in it is only history, and never runs.
    Given(Message),
    /// A reply of an agent's model, a workflow's answer, or a step's call.
    Replied {
        /// The reply.
        reply: Arc<Reply>,
        /// Its calls, as indexes into the thread's.
        calls: Range<usize>,
        /// Why it stopped short, if it did.
        cut_off: Option<CutOff>,
    },
    /// What a workflow told its team.
    Instructed(Message),
    /// The answer of this participant.
    Participant(FramePath),
}

/// A model's reply together with its calls.
#[derive(Clone, Debug)]
pub struct Batch<'a> {
    /// The reply.
    pub reply: &'a Arc<Reply>,
    /// Its calls, in order.
    pub calls: Vec<&'a Call>,
}

impl Entry {
    /// The user's message, if it is one.
    pub(crate) fn prompt(&self) -> Option<&Arc<Prompt>> {
        if let Content::Given(Message::User(prompt)) = &self.content { Some(prompt) } else { None }
    }

    /// Its calls, as indexes into the thread's. Only a reply has any.
    pub(crate) fn calls(&self) -> &Range<usize> {
        if let Content::Replied { calls, .. } = &self.content { calls } else { &(0..0) }
    }
}

impl Frame {
    /// Its node's or participant's name, or the root's agent or workflow.
    pub fn name(&self) -> &str {
        match (&self.start, &self.member) {
            (Some(start), _) => &start.name,
            (None, member) => member.as_ref().map_or("", |member| &member.name),
        }
    }

    /// Whether a turn is in progress, even if it has failed.
    pub fn is_in_turn(&self) -> bool {
        matches!(self.state, FrameState::Active | FrameState::Failed(_))
    }

    /// How its last turn ended.
    pub fn ending(&self) -> Option<Ending> {
        if let FrameState::Ended(ending) = self.state { Some(ending) } else { None }
    }

    /// Whether what it says is only a workflow's own thinking.
    pub fn is_manager(&self) -> bool {
        self.role() == Some(&FrameRole::Manager)
    }

    /// The history, oldest first. It leaves out what the frame sees of its parent's.
    pub fn entries(&self) -> &[Entry] {
        &self.history
    }

    /// The compaction that covers most of its history. Models are shown no entry that it covers.
    pub fn compaction(&self) -> Option<&Arc<Compaction>> {
        self.compactions.last()
    }

    pub(crate) fn role(&self) -> Option<&FrameRole> {
        self.start.as_ref().map(|start| &start.role)
    }

    /// Whether it sees its parent's conversation.
    pub(crate) fn inherits(&self) -> bool {
        self.start.as_ref().is_some_and(|start| matches!(start.task, Task::Member { inherits: true, .. }))
    }

    /// Its output as text, which is empty if it has none.
    pub(crate) fn text(&self) -> String {
        self.output.as_ref().map(|output| output.text()).unwrap_or_default()
    }

    /// Where the user last spoke.
    pub(crate) fn last_user_message(&self) -> Position {
        self.history.iter().rfind(|entry| entry.prompt().is_some()).map_or(0, |entry| entry.at)
    }
}

impl Batch<'_> {
    /// The batch as a model sees it, or `None` while one of its calls has no result.
    pub fn message(&self) -> Option<Message> {
        let exchanges =
            self.calls.iter().map(|call| Some(Exchange { call: call.made.clone(), result: call.result()? }));
        Some(Message::Assistant { reply: self.reply.clone(), exchanges: exchanges.collect::<Option<_>>()? })
    }

    /// Whether any of its calls has asked a person.
    pub fn has_holds(&self) -> bool {
        self.calls.iter().any(|call| call.has_asked || matches!(call.state, CallState::Delegated(_)))
    }
}
