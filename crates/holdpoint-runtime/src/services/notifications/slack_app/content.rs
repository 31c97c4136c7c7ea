//! What a hold's message should say now.

use holdpoint_core::{Digest, HoldId};
use serde_json::{Value, json};

use super::api::Api;
use super::buttons;
use crate::base::error::Fault;
use crate::config::webhooks::Webhook;
use crate::engine::Engine;
use crate::services::notifications::failure::Failure;
use crate::services::notifications::message::{link, view};
use crate::services::notifications::slack_blocks;
use crate::views::{Hold, HoldStatus};

/// Slack also limits a message as a whole, and does not say to what.
const TOO_LARGE: &[&str] = &["msg_blocks_too_long", "msg_too_long", "invalid_blocks"];

pub(super) const GONE: &str = "This hold was deleted, or is no longer shown here.";
pub(super) const REPLACED: &str = "A newer message has replaced this one.";

pub(super) struct Content {
    id: HoldId,
    /// `None` if the message does not show it.
    pub(super) hold: Option<Hold>,
    whole: Value,
    /// For when Slack refuses the whole.
    brief: Value,
    pub(super) digest: Digest,
}

impl Content {
    pub(super) async fn read(engine: &Engine, webhook: &Webhook, id: HoldId) -> Result<Self, Fault> {
        let found = find_hold(engine, id).await?.filter(|(_, tenant)| webhook.tenants.has(Some(tenant)));
        let Some((hold, tenant)) = found else { return Ok(Self::retired(id, GONE, None)) };
        let link = link(engine, id);
        let link = link.as_deref();
        let whole = slack_blocks::message(&hold, &tenant, link, buttons::blocks(&hold, None));
        let brief =
            slack_blocks::brief(&hold, &tenant, link, buttons::blocks(&hold, Some(buttons::TOO_LONG)));
        Ok(Self { id, hold: Some(hold), digest: Digest::of_json(whole.clone()), whole, brief })
    }

    /// One line, without buttons.
    pub(super) fn retired(id: HoldId, why: &str, link: Option<String>) -> Self {
        let whole = slack_blocks::retired(why, link.as_deref());
        Self { id, hold: None, digest: Digest::of_json(whole.clone()), brief: whole.clone(), whole }
    }

    pub(super) fn is_open(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.status() == HoldStatus::Open)
    }

    pub(super) async fn post(&self, api: &Api<'_>, channel: &str) -> Result<Value, Failure> {
        self.send(api, "chat.postMessage", json!({ "channel": channel })).await
    }

    /// Puts it in the place of a message. Gives `false` if someone has deleted that.
    pub(super) async fn replace(&self, api: &Api<'_>, channel: &str, ts: &str) -> Result<bool, Failure> {
        match self.send(api, "chat.update", json!({ "channel": channel, "ts": ts })).await {
            Err(failure) if failure.has_code(&["message_not_found"]) => Ok(false),
            sent => sent.map(|_| true),
        }
    }

    async fn send(&self, api: &Api<'_>, method: &str, place: Value) -> Result<Value, Failure> {
        match api.call(method, &merged(&place, &self.whole)).await {
            Err(failure) if failure.has_code(TOO_LARGE) => {
                tracing::warn!(hold = %self.id, "a message goes without its details: {}", failure.problem);
                api.call(method, &merged(&place, &self.brief)).await
            }
            sent => sent,
        }
    }
}

/// A hold and its tenant, unless it was deleted.
pub(super) async fn find_hold(engine: &Engine, id: HoldId) -> Result<Option<(Hold, String)>, Fault> {
    let thread = match engine.read_around(id).await {
        Err(Fault::UnknownThread(_)) => None,
        read => Some(read?.1),
    };
    let Some(thread) = thread.filter(|thread| thread.hold(id).is_some()) else { return Ok(None) };
    Ok(Some((view(engine, &thread, id).await?, thread.header().tenant.clone())))
}

pub(super) fn merged(place: &Value, message: &Value) -> Value {
    let fields = [place, message].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, value)| (key, value.clone())).collect()
}
