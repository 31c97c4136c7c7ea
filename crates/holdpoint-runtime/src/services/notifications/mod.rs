//! Tells webhooks and Slack of holds that open and close, and takes the answers that come from Slack.
//!
//! A commit leaves notices in the outbox, in its own transaction. A notice only points into the log, so
//! any node can send it, every attempt says the same, and no content outlives an erasure.

mod checkpoints;
mod delivery;
mod endpoint;
mod failure;
mod message;
mod slack_app;
mod slack_blocks;

use std::sync::Arc;

use self::delivery::Sender;
use self::endpoint::Endpoint;
pub use self::slack_app::{SlackClicks, SlackSignature};
pub(crate) use self::slack_app::{listen_to_slack, sweep_slack_messages};
use crate::base::error::Fault;
use crate::config::Config;
use crate::engine::Engine;

/// The webhooks of one configuration, ready to be started.
pub(crate) struct Endpoints(Vec<Endpoint>);

pub(crate) fn endpoints(config: &Config) -> Result<Endpoints, Fault> {
    config.webhooks.iter().cloned().map(Endpoint::new).collect::<Result<_, _>>().map(Endpoints)
}

/// Starts a task for each webhook, so that none waits for another. They work until the next reload.
pub(crate) fn start(engine: &Arc<Engine>, Endpoints(endpoints): Endpoints) {
    for endpoint in endpoints {
        let sender =
            Sender { engine: Arc::downgrade(engine), edition: engine.edition(), endpoint, halt: None.into() };
        tokio::spawn(sender.run(engine.new_notices.subscribe()));
    }
}

pub(crate) fn send_checkpoints(engine: &Arc<Engine>) {
    tokio::spawn(checkpoints::run(Arc::downgrade(engine), engine.store.signer().new_seals.subscribe()));
}
