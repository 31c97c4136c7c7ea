//! What providers have refused of the root's conversation, and what later requests make of that.
//!
//! A refused turn stays as it is until the user goes on, so that asking again asks the same question.

use std::collections::BTreeMap;

use crate::{
    CancelReason, Content, CutOff, Ending, Entry, EntryKey, FailureKind, FramePath, FrameState, Message,
    ModelFailure, Thread,
};

const NOTICE: &str = "A part of this conversation is left out, because a content filter refused it. If you are \
                      asked about something that you cannot see, say so.";

/// On what ground a provider refused. The later outranks the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// It could not take the request, perhaps for an attachment.
    Rejected,
    /// Its filter would refuse every request that had the same turn in it.
    Filtered,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Refusals {
    /// The latest turn's refusal, with the number of entries that the root had then.
    latest: Option<(Ground, usize)>,
    /// The root's entries that were refused before the user went on.
    entries: BTreeMap<EntryKey, Ground>,
    /// What ended the latest turn, if a provider's safety system did.
    pub(super) safety_stop: Option<ModelFailure>,
}

impl Thread {
    /// Notes a reply that a content filter cut off.
    pub(super) fn note_filtered_reply(&mut self, path: &FramePath) {
        self.note_refusal(path, Ground::Filtered);
    }

    pub(super) fn note_failure(&mut self, path: &FramePath, failure: &ModelFailure) {
        match failure.kind {
            FailureKind::Rejected => self.note_refusal(path, Ground::Rejected),
            FailureKind::Filtered => self.note_refusal(path, Ground::Filtered),
            // The history stays whole, so that whether the thread may go on is still the provider's decision.
            FailureKind::SafetyStop => {
                self.cancel_within(&FramePath::ROOT, CancelReason::SafetyStop);
                for path in path.lineage() {
                    self.frames
                        .entry(path)
                        .and_modify(|frame| frame.state = FrameState::Ended(Ending::Failed));
                }
                self.refusals.safety_stop = Some(failure.clone());
            }
            FailureKind::RateLimited | FailureKind::Unavailable => {}
        }
    }

    /// Forgets a refusal whose request is about to be made again.
    pub(super) fn note_retry(&mut self, failure: &ModelFailure) {
        if matches!(failure.kind, FailureKind::Rejected | FailureKind::Filtered) {
            self.refusals.latest = None;
        }
    }

    /// A turn with no new message asks for another answer to the last one, refused or not.
    pub(super) fn reopen_last_question(&mut self) {
        (self.refusals.latest, self.refusals.safety_stop) = (None, None);
        if self.refusals.entries.is_empty() {
            return;
        }
        if let Some((asked, _)) = self.keyed_entries().filter(|(_, entry)| is_users(entry)).last() {
            self.refusals.entries.retain(|key, _| key.at < asked.at);
        }
    }

    /// Marks the refused turn, before these messages follow it.
    pub(super) fn note_messages(&mut self, messages: &[Message]) {
        let speaks = messages.iter().any(|message| matches!(message, Message::User(_)));
        let Some((ground, length)) = self.refusals.latest.take_if(|_| speaks) else { return };
        let history = self.root().entries();
        // The client has taken out the cause itself.
        if history.len() < length {
            return;
        }
        let asked = history.iter().rposition(is_users).unwrap_or_default();
        let is_accepted = |entry: &Entry| match &entry.content {
            Content::Replied { calls, cut_off, .. } => {
                calls.is_empty() && *cut_off != Some(CutOff::ContentFilter)
            }
            Content::Given(Message::Assistant { .. }) => ground == Ground::Filtered,
            _ => false,
        };
        let start = history[..asked].iter().rposition(is_accepted).map_or(0, |answer| answer + 1);
        let refused = self.keyed_entries().skip(start);
        let refused =
            refused.filter(|(_, entry)| !matches!(entry.content, Content::Given(Message::System(_))));
        let keys: Vec<_> = refused.map(|(key, _)| key).collect();
        if let (Ground::Filtered, Some(first)) = (ground, keys.first()) {
            self.keep_in_mind(|call| call.proposed_at >= first.at);
        }
        for key in keys {
            let marked = self.refusals.entries.entry(key).or_insert(ground);
            *marked = ground.max(*marked);
        }
    }

    /// A frame's history, less the turns that a filter refused.
    pub(super) fn entries_for_models(&self, path: &FramePath) -> Vec<&Entry> {
        if !path.is_root() || self.refusals.entries.is_empty() {
            return self.frames[path].history.iter().collect();
        }
        let kept =
            self.keyed_entries().filter(|(key, _)| self.refusals.entries.get(key) != Some(&Ground::Filtered));
        kept.map(|(_, entry)| entry).collect()
    }

    /// What models are told of those turns.
    pub(super) fn refusal_notice(&self) -> Option<String> {
        self.refused_entries(Ground::Filtered).next().map(|_| NOTICE.into())
    }

    pub(super) fn rejected_messages(&self) -> Vec<Message> {
        let messages = self.refused_entries(Ground::Rejected).filter_map(|entry| match &entry.content {
            Content::Given(message) => Some(message.clone()),
            Content::Replied { reply, .. } => {
                Some(Message::Assistant { reply: reply.clone(), exchanges: Vec::new() })
            }
            Content::Briefed(_) | Content::Said(_) => None,
        });
        messages.collect()
    }

    fn refused_entries(&self, ground: Ground) -> impl Iterator<Item = &Entry> {
        let marks = &self.refusals.entries;
        let entries = self.keyed_entries().take_while(|_| !marks.is_empty());
        entries.filter(move |(key, _)| marks.get(key) == Some(&ground)).map(|(_, entry)| entry)
    }

    /// Only a frame that sees the root's conversation can have been refused for it.
    fn note_refusal(&mut self, path: &FramePath, ground: Ground) {
        if path.lineage().all(|path| path.is_root() || self.frames[&path].inherits()) {
            self.refusals.latest = self.refusals.latest.max(Some((ground, self.root().history.len())));
        }
    }
}

fn is_users(entry: &Entry) -> bool {
    matches!(entry.content, Content::Given(Message::User(_)))
}
