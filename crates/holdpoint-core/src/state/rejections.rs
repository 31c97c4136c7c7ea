//! What providers have refused of the root's conversation, and what later requests make of that.
//!
//! A refused turn stays as it is until the user goes on, so that asking again asks the same question.

use super::frame::{Content, Entry, FrameState};
use super::thread::{Rejections, Thread};
use crate::base::Position;
use crate::model::{CutOff, FailureKind, Message, ModelFailure};
use crate::record::{CancelReason, Ending, EntryKey, FramePath};

const NOTICE: &str = "A part of this conversation is left out, because a content filter refused it. If you are \
                      asked about something that you cannot see, say so.";

impl Thread {
    pub(super) fn note_failure(&mut self, path: &FramePath, failure: &ModelFailure) {
        match failure.kind {
            FailureKind::Rejected => {
                self.rejections.named = self.failure().map(|shown| shown.refused.clone()).unwrap_or_default();
            }
            FailureKind::Filtered => self.note_filtered_reply(path),
            // The history stays whole, so that whether the thread may go on is still the provider's decision.
            FailureKind::SafetyStop => {
                self.cancel_within(&FramePath::ROOT, CancelReason::SafetyStop);
                for path in path.lineage() {
                    let failed = FrameState::Ended(Ending::Failed);
                    self.frames.entry(path).and_modify(|frame| frame.state = failed);
                }
                self.rejections.safety_stop = Some(failure.clone());
            }
            FailureKind::RateLimited | FailureKind::Unavailable => {}
        }
    }

    /// Forgets a refusal whose request is about to be made again.
    pub(super) fn note_retry(&mut self, failure: &ModelFailure) {
        if matches!(failure.kind, FailureKind::Rejected | FailureKind::Filtered) {
            self.rejections.latest = None;
            self.rejections.named.clear();
        }
    }

    /// A turn with no new message asks for another answer to the last one, refused or not.
    pub(super) fn reopen_last_question(&mut self) {
        (self.rejections.latest, self.rejections.safety_stop) = (None, None);
        self.rejections.named.clear();
        if self.rejections.entries.is_empty() {
            return;
        }
        if let Some((asked, _)) = self.keyed_entries().filter(|(_, entry)| entry.prompt().is_some()).last() {
            let reopened = self.rejections.entries.split_off(&EntryKey { ordinal: 0, ..asked });
            reopened.first().into_iter().for_each(|first| self.drop_root_compactions_from(first.at));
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
        let Rejections { named, given_up, latest, .. } = &mut self.rejections;
        given_up.extend(named.drain(..).map(|attachment| (attachment, next.clone())));
        let Some(length) = latest.take() else { return };
        let history = self.root().entries();
        // The client has taken out the cause itself.
        if history.len() < length {
            return;
        }
        let asked = history.iter().rposition(|entry| entry.prompt().is_some()).unwrap_or_default();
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
            self.remind_models_of(|call| call.proposed_at >= first.at);
            self.drop_root_compactions_from(first.at);
        }
        self.rejections.entries.extend(keys);
    }

    fn drop_root_compactions_from(&mut self, at: Position) {
        self.frames.entry(FramePath::ROOT).and_modify(|root| root.drop_compactions_from(at));
    }

    /// A frame's entries after a position, less the turns that a filter refused.
    pub(super) fn entries_for_models(&self, path: &FramePath, after: Position) -> Vec<&Entry> {
        let history = &self.frames[path].history;
        let entries = &history[history.partition_point(|entry| entry.at <= after)..];
        if !path.is_root() || self.rejections.entries.is_empty() {
            return entries.iter().collect();
        }
        let kept = self.with_keys(entries).filter(|(key, _)| !self.rejections.entries.contains(key));
        kept.map(|(_, entry)| entry).collect()
    }

    /// What models are told of such turns after a position.
    pub(super) fn refusal_notice(&self, after: Position) -> Option<String> {
        let (marks, history) = (&self.rejections.entries, &self.root().history);
        let entries = &history[history.partition_point(|entry| entry.at <= after)..];
        let mut keys = self.with_keys(entries).take_while(|_| !marks.is_empty());
        keys.any(|(key, _)| marks.contains(&key)).then(|| NOTICE.into())
    }

    /// Notes a filter's refusal. Only a frame that sees the root's conversation can have been refused for it.
    pub(super) fn note_filtered_reply(&mut self, path: &FramePath) {
        if path.lineage().all(|path| path.is_root() || self.frames[&path].inherits()) {
            self.rejections.latest = self.rejections.latest.max(Some(self.root().history.len()));
        }
    }
}
