//! What a command is told of the world, and what it answers.

use super::controls::Controls;
use crate::base::{Entropy, RunId, Timestamp};
use crate::definition::{Definitions, Tool};
use crate::policy::{Freeze, Policy, RuleInput};
use crate::record::{Continuity, Event, ForkPoint};
use crate::refusal::Refusal;
use crate::state::{Call, Thread};

/// What the core is told of the world.
pub struct Context<'a> {
    /// The time.
    pub now: Timestamp,
    /// Randomness, for ids.
    pub entropy: &'a mut dyn Entropy,
    /// The current rules.
    pub policy: &'a Policy,
    /// All of [`Thread::setup_ids`](crate::Thread::setup_ids), and the setup of any submission.
    pub definitions: &'a Definitions,
    /// Whether the store has gone back in time. After it changes, a driver sends [`Command::Wake`](crate::Command::Wake) first.
    pub continuity: &'a Continuity,
    /// The freezes in force. After they change, a driver sends [`Command::Wake`](crate::Command::Wake).
    pub freezes: &'a [Freeze],
    /// What is known of budgets and shared grants.
    pub controls: &'a mut Controls,
    /// The weight past which clients may add nothing to a thread.
    pub max_thread_weight: usize,
}

impl<'a> Context<'a> {
    /// A call as the rules see it.
    pub(super) fn rule_input<'b>(&self, thread: &'b Thread, call: &'b Call, tool: &'b Tool) -> RuleInput<'b>
    where
        'a: 'b,
    {
        let (agent, tenant) = (call.agent(self.definitions), thread.header().tenant.as_str());
        RuleInput { tool, arguments: call.arguments(), agent, caller: &call.caller, tenant, now: self.now }
    }
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("now", &self.now).finish_non_exhaustive()
    }
}

/// The answer to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// It is done, or was already.
    Done,
    /// The submission's run: a new one, or the one that it repeats.
    Run(RunId),
    /// The submission belongs on a fork from here, with [`Anchor::Latest`](crate::Anchor::Latest).
    Fork(ForkPoint),
    /// The submission cannot be admitted until the thread is at rest.
    Busy,
}

/// The events that a command records and its answer, or why it is refused.
pub(super) type Admitted = Result<(Vec<Event>, Receipt), Refusal>;
