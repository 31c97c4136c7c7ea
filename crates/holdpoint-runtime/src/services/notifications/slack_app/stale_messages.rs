//! Finds the messages that have gone out of date although no notice says so.

use std::sync::{Arc, Weak};
use std::time::Duration;

use holdpoint_core::HoldId;

use super::api::{Api, SLACK_INTERVAL};
use super::buttons;
use super::content::{Content, GONE, REPLACED, find_hold};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::outbound::client_for;
use crate::config::webhooks::Webhook;
use crate::config::{Config, SlackApp};
use crate::engine::{Engine, Stage};
use crate::services::notifications::failure::{Cause, Failure};
use crate::services::notifications::message::link;
use crate::store::slack::{self, MessageRow};
use crate::views::HoldStatus;

const INTERVAL: Duration = Duration::from_secs(1);
/// After a failure.
const REST: Duration = Duration::from_secs(30);
const API_TIMEOUT: Duration = Duration::from_secs(5);

const CLOSED: &str = "This hold is closed.";

pub(crate) fn sweep_slack_messages(engine: &Arc<Engine>) {
    tokio::spawn(refresh_forever(Arc::downgrade(engine)));
    tokio::spawn(retire_forever(Arc::downgrade(engine)));
}

/// A store's doubt and a reload change what open holds show, and neither is a commit of theirs.
async fn refresh_forever(engine: Weak<Engine>) {
    let mut refreshed = None;
    while let Some(engine) = serving(&engine) {
        let state = Some((engine.store.continuity_row().revision, engine.edition()));
        if state != refreshed && (engine.config().slack.is_none() || refresh_all(&engine).await.is_ok()) {
            refreshed = state;
        }
        drop(engine);
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn refresh_all(engine: &Engine) -> Result<(), Fault> {
    for row in slack::all_messages(&*engine.store).await? {
        // A thread that cannot be read must not hold up the others.
        if let Err(fault @ Fault::Store(_)) = refresh(engine, &row).await {
            return Err(fault);
        }
    }
    Ok(())
}

async fn refresh(engine: &Engine, row: &MessageRow) -> Result<(), Fault> {
    let config = engine.config();
    let Some(webhook) = webhook_of(&config, row) else { return Ok(()) };
    if Content::read(engine, webhook, row.hold).await?.digest != row.digest {
        slack::queue_update(&*engine.store, row).await?;
        engine.new_notices.send_replace(());
    }
    Ok(())
}

async fn retire_forever(engine: Weak<Engine>) {
    while let Some(engine) = serving(&engine) {
        let config = engine.config();
        let retired = match &config.slack {
            Some(app) => retire_abandoned(&engine, &config, app).await,
            None => Ok(()),
        };
        drop((engine, config));
        let rest = |failure: Failure| {
            tracing::warn!("a closed hold's message still has its buttons: {}", failure.problem);
            failure.retry_after.max(REST)
        };
        tokio::time::sleep(retired.map_or_else(rest, |()| INTERVAL)).await;
    }
}

/// Retires the messages of closed holds whose webhooks are gone, no longer match them, or have given up.
async fn retire_abandoned(engine: &Engine, config: &Config, app: &SlackApp) -> Result<(), Failure> {
    let store = &*engine.store;
    // Whatever else uses the store reports that it is away.
    for row in slack::messages_of_closed_holds(store).await.unwrap_or_default() {
        if webhook_of(config, &row).is_some() && !slack::is_unattended(store, &row).await? {
            continue;
        }
        let Some(_under_way) = engine.stop.begin_notification() else { break };
        let client =
            client_for(&app.api_url).build().map_err(|error| Failure::of_error(error, API_TIMEOUT))?;
        let api = Api { client: &client, url: &app.api_url, token: &app.bot_token, timeout: API_TIMEOUT };
        let (destination, until) = (format!("#{}", row.channel), now().after(API_TIMEOUT));
        if !slack::take_turn(store, &destination, now(), until).await? {
            continue;
        }
        let content = Content::retired(row.hold, CLOSED, link(engine, row.hold));
        let sent = content.replace(&api, &row.channel, &row.ts).await;
        slack::end_turn(store, &destination, until, now().after(SLACK_INTERVAL)).await?;
        match sent {
            Ok(_) => {}
            // Its channel may be closed to the app for good.
            Err(Failure { cause: Cause::Slack(_), problem, .. }) => {
                tracing::warn!(hold = %row.hold, "gave up on a closed hold's message: {problem}");
            }
            Err(failure) => return Err(failure),
        }
        slack::drop_updates(store, &row).await?;
        slack::forget_message(store, &row).await?;
    }
    Ok(())
}

/// Brings a message up to date that someone has clicked in. `value` is the button's.
///
/// Only a click tells of a message that is not on record, such as one whose post timed out and was repeated.
pub(super) async fn mend_clicked(
    engine: &Engine,
    api: &Api<'_>,
    (channel, ts): (&str, &str),
    (id, value): (HoldId, &str),
) -> Result<(), Failure> {
    let mut rows = slack::messages(&*engine.store, id).await?;
    rows.retain(|row| row.channel == channel);
    if let Some(row) = rows.iter().find(|row| row.ts == ts) {
        return Ok(refresh(engine, row).await?);
    }
    let config = engine.config();
    let content = match find_hold(engine, id).await?.filter(|(hold, _)| buttons::is_for(value, hold)) {
        None => Content::retired(id, GONE, None),
        // It may be about to be put on record.
        Some((hold, _)) if hold.status() == HoldStatus::Open && rows.is_empty() => return Ok(()),
        Some((hold, _)) if hold.status() == HoldStatus::Open => {
            Content::retired(id, REPLACED, link(engine, id))
        }
        // A late click may be in the very message that says how the hold ended, and must not wipe that.
        Some((_, tenant)) => {
            let posts_here = |webhook: &&Webhook| {
                webhook.channel.as_ref().is_some_and(|to| to.id == channel)
                    && webhook.tenants.has(Some(&tenant))
            };
            match config.webhooks.iter().find(posts_here) {
                Some(webhook) => Content::read(engine, webhook, id).await?,
                None => Content::retired(id, CLOSED, link(engine, id)),
            }
        }
    };
    content.replace(api, channel, ts).await.map(drop)
}

fn webhook_of<'a>(config: &'a Config, row: &MessageRow) -> Option<&'a Webhook> {
    config.webhooks.iter().find(|webhook| webhook.name == row.webhook && webhook.channel.is_some())
}

fn serving(engine: &Weak<Engine>) -> Option<Arc<Engine>> {
    engine.upgrade().filter(|engine| !engine.stop.has_reached(Stage::Ending))
}
