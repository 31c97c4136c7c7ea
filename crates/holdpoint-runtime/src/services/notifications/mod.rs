//! Tells webhooks of holds that open and close.
//!
//! A commit leaves notices in the outbox, in its own transaction. A notice only points into the log, so
//! any node can send it, every attempt says the same, and no content outlives an erasure.

mod delivery;
mod endpoint;
mod message;
mod slack;

use std::sync::Arc;

use self::endpoint::Endpoint;
use crate::base::error::Fault;
use crate::engine::Engine;

/// Starts a task for each webhook, so that none waits for another.
pub(crate) fn start(engine: &Arc<Engine>) -> Result<(), Fault> {
    for webhook in &engine.config.webhooks {
        let endpoint = Endpoint::new(webhook.clone())?;
        tokio::spawn(delivery::run(Arc::downgrade(engine), endpoint, engine.new_notices.subscribe()));
    }
    Ok(())
}
