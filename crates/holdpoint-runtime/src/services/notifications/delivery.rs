//! Takes one webhook's notices from the outbox, until each is delivered or given up.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::endpoint::Endpoint;
use super::failure::{Cause, Failure};
use super::message::Message;
use super::slack_app::{self, SLACK_INTERVAL};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::config::webhooks::{CLOSED, Format};
use crate::engine::{Engine, Stage};
use crate::store::{Delivery, Notice, slack};

/// How many requests a standard endpoint has from a node at a time.
const BATCH: u32 = 8;

/// How soon a notice is found that nobody nudges for: a retry, or one that a dead process had claimed.
const POLL: Duration = Duration::from_secs(1);

/// What a claim allows for the store, besides the time of the requests.
const STORE_ALLOWANCE: Duration = Duration::from_secs(2);

/// How long a notice that this node cannot read is left for others.
const LEFT_FOR: Duration = Duration::from_secs(5);

/// The least that a standard endpoint is left alone after a 429.
const MIN_PAUSE: Duration = Duration::from_secs(1);

/// It keeps the engine alive only while it uses the store, never while it waits for an endpoint.
pub(super) struct Sender {
    pub(super) engine: Weak<Engine>,
    pub(super) edition: u64,
    pub(super) endpoint: Endpoint,
    pub(super) halt: Mutex<Option<Halt>>,
}

/// What an endpoint has asked of all its notices. They stay in the outbox, and lose no attempt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Halt {
    For(Duration),
    /// Until a reload or a restart.
    Gone,
}

/// What follows from an attempt.
#[derive(Default)]
struct Waits {
    /// Before this notice is sent again, if it is to be.
    notice: Option<Duration>,
    /// Before Slack is sent anything more.
    slack: Duration,
}

impl Sender {
    /// Ends once the process has begun to stop, a reload has handed the outbox to another task, or the endpoint is gone.
    pub(super) async fn run(self, mut nudges: watch::Receiver<()>) {
        let begin = |engine: Arc<Engine>| {
            engine.stop.begin_notification().filter(|_| engine.edition() == self.edition)
        };
        while let Some(under_way) = self.engine.upgrade().and_then(begin) {
            let sent = if self.is_for_slack() { self.send_in_turn().await } else { self.send_batch().await };
            drop(under_way);
            let (halt, webhook) = (self.halt.lock().take(), &self.endpoint.webhook.name);
            match halt {
                None => drop(tokio::time::timeout(sent.unwrap_or(POLL), nudges.changed()).await),
                Some(Halt::For(wait)) => {
                    tracing::warn!(%webhook, "a webhook answered 429, so its notifications wait {wait:?}");
                    tokio::time::sleep(wait).await;
                }
                Some(Halt::Gone) => {
                    tracing::error!(%webhook, "a webhook answered 410, so it is disabled until the next reload or restart");
                    return;
                }
            }
        }
    }

    /// Gives the wait before it should look again.
    async fn send_batch(&self) -> Result<Duration, Fault> {
        let (name, time) = (&self.endpoint.webhook.name, now());
        let claimed = self.engine()?.store.claim_notices(name, time, self.claim_end(time), BATCH).await?;
        let mut pause = if claimed.len() == BATCH as usize { Duration::ZERO } else { POLL };
        // Openings first, so that a hold's closing does not race its opening.
        let (closings, openings): (Vec<_>, _) = claimed.iter().partition(|each| each.notice.event == CLOSED);
        for round in [openings, closings] {
            let waits = join_all(round.into_iter().map(|each| self.attempt(each))).await;
            pause = waits.into_iter().filter_map(|waits| waits.notice).fold(pause, Duration::min);
        }
        Ok(pause)
    }

    /// Sends one notice. Nodes take turns, so they share Slack's rate, and no update overtakes another.
    async fn send_in_turn(&self) -> Result<Duration, Fault> {
        let (webhook, engine, time) = (&self.endpoint.webhook, self.engine()?, now());
        let (destination, until) = (webhook.destination(), self.claim_end(time));
        if !engine.store.has_due_notices(&webhook.name, time).await? {
            return Ok(POLL);
        }
        if let Some(next) = slack::next_turn(&*engine.store, &destination).await?.filter(|next| *next > time)
        {
            return Ok(Duration::from_millis(next.0.abs_diff(time.0)).min(POLL));
        }
        if !slack::take_turn(&*engine.store, &destination, time, until).await? {
            return Ok(POLL);
        }
        let claimed = engine.store.claim_notices(&webhook.name, time, until, 1).await;
        drop(engine);
        let rest = match claimed.as_deref() {
            Ok([delivery]) => self.attempt(delivery).await.slack,
            _ => Duration::ZERO,
        };
        slack::end_turn(&*self.engine()?.store, &destination, until, now().after(rest)).await?;
        Ok(claimed.map(|_| rest.min(POLL))?)
    }

    async fn attempt(&self, delivery: &Delivery) -> Waits {
        let (number, result) = (delivery.number, self.send_until_closed(&delivery.notice).await);
        let Ok(engine) = self.engine() else { return Waits::default() };
        // If the store fails here, the claim runs out and the notice is sent again.
        let waits = match result {
            Ok(false) => Waits::default(),
            Ok(true) => Waits { notice: None, slack: SLACK_INTERVAL },
            Err(Failure { cause: Cause::ThisNode, .. }) => {
                let _ = engine.store.return_notice(number, now().after(LEFT_FOR)).await;
                return Waits::default();
            }
            // It stays first in line, and the whole line waits.
            Err(Failure { cause: Cause::RateLimit, retry_after, .. }) if self.is_for_slack() => {
                let (webhook, wait) = (&self.endpoint.webhook.name, retry_after.max(SLACK_INTERVAL));
                tracing::warn!(%webhook, "Slack's rate limit was reached, so notifications wait {wait:?}");
                let _ = engine.store.return_notice(number, Timestamp(0)).await;
                return Waits { notice: None, slack: wait };
            }
            Err(Failure { cause: cause @ (Cause::RateLimit | Cause::Gone), retry_after, .. }) => {
                let wait = if cause == Cause::Gone { Duration::ZERO } else { retry_after.max(MIN_PAUSE) };
                self.halt_for(if cause == Cause::Gone { Halt::Gone } else { Halt::For(wait) });
                let _ = engine.store.return_notice(number, now().after(wait)).await;
                return Waits::default();
            }
            Err(failure) => Waits { notice: self.backoff(delivery, &failure), slack: SLACK_INTERVAL },
        };
        let _ = engine.store.reschedule_notice(number, waits.notice.map(|wait| now().after(wait))).await;
        waits
    }

    /// Breaks off in time to hand back its claim and its turn, which others would otherwise have to wait out.
    async fn send_until_closed(&self, notice: &Notice) -> Result<bool, Failure> {
        let closing = self.engine()?.stop.reaching(Stage::Closing);
        tokio::select! {
            biased;
            () = closing => Err(Fault::Closed.into()),
            sent = self.send(notice) => sent,
        }
    }

    /// Gives whether there was anything to send.
    async fn send(&self, notice: &Notice) -> Result<bool, Failure> {
        let webhook = &self.endpoint.webhook;
        if let Some(channel) = &webhook.channel {
            // It may take several requests, and must not outlast its turn.
            let limit = webhook.timeout.saturating_mul(2);
            let shown = slack_app::show(&self.engine, &self.endpoint, channel, notice);
            return tokio::time::timeout(limit, shown).await.unwrap_or(Err(Failure::of_timeout(limit)));
        }
        let message = Message::read(&*self.engine()?, notice, webhook).await?;
        let Some(message) = message else { return Ok(false) };
        self.endpoint.send(message).await.map(|()| true)
    }

    fn backoff(&self, delivery: &Delivery, failure: &Failure) -> Option<Duration> {
        let (webhook, hold, attempts) =
            (&self.endpoint.webhook.name, delivery.notice.hold, delivery.attempts);
        let planned = self.endpoint.webhook.retry_after.get(attempts.saturating_sub(1) as usize);
        let Some(&planned) = planned else {
            tracing::error!(%webhook, %hold, attempts, "gave up on a notification: {}", failure.problem);
            return None;
        };
        // Jitter, so that the notices of one outage do not all come back together.
        let wait = planned.max(failure.retry_after).mul_f64(rand::random_range(1.0..1.1));
        tracing::warn!(%webhook, %hold, attempts, "a notification failed, and waits {wait:.1?}: {}", failure.problem);
        Some(wait)
    }

    fn halt_for(&self, asked: Halt) {
        let mut halt = self.halt.lock();
        *halt = halt.max(Some(asked));
    }

    fn claim_end(&self, start: Timestamp) -> Timestamp {
        start.after(self.endpoint.webhook.timeout.saturating_mul(2)).after(STORE_ALLOWANCE)
    }

    fn is_for_slack(&self) -> bool {
        self.endpoint.webhook.format != Format::Standard
    }

    fn engine(&self) -> Result<Arc<Engine>, Fault> {
        self.engine.upgrade().ok_or(Fault::Closed)
    }
}
