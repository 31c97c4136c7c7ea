//! Makes a notice into a message, from the log as it stood at the time.

use holdpoint_core::{Digest, HoldStatus};
use serde_json::json;
use url::Url;

use super::slack;
use crate::base::error::Fault;
use crate::config::webhooks::{CLOSED, Format, OPENED, Webhook};
use crate::engine::Engine;
use crate::store::{Notice, replay};
use crate::views::{Time, show_hold};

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
        let thread = match engine.read_log(id).await {
            Ok((_, thread)) if thread.position() == notice.position => thread,
            Ok((log, _)) => replay(id, log.get(..notice.position as usize).unwrap_or(&log))?,
            Err(Fault::UnknownThread(_)) => return Ok(None),
            Err(fault) => return Err(fault),
        };
        if !webhook.tenants.has(Some(&thread.header().tenant)) {
            return Ok(None);
        }
        // An import may have put another log in the place of an erased one.
        let found = thread.hold(notice.hold).filter(|(hold, _)| {
            thread.position() == notice.position && notice.is_closing != (hold.status() == HoldStatus::Open)
        });
        let Some((hold, call)) = found else { return Ok(None) };
        let definitions = engine.load_definitions(id, vec![call.member.setup_id]).await?;
        let hold = show_hold(&thread, hold, call, &definitions, &engine.continuity(), None);

        let link = engine.config.auth.public_url.as_ref().map(|base| link(base, &hold.id().to_string()));
        let (event, tenant) = (if notice.is_closing { CLOSED } else { OPENED }, &thread.header().tenant);
        let body = match webhook.format {
            Format::Slack => slack::message(&hold, tenant, link.as_deref()),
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

/// The hold's page in the console. It carries no authority, and opening it decides nothing.
fn link(base: &Url, hold: &str) -> String {
    format!("{}{}/holds/{hold}", base.origin().ascii_serialization(), base.path().trim_end_matches('/'))
}
