//! Chooses the messages that give way to a recap.

use std::collections::HashSet;
use std::sync::Arc;

use super::account::LoggedCall;
use super::compaction::{Compacted, Compaction, PinnedMessage};
use super::conversation::{Conversation, Item, ItemKind, Stretch};
use super::recap::{Allowance, Recap, is_recap};
use super::summary::Material;
use super::{cut, tokens};
use crate::definition::Truncation;
use crate::model::message::{Message, Part};

/// A history goes in steps of this fraction of its room, and keeps one or two of them. So a client that
/// sends its whole history each time needs the same summary for many requests.
const STEPS: usize = 4;

/// A compaction that lacks only its summary.
#[derive(Clone, Debug)]
pub struct CompactionPlan {
    depth: usize,
    compaction: Compaction,
    /// What to summarise, or `None` if the client has asked for it to be dropped.
    pub material: Option<Material>,
}

impl CompactionPlan {
    /// Completes it with what has been made of its material.
    pub fn finish(mut self, failure: Option<String>) -> Compacted {
        if let Some(material) = self.material {
            self.compaction.recap.summary = material.into_summary();
        }
        Compacted { depth: self.depth, compaction: Arc::new(self.compaction), usage: None, failure }
    }
}

impl Conversation {
    /// The compaction that is due before a request, if any. Another may be due after it.
    pub fn plan(&self, limit: Option<usize>) -> Option<CompactionPlan> {
        // It would not fit even with the quarter of the window that is kept for the reply.
        if limit.is_some_and(|limit| self.new_message_exceeds(limit.saturating_add(limit / 3))) {
            return None;
        }
        let ceiling = self.ceiling(limit);
        let threshold = self.options.compact_threshold.map(|tokens| tokens as usize);
        let room = self.room_under(ceiling.into_iter().chain(threshold).min()?);
        let most = ceiling.map_or(usize::MAX, |ceiling| self.room_under(ceiling));
        let size = |item: &Item| item.messages.iter().map(|message| cut::size(message, most)).sum::<usize>();
        let total: usize = self.items().map(size).sum();
        if total <= room {
            return None;
        }
        let step = room / STEPS;
        let mut goal = (total - step) / step * step;
        let choices = self.stretches.iter().enumerate().map(|(index, stretch)| {
            let is_own = index + 1 == self.stretches.len();
            let must_stay =
                if is_own { first_unseen(&stretch.items, most) } else { last_order(&stretch.items) };
            let is_pinned = pinned(stretch, must_stay, room);
            let (mut end, mut freed) = (0, 0);
            for (index, item) in stretch.items[..must_stay].iter().enumerate() {
                if is_only_a_recap(item) {
                    end = index + 1;
                } else if !is_pinned[index] && (freed < goal || (is_answer(item) && end == index)) {
                    (end, freed) = (index + 1, freed + size(item));
                }
            }
            goal = goal.saturating_sub(freed);
            (freed, stretch, end, is_pinned)
        });
        let (freed, stretch, end, is_pinned) = choices.max_by_key(|(freed, ..)| *freed)?;
        // What must stay can pass a threshold by itself, and each small gain would then cost a summary.
        let is_worth_it = freed >= step || (freed > 0 && total > most);
        let summarises = self.options.truncation != Truncation::Auto;
        is_worth_it.then(|| self.cover(stretch, end, &is_pinned, room, summarises, limit))
    }

    /// The compaction of all its own messages, but for the application's and one that has no answer yet.
    pub fn plan_whole(&self, limit: Option<usize>) -> Option<CompactionPlan> {
        let stretch = self.stretches.last()?;
        let is_open = |item: &&Item| matches!(item.messages[..], [Message::User(_)]);
        let end = stretch.items.len() - stretch.items.last().filter(is_open).iter().count();
        let room = self.ceiling(limit).map_or(usize::MAX, |ceiling| self.room_under(ceiling));
        let is_pinned = pinned_system_messages(&stretch.items, room);
        is_pinned[..end].contains(&false).then(|| self.cover(stretch, end, &is_pinned, room, true, limit))
    }

    /// Covers a stretch's first items, up to `end`.
    fn cover(
        &self,
        stretch: &Stretch,
        end: usize,
        is_pinned: &[bool],
        room: usize,
        summarises: bool,
        limit: Option<usize>,
    ) -> CompactionPlan {
        let (through, allowance) = (stretch.items[end - 1].at, Allowance::within(room));
        let mut compaction =
            Compaction { through, hidden: stretch.hidden.0.clone(), ..Compaction::default() };
        let mut material = Material::new(&self.preamble, allowance.summary, self.ceiling(limit), limit);
        let recap = &mut compaction.recap;
        for (item, &is_pinned) in stretch.items[..end].iter().zip(is_pinned) {
            // The whole team is shown the summary, so it is made of what they all saw.
            let (agent, shared) = match &item.kind {
                ItemKind::Participant { name, said, earlier } => {
                    recap.calls.extend(name, earlier.clone());
                    (name.as_str(), said.as_slice())
                }
                _ => ("", &item.messages[..]),
            };
            item.calls.iter().for_each(|call| recap.calls.add(agent, call));
            for message in shared {
                if let Some(Recap { summary, calls }) = Recap::of(message) {
                    recap.summary = [recap.summary.as_str(), &summary].join("\n").trim().into();
                    recap.calls.extend("", calls);
                    continue;
                }
                if let (ItemKind::Given, Message::Assistant { exchanges, .. }) = (&item.kind, message) {
                    exchanges.iter().for_each(|each| recap.calls.add("", &LoggedCall::given(each)));
                }
                if summarises && !(is_pinned && matches!(message, Message::System(_))) {
                    material.add(message);
                }
                if is_pinned {
                    let instructed_at =
                        if let ItemKind::Instructed(at) = item.kind { Some(at) } else { None };
                    compaction.pinned.push(PinnedMessage { message: message.clone(), instructed_at });
                }
            }
        }
        material.begin_with(&recap.summary);
        recap.bound(allowance);
        let rest = stretch.items[end..].iter().take_while(|item| item.at == through);
        compaction.recent = rest.flat_map(|item| item.messages.clone()).collect();
        let hidden = stretch.hidden.1.iter().filter(|(at, _)| *at <= through);
        hidden.for_each(|(_, call)| compaction.hidden.add("", call));
        compaction.hidden.bound(allowance.calls);
        CompactionPlan { depth: stretch.depth, compaction, material: summarises.then_some(material) }
    }
}

fn is_only_a_recap(item: &Item) -> bool {
    matches!(item.kind, ItemKind::Given) && item.messages.iter().all(is_recap)
}

/// It goes together with its question.
fn is_answer(item: &Item) -> bool {
    matches!(&item.messages[..], [Message::Assistant { exchanges, .. }] if exchanges.is_empty())
}

/// Where an inherited history ends, less what a workflow has just told its team to do.
fn last_order(items: &[Item]) -> usize {
    items.len() - usize::from(items.last().is_some_and(|last| matches!(last.kind, ItemKind::Instructed(_))))
}

/// Where the items begin that the model must see: the last, and any results that it has yet to answer.
fn first_unseen(items: &[Item], room: usize) -> usize {
    let last_reply = items.iter().rposition(|item| matches!(item.messages[..], [Message::Assistant { .. }]));
    let has_calls = |&index: &usize| matches!(&items[index].messages[..], [Message::Assistant { exchanges, .. }] if !exchanges.is_empty());
    // Otherwise one oversized message after them would stay for ever.
    let rest_fits = |&index: &usize| {
        let later = items[index + 1..].iter().flat_map(|item| &item.messages);
        later.map(tokens::of_message).sum::<usize>() <= room / 2
    };
    last_reply.filter(has_calls).filter(rest_fits).unwrap_or(items.len().saturating_sub(1))
}

/// Which items are kept word for word, however old they are. Those from `must_stay` on are not covered at all.
fn pinned(stretch: &Stretch, must_stay: usize, room: usize) -> Vec<bool> {
    let items = &stretch.items;
    let mut is_pinned = pinned_system_messages(items, room);
    let is_prompt =
        |item: &Item| matches!((&item.kind, &item.messages[..]), (ItemKind::Given, [Message::User(_)]));
    let is_plan = |item: &Item| matches!(item.kind, ItemKind::Instructed(at) if Some(at) == stretch.plan_at);
    // The latest message, and the one that led to the results that come before it.
    let led_to_results =
        items[..must_stay].iter().rposition(is_prompt).filter(|_| must_stay + 1 < items.len());
    for index in [items.iter().rposition(is_prompt), led_to_results, items.iter().rposition(is_plan)] {
        index.into_iter().for_each(|index| is_pinned[index] = true);
    }
    is_pinned
}

/// The application's first message, and as many of its latest as half the room holds, each only once.
fn pinned_system_messages(items: &[Item], room: usize) -> Vec<bool> {
    let mut system = items.iter().enumerate().filter_map(|(index, item)| match &item.messages[..] {
        [message @ Message::System(prompt)] => Some((index, Part::join(&prompt.parts), message)),
        _ => None,
    });
    let (mut is_pinned, mut seen, mut left) = (vec![false; items.len()], HashSet::new(), room / 2);
    if let Some((index, text, _)) = system.next() {
        is_pinned[index] = seen.insert(text);
    }
    for (index, text, message) in system.rev() {
        if let Some(rest) = left.checked_sub(tokens::of_message(message)).filter(|_| seen.insert(text)) {
            (is_pinned[index], left) = (true, rest);
        }
    }
    is_pinned
}
