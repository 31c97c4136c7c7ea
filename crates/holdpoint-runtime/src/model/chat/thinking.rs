//! The reasoning state that a provider must see again, as it is kept with a reply.
//!
//! The stored form is `{"reasoning_in": PLACE, "fields": {…}}`. The readable text is not repeated there.

use holdpoint_core::{json_size, weight_of, weight_of_field};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The fields in which a block's text arrives piece by piece.
const TEXT_FIELDS: [&str; 3] = ["text", "thinking", "summary"];

/// Where in a message a provider puts readable reasoning.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ReasoningSource {
    ReasoningContent,
    Reasoning,
    /// In a `thinking` part of the content.
    Content,
}

/// The state of a reply that is still arriving.
#[derive(Default)]
pub(super) struct ThinkingState {
    pub(super) source: Option<ReasoningSource>,
    fields: Map<String, Value>,
}

impl ThinkingState {
    /// Adds a piece of a field. A list holds blocks, which are kept in order, empty ones included.
    ///
    /// Says about how much weight that added.
    pub(super) fn add(&mut self, field: &str, piece: Value) -> usize {
        let Value::Array(fragments) = piece else {
            // It takes the place of the last, so only its text adds up.
            let size = json_size(&piece);
            self.fields.insert(field.into(), piece);
            return size;
        };
        let mut added = 0;
        for fragment in fragments {
            if let Value::Array(blocks) = self.fields.entry(field).or_insert_with(|| json!([])) {
                match (blocks.last_mut(), fragment) {
                    (Some(Value::Object(block)), Value::Object(fragment)) if continues(block, &fragment) => {
                        let weigh = |(key, value)| match block.contains_key(key) {
                            true => weight_of(value),
                            false => weight_of_field((key, value)),
                        };
                        added += fragment.iter().map(weigh).sum::<usize>();
                        extend(block, fragment);
                    }
                    (_, fragment) => {
                        added += weight_of_field((&String::new(), &fragment));
                        blocks.push(fragment);
                    }
                }
            }
        }
        added
    }

    pub(super) fn into_native(self) -> Option<Value> {
        (self.source.is_some() || !self.fields.is_empty())
            .then(|| json!({"reasoning_in": self.source, "fields": self.fields}))
    }
}

/// A signature ends a block, and a block of opaque data comes whole.
fn continues(block: &Map<String, Value>, fragment: &Map<String, Value>) -> bool {
    !is_signed(block)
        && !fragment.contains_key("data")
        && ["type", "index"].iter().all(|key| block.get(*key) == fragment.get(*key))
}

fn extend(block: &mut Map<String, Value>, fragment: Map<String, Value>) {
    let is_last = is_signed(&fragment);
    for (key, value) in fragment {
        match (block.get_mut(&key), value) {
            (Some(_), Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) if TEXT_FIELDS.contains(&key.as_str()) => {
                // Some gateways repeat the whole text beside its signature.
                if !(is_last && *text == more) {
                    text.push_str(&more);
                }
            }
            (_, value) => drop(block.insert(key, value)),
        }
    }
}

fn is_signed(block: &Map<String, Value>) -> bool {
    block.get("signature").and_then(Value::as_str).is_some_and(|signature| !signature.is_empty())
}

/// The state of a stored reply.
pub(super) struct Replay<'a> {
    pub(super) source: Option<ReasoningSource>,
    pub(super) fields: Option<&'a Map<String, Value>>,
}

impl<'a> Replay<'a> {
    pub(super) fn of(state: &'a Value) -> Self {
        Self {
            source: ReasoningSource::deserialize(&state["reasoning_in"]).ok(),
            fields: state["fields"].as_object(),
        }
    }
}
