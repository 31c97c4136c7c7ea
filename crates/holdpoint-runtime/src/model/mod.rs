//! Model providers.

mod anthropic;
mod attachments;
mod chat;
mod fault;
mod finish_reason;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod hosted;
mod outgoing;
mod presets;
mod provider;
mod quirks;
mod responses;
mod schema;
#[cfg(test)]
mod tests;
mod tool_lists;
mod transport;
mod written;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use holdpoint_core::{ModelFailure, ModelOutput, ModelRequest};
use secrecy::SecretString;
use url::Url;

pub(crate) use self::attachments::Attachment;
pub use self::hosted::HostedTool;
pub(crate) use self::presets::Preset;
use self::provider::Provider;
use crate::base::outbound::client_for;

/// Something that answers a conversation.
#[async_trait]
pub trait Model: Send + Sync {
    /// Gets one whole reply, in bounded time and after any retries. Dropping the future ends the request.
    async fn reply(&self, request: &ModelRequest, draft: &dyn Draft) -> Result<ModelOutput, ModelFailure>;

    /// The names of the models on offer, in bounded time. Empty if they cannot be had.
    async fn models(&self) -> Vec<String> {
        Vec::new()
    }

    /// The tools that it may be asked to run itself.
    fn hosted_tools(&self) -> &[HostedTool] {
        &[]
    }
}

/// Where a reply goes while it is being written. The pieces of each kind add up to the reply's own.
pub trait Draft: Send + Sync {
    /// More of its text.
    fn text(&self, delta: &str);

    /// More of its reasoning.
    fn reasoning(&self, delta: &str);

    /// Discards what was written so far, to try again. Fails if a client has already seen some of it.
    fn retract(&self) -> bool;
}

/// The protocol that a provider is spoken to in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Anthropic,
}

/// How to reach one provider.
#[derive(Clone, Debug)]
pub(crate) struct ProviderSettings {
    pub(crate) api: Api,
    pub(crate) preset: Option<&'static Preset>,
    /// The URL under which the API's endpoint and `/models` are found.
    pub(crate) base_url: Url,
    pub(crate) api_key: Option<SecretString>,
    /// The longest wait for the next piece of a reply.
    pub(crate) idle_timeout: Duration,
    /// The longest that one attempt may take in all.
    pub(crate) timeout: Duration,
    pub(crate) max_retries: u32,
    pub(crate) hosted_tools: Vec<HostedTool>,
    /// What its models are told about, and not shown.
    pub(crate) mention_only: Vec<Attachment>,
}

impl ProviderSettings {
    /// The defaults leave room for a reasoning model that is silent for minutes.
    pub(crate) fn new(base_url: Url) -> Self {
        Self {
            api: Api::Chat,
            preset: None,
            base_url,
            api_key: None,
            idle_timeout: Duration::from_secs(300),
            timeout: Duration::from_secs(1800),
            max_retries: 2,
            hosted_tools: Vec::new(),
            mention_only: Vec::new(),
        }
    }
}

/// A pooled client that sends each request once, and only to the address that it was given.
fn http_client(url: &Url) -> Result<reqwest::Client, reqwest::Error> {
    client_for(url).connect_timeout(Duration::from_secs(10)).retry(reqwest::retry::never()).build()
}

/// The provider that the configuration calls `name`. Nothing is sent until it is asked for something.
pub(crate) fn connect(name: &str, settings: ProviderSettings) -> Result<Arc<dyn Model>, reqwest::Error> {
    let client = http_client(&settings.base_url)?;
    Ok(match settings.api {
        Api::Chat => Arc::new(Provider::<chat::Chat>::new(name, settings, client)),
        Api::Responses => Arc::new(Provider::<responses::Responses>::new(name, settings, client)),
        Api::Anthropic => Arc::new(Provider::<anthropic::Anthropic>::new(name, settings, client)),
    })
}
