//! Sends the audit trail's checkpoints to the webhooks that ask for them.
//!
//! They need no outbox: a checkpoint covers all that came before it, so after a failure the latest is sent.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use holdpoint_core::Digest;
use serde_json::json;
use tokio::sync::watch;

use super::endpoint::Endpoint;
use super::message::Message;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::config::webhooks::{CHECKPOINT, Webhook};
use crate::engine::{Engine, Stage};
use crate::services::audit::Checkpoint;
use crate::store::audit_chain;
use crate::views::Time;

/// A webhook gets a tenant's checkpoint no more often than this from one node.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);

/// After a failure, and for what another node sealed and could not send.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn run(engine: Weak<Engine>, mut new_seals: watch::Receiver<()>) -> Option<()> {
    // By the store's revision too, since a store that has gone back in time uses numbers again.
    let mut sent: HashMap<(String, i64), i64> = HashMap::new();
    loop {
        let live = engine.upgrade().filter(|engine| !engine.stop.has_reached(Stage::Ending))?;
        let (config, revision) = (live.config(), live.store.continuity_row().revision);
        drop(live);
        let mut has_sent = false;
        for webhook in config.webhooks.iter().filter(|webhook| webhook.wants_checkpoints()) {
            let sent = sent.entry((webhook.name.clone(), revision)).or_default();
            let Ok((up_to, due)) = read_due(&*engine.upgrade()?, webhook, *sent).await else { continue };
            has_sent |= !due.is_empty();
            match send(webhook, due).await {
                Ok(()) => *sent = up_to,
                Err(problem) => {
                    tracing::warn!(webhook = %webhook.name, "a checkpoint was not delivered: {problem}")
                }
            }
        }
        drop(config);
        if has_sent {
            tokio::time::sleep(SHORTEST_INTERVAL).await;
        }
        tokio::time::timeout(LONGEST_INTERVAL, new_seals.changed()).await.unwrap_or(Ok(())).ok()?;
    }
}

/// The checkpoints that cover entries after `sent`, and the number that they reach.
async fn read_due(engine: &Engine, webhook: &Webhook, sent: i64) -> Result<(i64, Vec<Checkpoint>), Fault> {
    let (up_to, mut due) = (audit_chain::sealed_up_to(&*engine.store).await?, Vec::new());
    for tenant in audit_chain::sealed_since(&*engine.store, sent).await? {
        if tenant.is_none() || webhook.tenants.has(tenant.as_deref()) {
            due.extend(Checkpoint::read(&*engine.store, tenant.as_deref()).await?);
        }
    }
    Ok((up_to, due))
}

async fn send(webhook: &Webhook, checkpoints: Vec<Checkpoint>) -> Result<(), String> {
    if checkpoints.is_empty() {
        return Ok(());
    }
    let endpoint = Endpoint::new(webhook.clone()).map_err(|fault| fault.to_string())?;
    for checkpoint in checkpoints {
        let id = format!("msg_{}", Digest::of_json(json!([webhook.name, checkpoint.seal])));
        let body =
            json!({ "type": CHECKPOINT, "timestamp": Time::of(now()), "data": checkpoint }).to_string();
        endpoint.send(Message { id, body }).await.map_err(|failure| failure.problem)?;
    }
    Ok(())
}
