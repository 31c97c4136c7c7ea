//! Writes events, and keeps track of what they have opened and of which messages the client holds.

use std::collections::HashSet;

use holdpoint_core::{FramePath, ReplyId};
use serde_json::{Value, json};

use super::transcript;

/// Something that must be closed before a run may finish.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Open {
    Reasoning(ReplyId),
    Text(ReplyId),
    Step(String),
    Subagent,
}

pub(super) struct Events {
    /// Frames that are yet to be sent.
    pub(super) frames: Vec<u8>,
    /// Each with the frame that it belongs to, oldest first.
    open: Vec<(FramePath, Open)>,
    /// The ids of the client's messages, in its order.
    held: Vec<String>,
}

impl Events {
    pub(super) fn new(held: Vec<String>) -> Self {
        Self { frames: Vec::new(), open: Vec::new(), held }
    }

    pub(super) fn emit(&mut self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        self.frames.extend(b"data: ");
        serde_json::to_writer(&mut self.frames, &event).expect("JSON can be written to memory");
        self.frames.extend(b"\n\n");
    }

    /// Emits an event of the subagent that `frame` runs in, if there is one.
    pub(super) fn emit_in(&mut self, frame: &FramePath, kind: &str, mut event: Value) {
        if let Some(subagent) = self.subagent_of(frame) {
            event["subagentRunId"] = subagent.into();
        }
        self.emit(kind, event);
    }

    pub(super) fn subagent_of(&self, frame: &FramePath) -> Option<String> {
        let owner = self.open.iter().rfind(|(path, open)| *open == Open::Subagent && frame.is_within(path));
        owner.map(|(path, _)| path.to_string())
    }

    pub(super) fn has_entered(&self, frame: &FramePath) -> bool {
        self.open.iter().any(|(path, open)| path == frame && matches!(open, Open::Step(_)))
    }

    fn is_open(&self, what: &Open) -> bool {
        self.open.iter().any(|(_, open)| open == what)
    }

    pub(super) fn holds(&self, message: &str) -> bool {
        self.held.iter().any(|id| id == message)
    }

    /// Notes that an event has given the client a message.
    pub(super) fn gave(&mut self, message: String) {
        if !self.holds(&message) {
            self.held.push(message);
        }
    }

    pub(super) fn start_subagent(&mut self, frame: &FramePath, mut event: Value) {
        if let Some(parent) = self.subagent_of(frame) {
            event["parentSubagentRunId"] = parent.into();
        }
        event["subagentRunId"] = frame.to_string().into();
        self.emit("SUBAGENT_STARTED", event);
        self.open.push((frame.clone(), Open::Subagent));
    }

    /// Two steps that are open together may not share a name, so the second gets its path.
    pub(super) fn start_step(&mut self, frame: &FramePath, name: &str, turn: u32) {
        let name =
            if self.is_open(&Open::Step(name.into())) { format!("{name} {frame}") } else { name.into() };
        self.emit("STEP_STARTED", json!({ "stepName": name, "metadata": { "holdpoint": { "turn": turn } } }));
        self.open.push((frame.clone(), Open::Step(name)));
    }

    pub(super) fn reasoning(&mut self, frame: &FramePath, reply: ReplyId, delta: &str) {
        let id = transcript::reasoning_id(&reply.to_string());
        if !self.is_open(&Open::Reasoning(reply)) {
            self.emit_in(frame, "REASONING_START", json!({ "messageId": id }));
            self.emit_in(frame, "REASONING_MESSAGE_START", json!({ "messageId": id, "role": "reasoning" }));
            self.open.push((frame.clone(), Open::Reasoning(reply)));
            self.gave(id.clone());
        }
        self.emit_in(frame, "REASONING_MESSAGE_CONTENT", json!({ "messageId": id, "delta": delta }));
    }

    pub(super) fn text(&mut self, frame: &FramePath, reply: ReplyId, speaker: Option<&str>, delta: &str) {
        if !self.is_open(&Open::Text(reply)) {
            self.close(|_, open| *open == Open::Reasoning(reply));
            let mut event = json!({ "messageId": reply, "role": "assistant" });
            if let Some(name) = speaker {
                event["name"] = name.into();
            }
            self.emit_in(frame, "TEXT_MESSAGE_START", event);
            self.open.push((frame.clone(), Open::Text(reply)));
            self.gave(reply.to_string());
        }
        self.emit_in(frame, "TEXT_MESSAGE_CONTENT", json!({ "messageId": reply, "delta": delta }));
    }

    pub(super) fn close_reply(&mut self, reply: ReplyId) {
        self.close(|_, open| matches!(open, Open::Reasoning(id) | Open::Text(id) if *id == reply));
    }

    /// Closes what matches, newest first.
    pub(super) fn close(&mut self, is_it: impl Fn(&FramePath, &Open) -> bool) {
        self.close_as(is_it, |_| json!({ "type": "success" }));
    }

    /// Likewise, with the outcome of each subagent.
    pub(super) fn close_as(
        &mut self,
        is_it: impl Fn(&FramePath, &Open) -> bool,
        outcome: impl Fn(&FramePath) -> Value,
    ) {
        while let Some(index) = self.open.iter().rposition(|(frame, open)| is_it(frame, open)) {
            match self.open.remove(index) {
                (frame, Open::Reasoning(reply)) => {
                    let event = json!({ "messageId": transcript::reasoning_id(&reply.to_string()) });
                    self.emit_in(&frame, "REASONING_MESSAGE_END", event.clone());
                    self.emit_in(&frame, "REASONING_END", event);
                }
                (frame, Open::Text(reply)) => {
                    self.emit_in(&frame, "TEXT_MESSAGE_END", json!({ "messageId": reply }))
                }
                (_, Open::Step(name)) => self.emit("STEP_FINISHED", json!({ "stepName": name })),
                (frame, Open::Subagent) => match outcome(&frame) {
                    Value::String(message) => self.emit(
                        "SUBAGENT_ERROR",
                        json!({ "subagentRunId": frame.to_string(), "message": message }),
                    ),
                    outcome => self.emit(
                        "SUBAGENT_FINISHED",
                        json!({ "subagentRunId": frame.to_string(), "outcome": outcome }),
                    ),
                },
            }
        }
    }

    /// An error ends the run with everything that was open in it.
    pub(super) fn fail(&mut self, message: &str, code: &str) {
        self.open.clear();
        self.emit("RUN_ERROR", json!({ "message": message, "code": code }));
    }

    /// Likewise, for a failure from before this run.
    pub(super) fn fail_as_stored(&mut self, mut failure: Value) {
        self.open.clear();
        failure["metadata"]["holdpoint"]["isStored"] = true.into();
        self.emit("RUN_ERROR", failure);
    }

    /// Whether the client holds just these messages.
    pub(super) fn agrees_with(&self, messages: &[Value]) -> bool {
        self.held.iter().map(String::as_str).eq(messages.iter().map(id_of))
    }

    /// A snapshot never reorders what the client holds, so what is out of place is first taken away.
    pub(super) fn snapshot(&mut self, mut messages: Vec<Value>) {
        transcript::fit(&mut messages);
        let ids: Vec<_> = messages.iter().map(|message| id_of(message).to_owned()).collect();
        let wanted: HashSet<_> = ids.iter().collect();
        let kept: Vec<_> = self.held.iter().filter(|id| wanted.contains(id)).cloned().collect();
        let in_place = kept.iter().zip(&ids).take_while(|(held, id)| held == id).count();
        // Nor does it remove reasoning unless it has some of its own, so that first gets another role.
        let stray =
            self.held.iter().filter(|id| transcript::is_reasoning_id(id) && !ids[..in_place].contains(id));
        let stray: Vec<_> = stray.map(|id| json!({ "id": id, "role": "assistant" })).collect();
        let prefix = || messages[..in_place].iter().map(transcript::without_seen);
        if !stray.is_empty() {
            self.emit("MESSAGES_SNAPSHOT", json!({ "messages": prefix().chain(stray).collect::<Value>() }));
        }
        if in_place < kept.len() {
            self.emit("MESSAGES_SNAPSHOT", json!({ "messages": prefix().collect::<Value>() }));
        }
        self.emit("MESSAGES_SNAPSHOT", Value::from_iter([("messages", messages)]));
        self.held = ids;
    }
}

fn id_of(message: &Value) -> &str {
    message["id"].as_str().unwrap_or_default()
}
