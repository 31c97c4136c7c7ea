//! What a client is shown of a thread, and what a workflow reads of it.

use std::collections::HashSet;

use super::call::Call;
use super::frame::{Content, Entry, Frame};
use super::thread::Thread;
use crate::model::{Message, Part};
use crate::record::{FrameKind, FramePath};

impl Thread {
    /// What a client shows, in order: its own messages, and the replies of all frames but managers.
    pub fn transcript(&self) -> Vec<(&FramePath, &Entry)> {
        let frames = self.frames.iter().filter(|(_, frame)| !frame.is_manager());
        let entries = frames.flat_map(|(path, frame)| frame.history.iter().map(move |entry| (path, entry)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(_, entry)| entry.at);
        // A workflow that passes a participant's answer on does not say it a second time.
        let mut said = HashSet::new();
        entries.retain(|(path, entry)| match &entry.content {
            Content::Given(_) => path.is_root(),
            Content::Replied { reply, .. } => said.insert(&reply.id),
            Content::Instructed(_) | Content::Participant(_) => false,
        });
        entries
    }

    /// Whether a client is shown this call. A workflow's questions and plan reviews appear only as holds.
    pub fn shows(&self, call: &Call) -> bool {
        call.is_outbound() || self.frame(&call.frame).is_some_and(|frame| frame.kind == FrameKind::Agent)
    }

    /// The participant that spoke last in a frame, if that is an agent.
    pub(crate) fn last_speaker(&self, frame: &Frame) -> Option<&str> {
        let speaker = frame.entries().iter().rev().find_map(|entry| match &entry.content {
            Content::Participant(speaker) => self.frame(speaker),
            _ => None,
        });
        match speaker {
            Some(speaker) => (speaker.kind == FrameKind::Agent).then(|| speaker.name()),
            None => self.earlier.as_ref().filter(|_| frame.start.is_none())?.speaker.as_deref(),
        }
    }

    /// What a workflow was last asked to do, by the user or from above. A participant's answer is no task.
    pub(crate) fn task(&self, path: &FramePath) -> String {
        let (mut path, mut until) = (path.clone(), self.frames[path].started_at);
        loop {
            let frame = &self.frames[&path];
            let mut earlier = frame.history.iter().rev().filter(|entry| entry.at <= until);
            let task = earlier.find_map(|entry| match &entry.content {
                Content::Given(Message::User(prompt)) | Content::Instructed(Message::User(prompt)) => {
                    Some(prompt)
                }
                _ => None,
            });
            match (task, path.parent().filter(|_| frame.inherits())) {
                (None, Some(above)) => (path, until) = (above, frame.started_at),
                _ => return task.map(|prompt| Part::join(&prompt.parts)).unwrap_or_default(),
            }
        }
    }
}
