//! What providers have refused of the root's conversation, and what later requests make of that.
//!
//! A refused turn stays as it is until the user goes on, so that asking again asks the same question.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{
    CancelReason, Content, CutOff, Digest, Ending, Entry, EntryKey, FailureKind, FramePath, FrameState,
    Message, ModelFailure, Prompt, Thread,
};

const NOTICE: &str = "A part of this conversation is left out, because a content filter refused it. If you are \
                      asked about something that you cannot see, say so.";

#[derive(Clone, Debug, Default)]
pub(super) struct Refusals {
    /// If a filter refused the latest turn, the number of entries that the root had then.
    latest: Option<usize>,
    /// The root's entries that a filter refused before the user went on. It would refuse any request with them.
    entries: BTreeSet<EntryKey>,
    /// The attachments that the latest turn's failure names to the client.
    named: Vec<Digest>,
    /// Those that were named, each with the message that the user sent next.
    given_up: Vec<(Digest, Arc<Prompt>)>,
    /// What ended the latest turn, if a provider's safety system did.
    pub(super) safety_stop: Option<ModelFailure>,
}

impl Thread {
    pub(super) fn note_failure(&mut self, path: &FramePath, failure: &ModelFailure) {
        match failure.kind {
            FailureKind::Rejected => {
                self.refusals.named = self.failure().map(|shown| shown.refused.clone()).unwrap_or_default();
            }
            FailureKind::Filtered => self.note_filtered_reply(path),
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
            self.refusals.named.clear();
        }
    }

    /// A workflow goes on after a failure, so the client is never shown what it names.
    pub(super) fn note_handled_failure(&mut self) {
        self.refusals.named.clear();
    }

    /// A turn with no new message asks for another answer to the last one, refused or not.
    pub(super) fn reopen_last_question(&mut self) {
        (self.refusals.latest, self.refusals.safety_stop) = (None, None);
        self.refusals.named.clear();
        if self.refusals.entries.is_empty() {
            return;
        }
        if let Some((asked, _)) = self.keyed_entries().filter(|(_, entry)| is_users(entry)).last() {
            self.refusals.entries.retain(|key| key.at < asked.at);
        }
    }

    /// Marks the refused turn, before these messages follow it.
    pub(super) fn note_messages(&mut self, messages: &[Message]) {
        let Some(next) = messages.iter().find_map(|message| match message {
            Message::User(prompt) => Some(prompt),
            _ => None,
        }) else {
            return;
        };
        let Refusals { named, given_up, latest, .. } = &mut self.refusals;
        given_up.extend(named.drain(..).map(|attachment| (attachment, next.clone())));
        let Some(length) = latest.take() else { return };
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
            Content::Given(Message::Assistant { .. }) => true,
            _ => false,
        };
        let start = history[..asked].iter().rposition(is_accepted).map_or(0, |answer| answer + 1);
        let refused = self.keyed_entries().skip(start);
        let refused =
            refused.filter(|(_, entry)| !matches!(entry.content, Content::Given(Message::System(_))));
        let keys: Vec<_> = refused.map(|(key, _)| key).collect();
        if let Some(first) = keys.first() {
            self.keep_in_mind(|call| call.proposed_at >= first.at);
        }
        self.refusals.entries.extend(keys);
    }

    /// A frame's history, less the turns that a filter refused.
    pub(super) fn entries_for_models(&self, path: &FramePath) -> Vec<&Entry> {
        if !path.is_root() || self.refusals.entries.is_empty() {
            return self.frames[path].history.iter().collect();
        }
        let kept = self.keyed_entries().filter(|(key, _)| !self.refusals.entries.contains(key));
        kept.map(|(_, entry)| entry).collect()
    }

    /// What models are told of those turns.
    pub(super) fn refusal_notice(&self) -> Option<String> {
        let marks = &self.refusals.entries;
        let mut entries = self.keyed_entries().take_while(|_| !marks.is_empty());
        entries.any(|(key, _)| marks.contains(&key)).then(|| NOTICE.into())
    }

    pub(super) fn attachments_given_up(&self) -> Vec<(Digest, Arc<Prompt>)> {
        self.refusals.given_up.clone()
    }

    /// Notes a filter's refusal. Only a frame that sees the root's conversation can have been refused for it.
    pub(super) fn note_filtered_reply(&mut self, path: &FramePath) {
        if path.lineage().all(|path| path.is_root() || self.frames[&path].inherits()) {
            self.refusals.latest = self.refusals.latest.max(Some(self.root().history.len()));
        }
    }
}

fn is_users(entry: &Entry) -> bool {
    matches!(entry.content, Content::Given(Message::User(_)))
}
