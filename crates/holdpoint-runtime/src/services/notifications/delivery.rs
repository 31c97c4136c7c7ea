//! Takes one webhook's notices from the outbox, until each is delivered or given up.

use std::sync::Weak;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::sync::watch;

use super::endpoint::{Endpoint, Failure};
use super::message::Message;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::Engine;
use crate::store::Delivery;

/// How many requests one endpoint has from a node at a time.
const BATCH: u32 = 8;

/// How soon a notice is found that nobody nudges for: a retry, or one that a dead process had claimed.
const POLL: Duration = Duration::from_secs(1);

/// What a claim allows for the store, besides the time of the requests.
const STORE_ALLOWANCE: Duration = Duration::from_secs(2);

/// How long a notice that this node cannot read is left for others.
const LEFT_FOR: Duration = Duration::from_secs(5);

/// It keeps the engine alive only while it uses the store, never while it waits for an endpoint.
pub(super) async fn run(engine: Weak<Engine>, endpoint: Endpoint, mut nudges: watch::Receiver<()>) {
    while let Some(claimed) = claim(&engine, &endpoint).await {
        let mut pause = if claimed.len() == BATCH as usize { Duration::ZERO } else { POLL };
        // Openings first, so that a hold's closing does not race its opening.
        let (closings, openings): (Vec<_>, _) = claimed.iter().partition(|each| each.notice.is_closing);
        for round in [openings, closings] {
            let waits = join_all(round.into_iter().map(|each| attempt(&engine, &endpoint, each))).await;
            pause = waits.into_iter().flatten().fold(pause, Duration::min);
        }
        let _ = tokio::time::timeout(pause, nudges.changed()).await;
    }
}

/// Gives `None` once the process has begun to stop.
async fn claim(engine: &Weak<Engine>, endpoint: &Endpoint) -> Option<Vec<Delivery>> {
    let engine = engine.upgrade().filter(|engine| engine.stop.ending().now_or_never().is_none())?;
    let (webhook, time) = (&endpoint.webhook, now());
    let until = time.after(webhook.timeout.saturating_mul(2)).after(STORE_ALLOWANCE);
    Some(engine.store.claim_notices(&webhook.name, time, until, BATCH).await.unwrap_or_default())
}

/// Gives the wait before the next attempt, if there is to be one.
async fn attempt(engine: &Weak<Engine>, endpoint: &Endpoint, delivery: &Delivery) -> Option<Duration> {
    let message = Message::read(&*engine.upgrade()?, &delivery.notice, &endpoint.webhook).await;
    let result = match message {
        Ok(Some(message)) => endpoint.send(message).await,
        Ok(None) => Ok(()),
        // Neither the endpoint nor the notice is at fault, so it must not be given up.
        Err(Fault::Newer { .. } | Fault::Store(_)) => {
            let _ = engine.upgrade()?.store.return_notice(delivery.number, now().after(LEFT_FOR)).await;
            return None;
        }
        Err(fault) => Err(Failure::new(format!("its hold could not be read: {fault}"))),
    };
    let wait = result.err().and_then(|failure| backoff(endpoint, delivery, &failure));
    // If this fails, the claim runs out and the notice is sent again.
    let _ =
        engine.upgrade()?.store.reschedule_notice(delivery.number, wait.map(|wait| now().after(wait))).await;
    wait
}

fn backoff(endpoint: &Endpoint, delivery: &Delivery, failure: &Failure) -> Option<Duration> {
    let (webhook, hold, attempts) = (&endpoint.webhook.name, delivery.notice.hold, delivery.attempts);
    let planned = endpoint.webhook.retry_after.get(attempts.saturating_sub(1) as usize);
    let Some(&planned) = planned.filter(|_| !failure.is_final) else {
        tracing::error!(%webhook, %hold, attempts, "gave up on a notification: {}", failure.problem);
        return None;
    };
    // Jitter, so that the notices of one outage do not all come back together.
    let wait = planned.max(failure.retry_after).mul_f64(rand::random_range(1.0..1.1));
    tracing::warn!(%webhook, %hold, attempts, "a notification failed, and waits {wait:.1?}: {}", failure.problem);
    Some(wait)
}
