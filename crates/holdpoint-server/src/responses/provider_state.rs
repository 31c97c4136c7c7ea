//! A provider's own state for one reply, which a client carries for us where nothing is stored.

use std::collections::BTreeMap;

use data_encoding::BASE64URL_NOPAD as BASE64;
use holdpoint_core::{Batch, is_too_deep};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PREFIX: &str = "holdpoint1.";

/// What travels as `encrypted_content`. It is only encoded: the provider seals whatever must be secret or genuine.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ProviderState {
    /// It goes back only to this provider.
    pub(super) provider: String,
    pub(super) reasoning: String,
    pub(super) reply: Option<Value>,
    /// The provider's id and state for each call, by our id.
    pub(super) calls: BTreeMap<String, (String, Option<Value>)>,
}

impl ProviderState {
    /// `None` if the provider needs nothing back.
    pub(super) fn of(Batch { reply, calls }: &Batch<'_>) -> Option<Self> {
        let has_state = reply.native.is_some() || calls.iter().any(|call| call.made.native.is_some());
        let calls = calls
            .iter()
            .map(|call| (call.id().to_string(), (call.made.provider_id.clone(), call.made.native.clone())));
        let provider = reply.provider.clone().filter(|_| has_state || !reply.reasoning.is_empty())?;
        Some(Self {
            provider,
            reasoning: reply.reasoning.clone(),
            reply: reply.native.clone(),
            calls: calls.collect(),
        })
    }

    pub(super) fn encode(&self) -> String {
        encode_json(&json!(self))
    }

    /// `None` for anyone else's content.
    pub(super) fn decode(text: &str) -> Option<Self> {
        decode_json(text)
    }
}

pub(super) fn encode_json(json: &Value) -> String {
    format!("{PREFIX}{}", BASE64.encode(json.to_string().as_bytes()))
}

/// The value in an `encrypted_content` of ours.
pub(super) fn decode_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    let json: Value = serde_json::from_slice(&json_in(text)?).ok()?;
    T::deserialize(Some(&json).filter(|json| !is_too_deep(json))?).ok()
}

/// The JSON in an `encrypted_content` of ours.
pub(super) fn json_in(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.strip_prefix(PREFIX)?.as_bytes()).ok()
}
