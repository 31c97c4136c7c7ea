//! What the engine asks of a model.

use async_trait::async_trait;
use holdpoint_core::{ModelFailure, ModelOutput, ModelRequest};

use crate::config::HostedTool;

/// Something that answers a conversation.
#[async_trait]
pub trait Model: Send + Sync {
    /// Gets one whole reply, in bounded time and after any retries. Dropping the future ends the request.
    async fn reply(&self, request: &ModelRequest, draft: &dyn Draft) -> Result<ModelOutput, ModelFailure>;

    /// The names of the models on offer, in bounded time. Empty if they cannot be had.
    async fn models(&self) -> Vec<String> {
        Vec::new()
    }

    /// How much a model can read, in bounded time. `None` if only a refusal would tell.
    async fn window(&self, _model: &str) -> Option<Window> {
        None
    }

    /// How many tokens its model would read of a request, in bounded time. `None` if it cannot say.
    async fn count_tokens(&self, _request: &ModelRequest) -> Option<u64> {
        None
    }

    /// The tools that it may be asked to run itself.
    fn hosted_tools(&self) -> &[HostedTool] {
        &[]
    }
}

/// A model's context window.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// How many tokens a request and its reply may have together.
    pub tokens: u32,
    /// Whether the provider drops what does not fit, where others would refuse the request.
    pub truncates: bool,
}

/// Where a reply goes while it is being written. The pieces of each kind add up to the reply's own.
pub trait Draft: Send + Sync {
    /// More of its text.
    fn text(&self, delta: &str);

    /// More of its reasoning.
    fn reasoning(&self, delta: &str);

    /// Discards what was written so far, to try again. Fails if a client has already seen some of it.
    fn retract(&self) -> bool;

    /// Says that an attempt has failed and another follows. Clients may be shown the `cause`.
    fn retrying(&self, _cause: &str) {}
}
