//! Endpoints that are told of holds.

use std::time::Duration;

use secrecy::SecretSlice;
use url::Url;

pub(crate) const OPENED: &str = "hold.opened";
pub(crate) const CLOSED: &str = "hold.closed";

/// An endpoint that is told of holds. It has no `Debug`, since its URL may be a secret.
#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) name: String,
    pub(crate) url: Url,
    pub(crate) format: Format,
    /// Each signs every message, so that one can replace another without a gap.
    pub(crate) keys: Vec<SecretSlice<u8>>,
    pub(crate) events: Selection,
    pub(crate) rules: Selection,
    pub(crate) kinds: Selection,
    pub(crate) tenants: Selection,
    pub(crate) timeout: Duration,
    /// The wait after each failed attempt. A failure beyond the last is final.
    pub(crate) retry_after: Vec<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Standard,
    Slack,
}

/// Some names, or with `None` anything.
#[derive(Clone)]
pub(crate) struct Selection(pub(crate) Option<Vec<String>>);

impl Selection {
    pub(crate) fn names(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(crate) fn has(&self, name: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|each| Some(each.as_str()) == name))
    }
}
