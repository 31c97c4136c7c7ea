//! Posts a hold's message, and keeps it up to date.
//!
//! A notice only says that the hold should be looked at. The message shows it as it is by then, so a notice that
//! is late or repeated cannot bring a closed hold's buttons back.

use std::sync::{Arc, Weak};

use holdpoint_core::HoldId;
use serde_json::json;

use super::api::Api;
use super::content::{Content, REPLACED, merged};
use crate::base::error::Fault;
use crate::config::webhooks::{CHANGED, ESCALATED, OPENED, REMINDED, SlackChannel, Webhook};
use crate::engine::Engine;
use crate::services::notifications::endpoint::Endpoint;
use crate::services::notifications::failure::Failure;
use crate::services::notifications::message::link;
use crate::services::notifications::slack_blocks;
use crate::store::Notice;
use crate::store::slack::{self, MessageRow};

struct Poster<'a> {
    engine: &'a Weak<Engine>,
    webhook: &'a Webhook,
    api: Api<'a>,
    hold: HoldId,
    /// That of the store's continuity, from before the hold was read.
    revision: i64,
}

/// Gives whether there was anything to send.
pub(in crate::services::notifications) async fn show(
    engine: &Weak<Engine>,
    Endpoint { webhook, client }: &Endpoint,
    SlackChannel { id: channel, app }: &SlackChannel,
    notice: &Notice,
) -> Result<bool, Failure> {
    let api = Api { client, url: &app.api_url, token: &app.bot_token, timeout: webhook.timeout };
    let revision = engine.upgrade().ok_or(Fault::Closed)?.store.continuity_row().revision;
    let (poster, event) =
        (Poster { engine, webhook, api, hold: notice.hold, revision }, notice.event.as_str());
    let rows = slack::messages(&*poster.engine()?.store, notice.hold).await?;
    let row = rows.into_iter().find(|row| row.webhook == webhook.name);
    if row.is_none() && event == CHANGED {
        return Ok(false);
    }
    let content = poster.read().await?;
    if let Some(row) = row {
        if row.channel != *channel && event != CHANGED && content.is_open() {
            return poster.move_to(channel, &row, &content).await.map(|()| true);
        }
        let is_outdated = row.digest != content.digest;
        if !is_outdated || poster.update(&row, &content).await? {
            return Ok(poster.nudge(&row, &content, event).await? || is_outdated);
        }
    }
    let is_news =
        if event == OPENED { content.hold.is_some() } else { event != CHANGED && content.is_open() };
    if is_news {
        poster.post(channel, &content).await?;
    }
    Ok(is_news)
}

impl Poster<'_> {
    async fn read(&self) -> Result<Content, Fault> {
        Content::read(&*self.engine()?, self.webhook, self.hold).await
    }

    async fn post(&self, channel: &str, content: &Content) -> Result<(), Failure> {
        let posted = content.post(&self.api, channel).await?;
        let (Some(channel), Some(ts)) = (posted["channel"].as_str(), posted["ts"].as_str()) else {
            return Err(Failure::new("Slack did not say which message it posted".into()));
        };
        if !content.is_open() {
            return Ok(());
        }
        let (webhook, digest) = (self.webhook.name.clone(), content.digest);
        let row = MessageRow { hold: self.hold, webhook, channel: channel.into(), ts: ts.into(), digest };
        self.save(&row).await?;
        // A deletion leaves notices only for the messages that are on record by then.
        let is_deleted = self.engine()?.store.thread_row(self.hold.thread()).await?.is_none();
        if is_deleted {
            self.update(&row, &self.read().await?).await?;
        }
        Ok(())
    }

    /// The old channel may be closed to the app, and that must not keep the hold from the new one.
    async fn move_to(&self, channel: &str, old: &MessageRow, content: &Content) -> Result<(), Failure> {
        self.post(channel, content).await?;
        let retired = Content::retired(self.hold, REPLACED, link(&*self.engine()?, self.hold));
        if let Err(failure) = retired.replace(&self.api, &old.channel, &old.ts).await {
            tracing::warn!(hold = %self.hold, "a message stays in its old channel: {}", failure.problem);
        }
        Ok(())
    }

    /// Gives `false` if someone has deleted the message.
    async fn update(&self, row: &MessageRow, content: &Content) -> Result<bool, Failure> {
        let exists = content.replace(&self.api, &row.channel, &row.ts).await?;
        if exists && content.is_open() {
            self.save(&MessageRow { digest: content.digest, ..row.clone() }).await?;
        } else {
            slack::forget_message(&*self.engine()?.store, row).await?;
        }
        Ok(exists)
    }

    async fn save(&self, row: &MessageRow) -> Result<(), Fault> {
        let engine = self.engine()?;
        slack::save_message(&*engine.store, row).await?;
        // If a doubt began or ended meanwhile, the sweep for that may have passed this message.
        if engine.store.continuity_row().revision != self.revision {
            slack::queue_update(&*engine.store, row).await?;
        }
        Ok(())
    }

    /// Nobody is notified of an update, so a reminder or an escalation is a reply too. Gives whether it sent one.
    async fn nudge(&self, row: &MessageRow, content: &Content, event: &str) -> Result<bool, Failure> {
        let is_due = matches!(event, REMINDED | ESCALATED) && content.is_open();
        let Some(hold) = content.hold.as_ref().filter(|_| is_due) else { return Ok(false) };
        let place = json!({ "channel": row.channel, "thread_ts": row.ts, "reply_broadcast": true });
        self.api.call("chat.postMessage", &merged(&place, &slack_blocks::nudge(hold, event))).await?;
        Ok(true)
    }

    fn engine(&self) -> Result<Arc<Engine>, Fault> {
        self.engine.upgrade().ok_or(Fault::Closed)
    }
}
