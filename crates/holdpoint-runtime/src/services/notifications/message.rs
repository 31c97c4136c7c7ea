//! Makes a notice into a message, from the log as it stood at the time.

use holdpoint_core::{Digest, HoldId, HoldStatus, Refusal, Thread};
use serde_json::json;

use super::slack_blocks;
use crate::base::error::Fault;
use crate::config::webhooks::{CLOSED, Format, Webhook};
use crate::engine::Engine;
use crate::store::Notice;
use crate::views::{Hold, Time, show_hold};

/// The same for every attempt, on every node.
pub(super) struct Message {
    pub(super) id: String,
    pub(super) body: String,
}

impl Message {
    /// Gives `None` if the thread has been erased since, or its tenant is no longer the webhook's.
    pub(super) async fn read(
        engine: &Engine,
        notice: &Notice,
        webhook: &Webhook,
    ) -> Result<Option<Self>, Fault> {
        let id = notice.hold.thread();
        let thread = match engine.read_around(notice.hold).await {
            Ok((_, thread)) if thread.position() == notice.position => thread,
            Ok((log, _)) => log.fold(id, notice.position)?,
            Err(Fault::UnknownThread(_)) => return Ok(None),
            Err(fault) => return Err(fault),
        };
        if !webhook.tenants.has(Some(&thread.header().tenant)) {
            return Ok(None);
        }
        // An import may have put another log in the place of an erased one.
        let is_as_told = thread.hold(notice.hold).is_some_and(|(hold, _)| {
            thread.position() == notice.position
                && (notice.event == CLOSED) != (hold.status() == HoldStatus::Open)
        });
        if !is_as_told {
            return Ok(None);
        }
        let (hold, link) = (view(engine, &thread, notice.hold).await?, link(engine, notice.hold));
        let (event, tenant) = (&notice.event, &thread.header().tenant);
        let body = match webhook.format {
            Format::Slack | Format::SlackApp => slack_blocks::notice(&hold, event, tenant, link.as_deref()),
            Format::Standard => json!({
                "type": event,
                "timestamp": Time::of(thread.updated()),
                "data": { "tenant": tenant, "url": link, "hold": hold },
            }),
        };
        let digest = Digest::of_json(json!([notice.webhook, notice.hold, event, notice.position]));
        Ok(Some(Self { id: format!("msg_{digest}"), body: body.to_string() }))
    }
}

/// A hold as nobody in particular sees it.
pub(super) async fn view(engine: &Engine, thread: &Thread, id: HoldId) -> Result<Hold, Fault> {
    let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
    let definitions = engine.load_definitions(thread.id(), vec![call.member.setup_id]).await?;
    Ok(show_hold(thread, hold, call, &definitions, &engine.config().policy, &engine.continuity(), None))
}

/// The hold's page in the console. It carries no authority, and opening it decides nothing.
pub(super) fn link(engine: &Engine, hold: HoldId) -> Option<String> {
    let base = engine.config().auth.public_url.clone()?;
    Some(format!("{}{}/holds/{hold}", base.origin().ascii_serialization(), base.path().trim_end_matches('/')))
}
