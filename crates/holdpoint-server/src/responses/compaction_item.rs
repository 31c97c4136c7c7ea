//! What a `compaction` item carries: a conversation's messages, with a recap in place of its start.

use std::sync::Arc;

use holdpoint_core::{CallId, Message, Part, Prompt, Reply};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::provider_state::{decode_json, encode_json};

/// What travels as `encrypted_content`. It is only encoded, since it has nothing that its client could not send.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CompactedHistory {
    pub(super) messages: Vec<Message>,
    /// Whether it came in a response's output, and so stands for all the items before it.
    pub(super) replaces_earlier: bool,
}

impl CompactedHistory {
    pub(super) fn encode(&self) -> String {
        encode_json(&json!(self))
    }

    /// `None` for anyone else's content, or for messages that no other items could have made.
    pub(super) fn decode(text: &str) -> Option<Self> {
        let history: Self = decode_json(text)?;
        let is_sound = |message: &Message| match message {
            Message::System(prompt) => prompt.parts.iter().all(Part::is_text),
            Message::User(prompt) => prompt.parts.iter().all(has_safe_url),
            Message::Assistant { exchanges, .. } => {
                exchanges.iter().flat_map(|each| &each.result.parts).all(has_safe_url)
            }
        };
        history.messages.iter().all(is_sound).then_some(history)
    }

    /// The ids of the replies that it has word for word.
    pub(super) fn reply_ids(&self) -> impl Iterator<Item = String> {
        self.messages.iter().filter_map(|message| match message {
            Message::Assistant { reply, .. } if !reply.id.is_empty() => Some(reply.id.clone()),
            _ => None,
        })
    }

    /// Its messages as the input's item at `index` gives them: under no id that stands for something in a log.
    pub(super) fn as_input(&self, index: usize) -> impl Iterator<Item = Message> {
        self.messages.iter().enumerate().map(move |(place, message)| match message.clone() {
            Message::Assistant { reply, mut exchanges } => {
                for (ordinal, exchange) in exchanges.iter_mut().enumerate() {
                    Arc::make_mut(&mut exchange.call).id =
                        CallId::foreign(index, &format!("{place} {ordinal}"));
                }
                let (id, hosted_calls, annotations) = Default::default();
                let reply = Arc::new(Reply { id, hosted_calls, annotations, ..Arc::unwrap_or_clone(reply) });
                Message::Assistant { reply, exchanges }
            }
            Message::System(prompt) => Message::System(without_id(prompt)),
            Message::User(prompt) => Message::User(without_id(prompt)),
        })
    }
}

fn without_id(prompt: Arc<Prompt>) -> Arc<Prompt> {
    Arc::new(Prompt { id: None, ..Arc::unwrap_or_clone(prompt) })
}

fn has_safe_url(part: &Part) -> bool {
    match part {
        Part::Image(url) | Part::File { url, .. } => is_allowed_url(url),
        Part::Text(_) | Part::Other { .. } => true,
    }
}

/// A provider's server might read any other kind from its own disk.
pub(super) fn is_allowed_url(url: &str) -> bool {
    ["data:", "http://", "https://"].iter().any(|scheme| url.starts_with(scheme))
}
