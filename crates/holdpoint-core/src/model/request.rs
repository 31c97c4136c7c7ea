//! What goes to a model, and what comes back.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::{Message, Prompt};
use crate::base::Digest;
use crate::definition::{Agent, Pinned, ToolChoice, Toolbox};

/// Everything that a provider needs for one request.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    /// The model, its instructions and its settings.
    pub agent: Arc<Agent>,
    /// The tools on offer.
    pub toolbox: Pinned<Toolbox>,
    /// The choice for this request. A forced choice covers only a turn's first, or it would loop.
    pub tool_choice: ToolChoice,
    /// The conversation so far.
    pub history: Vec<Message>,
    /// Attachments that the client was told are refused, as in [`ModelFailure::refused`]. Each comes with the
    /// message that the user sent next, and may be left out of the messages before that one.
    pub given_up: Vec<(Digest, Arc<Prompt>)>,
}

/// A whole reply, as a provider assembled it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelOutput {
    /// The visible text.
    pub text: String,
    /// As in [`Reply::is_refusal`](crate::Reply::is_refusal).
    pub is_refusal: bool,
    /// Readable reasoning.
    pub reasoning: String,
    /// The calls, in order.
    pub calls: Vec<RawCall>,
    /// As in [`Reply::hosted_calls`](crate::Reply::hosted_calls).
    pub hosted_calls: Vec<Value>,
    /// As in [`Reply::annotations`](crate::Reply::annotations).
    pub annotations: Vec<Value>,
    /// State that the provider needs to see again with this reply.
    pub native: Option<Value>,
    /// Why the reply stopped short, if it did.
    pub cut_off: Option<CutOff>,
    /// The tokens used, if the provider said.
    pub usage: Option<Usage>,
}

/// A call that has not been checked yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawCall {
    /// The provider's id, which may be empty or repeated.
    pub provider_id: String,
    /// The name that the model used.
    pub name: String,
    /// The model's text, which may be empty or malformed.
    pub arguments: String,
    /// State that the provider needs to see again with this call.
    pub native: Option<Value>,
}

/// Why a model stopped before it had finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CutOff {
    /// It reached its output limit.
    MaxOutputTokens,
    /// The provider's filter stopped it, so none of its calls counts.
    ContentFilter,
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// Tokens read from the provider's cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached: Option<u64>,
    /// Tokens spent on reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<u64>,
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cached = sum(self.cached, other.cached);
        self.reasoning = sum(self.reasoning, other.reasoning);
    }
}

/// A model request that failed for good, after any retries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelFailure {
    /// Whose fault it was.
    pub kind: FailureKind,
    /// What happened. It is stored and shown to clients, so it must hold no secret.
    pub message: String,
    /// The code for it in OpenAI's API, where that says more than its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The attachments that the message names as refused, by the digests of their URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Digest>,
    /// The model's context window in tokens, if the request overflowed it and the provider says what it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
}

impl ModelFailure {
    /// The code for a request that does not fit its model's context window.
    pub const OVERFLOW: &str = "context_length_exceeded";

    /// Whether a shorter request might have worked.
    pub fn is_overflow(&self) -> bool {
        self.code.as_deref() == Some(Self::OVERFLOW)
    }

    /// A failure without a code.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, refused: Vec::new(), window: None }
    }
}

/// The kinds of [`ModelFailure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The provider refused the request itself, as for an unknown model or a long prompt.
    Rejected,
    /// The provider's content filter refused the request.
    Filtered,
    /// The provider's safety system stopped the work, which ends the whole turn.
    SafetyStop,
    /// The provider asked us to slow down.
    RateLimited,
    /// The provider was down, refused our key, timed out or sent something unusable.
    Unavailable,
}
