//! Carries hints between nodes with `NOTIFY`.
//!
//! A transaction that notifies takes a lock on the whole server, so hints go in bulletins of their own, a
//! bounded number a second, and only while there is another node to hear them. Each node sends a bulletin every
//! second even if it is empty, and numbers them. So a hearer can tell when it may have missed something: a
//! number is skipped, a node falls silent, or its own bulletins stop coming back.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, broadcast, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::Pool;
use crate::store::StoreError;
use crate::store::cluster::Hint;

const SPACING: Duration = Duration::from_millis(20);
const PULSE: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(4);
const RECONNECT: Duration = Duration::from_millis(250);

/// A payload has fewer than 8000 bytes.
const MAX_HINT_BYTES: usize = 7800;
const BACKLOG: usize = 4096;

pub(super) struct Hints {
    exchange: Arc<Exchange>,
    tasks: Mutex<JoinSet<()>>,
}

struct Exchange {
    node: i64,
    config: Config,
    tls: MakeRustlsConnect,
    pool: Pool,
    limit: Duration,
    outgoing: Mutex<Outgoing>,
    is_due: Notify,
    peers: Peers,
    heard: broadcast::Sender<Hint>,
}

/// The other nodes, each with its last bulletin's number and time. None is forgotten while this one is cut off.
#[derive(Clone, Default)]
pub(super) struct Peers(Arc<Mutex<HashMap<i64, (u64, Instant)>>>);

impl Peers {
    pub(super) fn all(&self) -> Vec<i64> {
        self.0.lock().keys().copied().collect()
    }
}

#[derive(Default)]
struct Outgoing {
    hints: Vec<Hint>,
    number: u64,
    /// Whether a hint was dropped, so that the next bulletin must skip a number.
    has_gap: bool,
}

#[derive(Serialize, Deserialize)]
struct Bulletin {
    node: i64,
    number: u64,
    hints: Vec<Hint>,
}

impl Hints {
    pub(super) fn new(
        node: i64,
        config: Config,
        tls: MakeRustlsConnect,
        pool: Pool,
        limit: Duration,
    ) -> Self {
        let (outgoing, is_due, peers) = Default::default();
        let heard = broadcast::Sender::new(BACKLOG);
        let exchange = Exchange { node, config, tls, pool, limit, outgoing, is_due, peers, heard };
        Self { exchange: Arc::new(exchange), tasks: Mutex::default() }
    }

    /// Returns once this node listens, and has told the others so.
    pub(super) async fn start(&self) -> Result<(), StoreError> {
        let (is_listening, listening) = oneshot::channel();
        self.tasks.lock().spawn(self.exchange.clone().listen_forever(is_listening));
        listening.await.map_err(|_| StoreError::Failed("it cannot be listened to".into()))?;
        self.flush().await;
        self.tasks.lock().spawn(self.exchange.clone().send_forever());
        Ok(())
    }

    pub(super) fn post(&self, hint: Hint) {
        let is_alone = self.exchange.peers.0.lock().is_empty();
        let mut outgoing = self.exchange.outgoing.lock();
        if is_alone || outgoing.hints.len() >= BACKLOG {
            outgoing.has_gap = true;
        } else if outgoing.hints.last() != Some(&hint) {
            outgoing.hints.push(hint);
            self.exchange.is_due.notify_one();
        }
    }

    pub(super) fn peers(&self) -> Peers {
        self.exchange.peers.clone()
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Hint> {
        self.exchange.heard.subscribe()
    }

    pub(super) async fn flush(&self) {
        self.exchange.send().await;
    }

    pub(super) fn stop(&self) {
        self.tasks.lock().abort_all();
    }
}

impl Exchange {
    async fn send_forever(self: Arc<Self>) {
        loop {
            let _ = timeout(PULSE, self.is_due.notified()).await;
            self.send().await;
            sleep(SPACING).await;
        }
    }

    async fn send(&self) {
        let payloads = self.outgoing.lock().pack(self.node);
        let sql = "SELECT pg_notify('holdpoint', payload) FROM unnest($1::text[]) payload";
        // If it fails, the numbers that it used up tell the others.
        let _ = self.pool.query(sql, &[&payloads]).await;
    }

    async fn listen_forever(self: Arc<Self>, first: oneshot::Sender<()>) {
        let mut first = Some(first);
        loop {
            let on_listening = || match first.take() {
                Some(first) => drop(first.send(())),
                None => drop(self.heard.send(Hint::Missed)),
            };
            self.listen(on_listening).await;
            if first.is_some() {
                return;
            }
            sleep(RECONNECT).await;
        }
    }

    /// Returns when the connection fails. A pooled one would drop what it is told.
    async fn listen(&self, on_listening: impl FnOnce()) -> Option<()> {
        let (client, mut connection) =
            timeout(self.limit, self.config.connect(self.tls.clone())).await.ok()?.ok()?;
        // The lock ends with the connection, so the other nodes see at once that this one has died.
        let statements = format!("LISTEN holdpoint; SELECT pg_advisory_lock_shared({})", self.node);
        let subscribe = async {
            client.batch_execute(&statements).await.ok()?;
            on_listening();
            std::future::pending().await
        };
        let receive = async {
            loop {
                let message = timeout(SILENCE, poll_fn(|context| connection.poll_message(context))).await;
                if let AsyncMessage::Notification(notification) = message.ok()??.ok()?
                    && let Ok(bulletin) = serde_json::from_str(notification.payload())
                {
                    self.hear(bulletin);
                }
            }
        };
        tokio::select! {
            ended = subscribe => ended,
            ended = receive => ended,
        }
    }

    fn hear(&self, Bulletin { node, number, mut hints }: Bulletin) {
        let mut peers = self.peers.0.lock();
        let has_missed = if node == self.node {
            hints.clear();
            peers.extract_if(|_, (_, heard)| heard.elapsed() > SILENCE).count() > 0
        } else if let Some((last, _)) = peers.insert(node, (number, Instant::now())) {
            number != last.wrapping_add(1)
        } else {
            tracing::info!("another node is running on the store");
            // It sends no hints until it knows of someone who listens, and may have dropped some already.
            self.is_due.notify_one();
            number > 1
        };
        for hint in hints.into_iter().chain(has_missed.then_some(Hint::Missed)) {
            let _ = self.heard.send(hint);
        }
    }
}

impl Outgoing {
    /// At least one payload.
    fn pack(&mut self, node: i64) -> Vec<String> {
        self.number += u64::from(std::mem::take(&mut self.has_gap));
        let (mut payloads, mut hints, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut seal = |hints| {
            self.number += 1;
            payloads.push(json(&Bulletin { node, number: self.number, hints }));
        };
        for hint in self.hints.drain(..) {
            let size = json(&hint).len() + 1;
            if bytes + size > MAX_HINT_BYTES {
                seal(std::mem::take(&mut hints));
                bytes = 0;
            }
            hints.push(if size > MAX_HINT_BYTES { Hint::Missed } else { hint });
            bytes += size;
        }
        seal(hints);
        payloads
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it has only string keys")
}
