//! A frame's conversation since its last compaction, and the request that shows it to a model.

use std::sync::Arc;

use super::account::{CallAccount, LoggedCall};
use super::compaction::{Compacted, Compaction};
use super::recap::{self, Allowance, NOTICE, Recap, is_recap};
use super::{cut, tokens};
use crate::base::Position;
use crate::definition::{ContextOptions, Setup, Truncation};
use crate::model::message::Message;
use crate::model::request::ModelRequest;

/// The least room that a history is given, however much the instructions and the tools take.
const MIN_ROOM: usize = 256;

/// A copy of all that one model request is made from.
///
/// Its methods take a `limit`: the most tokens, by our estimate, that the model's window leaves for a request.
#[derive(Clone, Debug)]
pub struct Conversation {
    /// The request, less its history.
    pub preamble: ModelRequest,
    pub(crate) options: ContextOptions,
    /// The participant that reads it, which sees its own calls and not the others'.
    pub(crate) reader: String,
    /// What it inherits from each frame above it, and then its own.
    pub(crate) stretches: Vec<Stretch>,
}

/// The part of a conversation that is one frame's history.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stretch {
    /// How many frames lie above that one.
    pub(crate) depth: usize,
    pub(crate) items: Vec<Item>,
    /// Where its team was told the plan that it is working to.
    pub(crate) plan_at: Option<Position>,
    /// As in [`Compaction::hidden`], and the calls that have gone out of the conversation since, with where they went.
    pub(crate) hidden: (CallAccount, Vec<(Position, LoggedCall)>),
}

/// An entry of a history, or a message of a compaction. It stays or goes as a whole.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) at: Position,
    pub(crate) kind: ItemKind,
    /// What the reader is shown of it.
    pub(crate) messages: Vec<Message>,
    pub(crate) calls: Vec<LoggedCall>,
}

#[derive(Clone, Debug)]
pub(crate) enum ItemKind {
    Given,
    /// What a workflow told its team at this position.
    Instructed(Position),
    Replied,
    /// `said` is all that the rest of its team saw, and `earlier` has the calls that it had compacted.
    Participant {
        name: String,
        said: Option<Message>,
        earlier: CallAccount,
    },
}

impl Item {
    pub(crate) fn new(at: Position, kind: ItemKind, message: Message) -> Self {
        Self { at, kind, messages: vec![message], calls: Vec::new() }
    }

    /// The items that a compaction leaves in place of those that it covers.
    pub(crate) fn of_compaction(compaction: &Compaction, reader: &str) -> Vec<Self> {
        let pinned = compaction.pinned.iter().map(|pinned| {
            (pinned.instructed_at.map_or(ItemKind::Given, ItemKind::Instructed), pinned.message.clone())
        });
        let rest = [compaction.recap.message(reader)].into_iter().chain(compaction.recent.iter().cloned());
        let all = pinned.chain(rest.map(|message| (ItemKind::Given, message)));
        all.map(|(kind, message)| Self::new(compaction.through, kind, message)).collect()
    }
}

impl Conversation {
    /// That of a setup's lead with these messages, outside any thread. A workflow has none.
    pub fn of_lead(setup: &Setup, messages: Vec<Message>) -> Option<Self> {
        let manifest = setup.manifest();
        let agent = setup.agent(&manifest.lead)?.clone();
        let preamble = ModelRequest {
            toolbox: setup.toolbox(&manifest.lead)?.clone(),
            tool_choice: agent.settings.tool_choice.clone(),
            agent,
            history: Vec::new(),
            given_up: Vec::new(),
        };
        let items = messages.into_iter().map(|message| Item::new(0, ItemKind::Given, message)).collect();
        let stretches = vec![Stretch { items, ..Stretch::default() }];
        Some(Self { preamble, options: manifest.context, reader: String::new(), stretches })
    }

    /// Whether the client would rather have an error than lose anything to the model's window.
    pub fn may_overflow(&self) -> bool {
        self.options.truncation == Truncation::Disabled
    }

    /// Its messages, uncut, as a client may keep them and send them again.
    pub fn messages(&self) -> Vec<Message> {
        let messages = self.items().flat_map(|item| &item.messages);
        // Providers refuse an assistant message with nothing in it, even one that they sent.
        let is_empty = |message: &&Message| matches!(message, Message::Assistant { reply, exchanges } if reply.text.is_empty() && exchanges.is_empty());
        messages.filter(|message| !is_empty(message)).cloned().collect()
    }

    /// Whether its request has more than these tokens, by estimate.
    pub fn is_larger_than(&self, tokens: usize) -> bool {
        let sizes = self.items().flat_map(|item| &item.messages).map(tokens::of_message);
        let mut sizes = sizes.chain(std::iter::once_with(|| tokens::of_preamble(&self.preamble)));
        sizes.try_fold(tokens, usize::checked_sub).is_none()
    }

    /// Whether it ends with a user's message that would take a request past these tokens with no other history.
    pub fn new_message_exceeds(&self, tokens: usize) -> bool {
        let last = self.stretches.last().and_then(|stretch| stretch.items.last());
        last.is_some_and(|item| match (&item.kind, &item.messages[..]) {
            (ItemKind::Given, [message @ Message::User(_)]) => {
                tokens::of_message(message) > self.room_under(tokens)
            }
            _ => false,
        })
    }

    /// What to send. Results are cut to fit, but a user's message never is, so it may still be past the limit.
    pub fn request(&self, limit: Option<usize>) -> ModelRequest {
        let mut history = self.messages();
        if let Some(ceiling) = self.ceiling(limit) {
            self.fit(&mut history, self.room_under(ceiling));
        }
        self.request_with(history)
    }

    /// The same with nothing cut.
    pub fn whole_request(&self) -> ModelRequest {
        self.request_with(self.messages())
    }

    fn request_with(&self, history: Vec<Message>) -> ModelRequest {
        let mut request = ModelRequest { history, ..self.preamble.clone() };
        if request.history.iter().any(is_recap) {
            Arc::make_mut(&mut request.agent).instruct(NOTICE);
            request.history = recap::frame(request.history);
        }
        request
    }

    /// Goes on as the thread will once it has recorded this.
    pub fn apply(&mut self, Compacted { depth, compaction, .. }: &Compacted) {
        for stretch in self.stretches.iter_mut().filter(|stretch| stretch.depth == *depth) {
            let end = stretch.items.partition_point(|item| item.at <= compaction.through);
            stretch.items.splice(..end, Item::of_compaction(compaction, &self.reader));
            stretch.hidden.0 = compaction.hidden.clone();
            stretch.hidden.1.retain(|(at, _)| *at > compaction.through);
        }
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &Item> {
        self.stretches.iter().flat_map(|stretch| &stretch.items)
    }

    /// The most tokens that a request may have.
    pub(super) fn ceiling(&self, limit: Option<usize>) -> Option<usize> {
        let budget = self.preamble.agent.loop_settings.context_budget.map(|budget| budget as usize);
        budget.into_iter().chain(limit.filter(|_| !self.may_overflow())).min()
    }

    /// What a request of this size leaves for its history.
    pub(super) fn room_under(&self, ceiling: usize) -> usize {
        let taken = tokens::of_preamble(&self.preamble) + tokens::of_text(NOTICE) + recap::FRAME_TOKENS;
        ceiling.saturating_sub(taken).max(MIN_ROOM)
    }

    fn fit(&self, history: &mut [Message], room: usize) {
        let excess = |history: &[Message]| {
            history.iter().map(tokens::of_message).sum::<usize>().checked_sub(room).filter(|&over| over > 0)
        };
        if excess(history).is_none() {
            return;
        }
        history.iter_mut().for_each(|message| cut::oversized_results(message, room));
        if excess(history).is_some() {
            // It may have been made for a larger window.
            for message in history.iter_mut() {
                let Some(mut recap) = Recap::of(message) else { continue };
                recap.bound(Allowance::within(room));
                *message = recap.message(&self.reader);
            }
        }
        if let Some(excess) = excess(history) {
            cut::results(history, excess);
        }
    }
}
