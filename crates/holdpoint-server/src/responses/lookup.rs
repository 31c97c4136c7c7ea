//! Looks up what the logs say of the items that a client has sent back.
//!
//! Items do not say which calls shared a reply, and carry none of a provider's state. The log does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::{
    Anchor, Batch, Content, Exchange, Message, Position, Prompt, Reply, Thread, ThreadId, ToolCall,
    ToolOutput,
};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;

use super::ids::LogId;
use super::input::Item;

/// Bounds the work that a body full of invented ids can cause.
pub(super) const MAX_MISSES: usize = 1000;

/// A model's reply with its calls, as a log has it.
pub(super) struct LoggedReply {
    pub(super) reply: Arc<Reply>,
    pub(super) calls: Vec<LoggedCall>,
    /// Whether one of its calls waits for a person or a server, and so cannot be copied elsewhere.
    pub(super) is_pending: bool,
    pub(super) has_holds: bool,
    /// The reply before it, if the user did not speak in between and one of its calls ran here.
    pub(super) follows: Option<Arc<LoggedReply>>,
}

pub(super) struct LoggedCall {
    pub(super) made: Arc<ToolCall>,
    pub(super) result: Option<Arc<ToolOutput>>,
    /// Whether only the log may say what its result was.
    pub(super) ran_here: bool,
}

#[derive(Default)]
pub(super) struct LoggedItems {
    turns: HashMap<LogId, Arc<LoggedReply>>,
    prompts: HashMap<ThreadId, Vec<Arc<Prompt>>>,
}

impl LoggedItems {
    /// Reads the newest thread first, because its history usually covers the older ones.
    pub(super) async fn of(scope: &Scope, items: &[Item<'_>]) -> Result<Self, Fault> {
        let mut logged = Self::default();
        let mut missing = HashSet::new();
        for log_id in items.iter().rev().filter_map(Item::log_id) {
            let id = log_id.thread();
            if logged.turns.contains_key(&log_id) || logged.prompts.contains_key(&id) || missing.contains(&id)
            {
                continue;
            }
            match scope.read(id).await {
                Ok(thread) => logged.add(&thread, Position::MAX),
                Err(Fault::UnknownThread(_)) if missing.len() == MAX_MISSES => break,
                Err(Fault::UnknownThread(_)) => drop(missing.insert(id)),
                Err(fault) => return Err(fault),
            }
        }
        Ok(logged)
    }

    /// One thread, as far as a client has seen it. An unknown one is left for the submission to report.
    pub(super) async fn of_thread(scope: &Scope, id: ThreadId, seen: Anchor) -> Result<Self, Fault> {
        let mut logged = Self::default();
        match scope.read(id).await {
            Ok(thread) => {
                let end =
                    if let Anchor::Run(run) = seen { thread.run(run).and_then(|run| run.end) } else { None };
                logged.add(&thread, end.unwrap_or(Position::MAX));
            }
            Err(Fault::UnknownThread(_)) => {}
            Err(fault) => return Err(fault),
        }
        Ok(logged)
    }

    pub(super) fn turn(&self, item: &Item<'_>) -> Option<&Arc<LoggedReply>> {
        self.turns.get(&item.log_id()?)
    }

    pub(super) fn has_call(&self, id: &str) -> bool {
        LogId::parse(id).is_some_and(|log_id| self.turns.contains_key(&log_id))
    }

    /// Whether an item names a reply of a thread that was read, though the log has no such reply in its history.
    pub(super) fn is_abandoned(&self, item: &Item<'_>) -> bool {
        matches!(item.log_id(), Some(LogId::Reply(id)) if self.prompts.contains_key(&id.thread()))
            && self.turn(item).is_none()
    }

    /// What the user has said in a thread.
    pub(super) fn prompts(&self, thread: ThreadId) -> &[Arc<Prompt>] {
        self.prompts.get(&thread).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, thread: &Thread, end: Position) {
        let (mut prompts, mut last) = (Vec::new(), None);
        for entry in thread.root().entries().iter().take_while(|entry| entry.at <= end) {
            let follows =
                last.take().filter(|turn: &Arc<LoggedReply>| turn.calls.iter().any(|call| call.ran_here));
            match &entry.content {
                Content::Given(Message::System(_)) | Content::Instructed(_) | Content::Participant(_) => {}
                Content::Given(Message::User(prompt)) => prompts.push(prompt.clone()),
                Content::Given(Message::Assistant { reply, exchanges }) => {
                    let calls = exchanges.iter().map(|exchange| LoggedCall {
                        made: exchange.call.clone(),
                        result: Some(exchange.result.clone()),
                        ran_here: false,
                    });
                    self.index(LoggedReply {
                        reply: reply.clone(),
                        calls: calls.collect(),
                        is_pending: false,
                        has_holds: false,
                        follows: None,
                    });
                }
                Content::Replied { reply, calls, .. } => {
                    let batch = Batch { reply, calls: thread.calls_in(calls).collect() };
                    last = Some(self.index(LoggedReply { follows, ..LoggedReply::of(&batch) }));
                }
            }
        }
        // What happens inside a workflow or a delegate is no part of the conversation, but leads to its thread.
        let root = thread.root();
        for call in thread.calls().filter(|call| !call.frame.is_root()) {
            let is_pending = root.is_in_turn()
                && thread.frame(&call.frame).is_some_and(|frame| frame.started_at > root.started_at);
            let turn = LoggedReply {
                reply: Arc::default(),
                calls: Vec::new(),
                is_pending,
                has_holds: true,
                follows: None,
            };
            self.turns.insert(LogId::Call(call.id()), Arc::new(turn));
        }
        for hold in thread.holds_changed_since(0) {
            if let Some(turn) = self.turns.get(&LogId::Call(hold.call)) {
                self.turns.insert(LogId::Hold(hold.id), turn.clone());
            }
        }
        self.prompts.insert(thread.id(), prompts);
    }

    fn index(&mut self, turn: LoggedReply) -> Arc<LoggedReply> {
        let turn = Arc::new(turn);
        let calls = turn.calls.iter().map(|call| LogId::Call(call.made.id));
        for log_id in calls.chain(turn.reply.id.parse().map(LogId::Reply)) {
            self.turns.insert(log_id, turn.clone());
        }
        turn
    }
}

impl LoggedReply {
    /// About the bytes that it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let exchange = |call: &LoggedCall| Exchange {
            call: call.made.clone(),
            result: call.result.clone().unwrap_or_default(),
        };
        Message::Assistant { reply: self.reply.clone(), exchanges: self.calls.iter().map(exchange).collect() }
            .weight()
    }

    pub(super) fn of(batch: &Batch<'_>) -> Self {
        let calls = batch.calls.iter().map(|call| LoggedCall {
            made: call.made.clone(),
            result: call.result(),
            ran_here: !call.runs_in_client(),
        });
        let calls: Vec<_> = calls.collect();
        let is_pending = calls.iter().any(|call| call.ran_here && call.result.is_none());
        Self { reply: batch.reply.clone(), calls, is_pending, has_holds: batch.has_holds(), follows: None }
    }
}
