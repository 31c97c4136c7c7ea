//! Model providers.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::hosted_tools::HostedTool;
use super::presets::{Api, Preset, Quirk};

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
    pub(crate) mention_only: Vec<Quirk>,
    pub(crate) context_window: ContextWindows,
}

/// The context windows that the configuration gives a provider's models, in tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ContextWindows {
    pub(crate) of_all: Option<u32>,
    pub(crate) by_model: BTreeMap<String, u32>,
}

impl ContextWindows {
    pub(crate) fn of(&self, model: &str) -> Option<u32> {
        self.by_model.get(model).copied().or(self.of_all)
    }
}

impl PartialEq for ProviderSettings {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl ProviderSettings {
    fn fields(&self) -> impl PartialEq {
        let Self {
            api,
            preset,
            base_url,
            api_key,
            idle_timeout,
            timeout,
            max_retries,
            hosted_tools,
            mention_only,
            context_window,
        } = self;
        let (preset, key) =
            (preset.map(|preset| preset.name), api_key.as_ref().map(ExposeSecret::expose_secret));
        (
            api,
            preset,
            base_url,
            key,
            idle_timeout,
            timeout,
            max_retries,
            hosted_tools,
            mention_only,
            context_window,
        )
    }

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
            context_window: ContextWindows::default(),
        }
    }
}
