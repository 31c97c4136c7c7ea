//! Endpoints that are told of holds.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretSlice;
use url::Url;

use super::slack::SlackApp;

pub(crate) const OPENED: &str = "hold.opened";
pub(crate) const REMINDED: &str = "hold.reminded";
pub(crate) const ESCALATED: &str = "hold.escalated";
pub(crate) const CLOSED: &str = "hold.closed";
/// Only for the Slack app: a message that it has posted may be out of date.
pub(crate) const CHANGED: &str = "hold.changed";
pub(crate) const CHECKPOINT: &str = "audit.checkpoint";

/// An endpoint that is told of holds. It has no `Debug`, since its URL may be a secret.
#[derive(Clone)]
pub(crate) struct Webhook {
    pub(crate) name: String,
    pub(crate) url: Url,
    pub(crate) format: Format,
    /// Where the Slack app posts, if that is the format.
    pub(crate) channel: Option<SlackChannel>,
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
    /// An incoming webhook.
    Slack,
    SlackApp,
}

#[derive(Clone)]
pub(crate) struct SlackChannel {
    pub(crate) id: String,
    pub(crate) app: Arc<SlackApp>,
}

/// Some names, or with `None` anything.
#[derive(Clone)]
pub(crate) struct Selection(pub(crate) Option<Vec<String>>);

impl Webhook {
    /// What Slack's rate applies to. A webhook's name has no `#`.
    pub(crate) fn destination(&self) -> String {
        self.channel.as_ref().map_or_else(|| self.name.clone(), |channel| format!("#{}", channel.id))
    }

    /// It must name them, since an endpoint that was written for holds may know nothing else.
    pub(crate) fn wants_checkpoints(&self) -> bool {
        self.events.names().iter().any(|event| event == CHECKPOINT)
    }
}

impl Selection {
    pub(crate) fn names(&self) -> &[String] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(crate) fn has(&self, name: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|each| Some(each.as_str()) == name))
    }
}
