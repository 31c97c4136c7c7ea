//! Model providers.

mod anthropic;
mod argument_names;
mod attachments;
mod buffer;
mod changes;
mod chat;
mod fault;
mod finish_reason;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod interface;
mod learned_quirks;
mod overflow;
mod prepared;
mod provider;
mod quirks;
mod responses;
mod schema;
mod simple_schema;
#[cfg(test)]
mod tests;
mod token_count;
mod tool_lists;
mod tool_refusals;
mod transport;
mod windows;

use std::sync::Arc;
use std::time::Duration;

pub use self::changes::RequestChange;
pub use self::interface::{Draft, Model, Window};
use self::provider::Provider;
use crate::base::outbound::client_for;
use crate::config::{Api, ProviderSettings};

/// The provider that the configuration calls `name`. Nothing is sent until it is asked for something.
pub(crate) fn connect(name: &str, settings: ProviderSettings) -> Result<Arc<dyn Model>, reqwest::Error> {
    // It sends each request once, and only to the address that it was given.
    let client = client_for(&settings.base_url).retry(reqwest::retry::never());
    let client = client.connect_timeout(Duration::from_secs(10)).build()?;
    Ok(match settings.api {
        Api::Chat => Arc::new(Provider::<chat::Chat>::new(name, settings, client)),
        Api::Responses => Arc::new(Provider::<responses::Responses>::new(name, settings, client)),
        Api::Anthropic => Arc::new(Provider::<anthropic::Anthropic>::new(name, settings, client)),
    })
}
