//! Carries hints between nodes with `NOTIFY`.
//!
//! A transaction that notifies takes a lock on the whole server, so hints go in batches of their own, a
//! bounded number a second, and only while there is another node to hear them. Each node sends a batch every
//! second even if it is empty, and numbers them. So a receiver can tell when it may have missed something: a
//! number is skipped, a node falls silent, or its own batches stop coming back.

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

use super::continuity::Peers;
use super::pool::Pool;
use crate::store::cluster::Hint;
use crate::store::error::StoreError;

const SPACING: Duration = Duration::from_millis(20);
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(4);
const RECONNECT: Duration = Duration::from_millis(250);

/// A payload has fewer than 8000 bytes.
const MAX_HINT_BYTES: usize = 7800;
const BACKLOG: usize = 4096;

pub(super) struct Hints {
    channel: Arc<Channel>,
    tasks: Mutex<JoinSet<()>>,
}

struct Channel {
    node: i64,
    config: Config,
    tls: MakeRustlsConnect,
    pool: Pool,
    limit: Duration,
    queue: Mutex<SendQueue>,
    is_due: Notify,
    peers: Peers,
    received: broadcast::Sender<Hint>,
}

#[derive(Default)]
struct SendQueue {
    hints: Vec<Hint>,
    number: u64,
    /// Whether a hint was dropped, so that the next batch must skip a number.
    has_gap: bool,
}

#[derive(Serialize, Deserialize)]
struct HintBatch {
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
        let (queue, is_due, peers) = Default::default();
        let received = broadcast::Sender::new(BACKLOG);
        let channel = Channel { node, config, tls, pool, limit, queue, is_due, peers, received };
        Self { channel: Arc::new(channel), tasks: Mutex::default() }
    }

    /// Returns once this node listens, and has told the others so.
    pub(super) async fn start(&self) -> Result<(), StoreError> {
        let (is_listening, listening) = oneshot::channel();
        self.tasks.lock().spawn(self.channel.clone().listen_forever(is_listening));
        listening.await.map_err(|_| StoreError::Failed("it cannot be listened to".into()))?;
        self.flush().await;
        self.tasks.lock().spawn(self.channel.clone().send_forever());
        Ok(())
    }

    pub(super) fn post(&self, hint: Hint) {
        let is_alone = self.channel.peers.0.lock().is_empty();
        let mut queue = self.channel.queue.lock();
        if is_alone || queue.hints.len() >= BACKLOG {
            queue.has_gap = true;
        } else if queue.hints.last() != Some(&hint) {
            queue.hints.push(hint);
            self.channel.is_due.notify_one();
        }
    }

    pub(super) fn peers(&self) -> Peers {
        self.channel.peers.clone()
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Hint> {
        self.channel.received.subscribe()
    }

    pub(super) async fn flush(&self) {
        self.channel.send().await;
    }

    pub(super) fn stop(&self) {
        self.tasks.lock().abort_all();
    }
}

impl Channel {
    async fn send_forever(self: Arc<Self>) {
        loop {
            let _ = timeout(HEARTBEAT, self.is_due.notified()).await;
            self.send().await;
            sleep(SPACING).await;
        }
    }

    async fn send(&self) {
        let payloads = self.queue.lock().pack(self.node);
        let sql = "SELECT pg_notify('holdpoint', payload) FROM unnest($1::text[]) payload";
        // If it fails, the numbers that it used up tell the others.
        let _ = self.pool.query(sql, &[&payloads]).await;
    }

    async fn listen_forever(self: Arc<Self>, first: oneshot::Sender<()>) {
        let mut first = Some(first);
        loop {
            let on_listening = || match first.take() {
                Some(first) => drop(first.send(())),
                None => drop(self.received.send(Hint::Missed)),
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
                    && let Ok(batch) = serde_json::from_str(notification.payload())
                {
                    self.receive(batch);
                }
            }
        };
        tokio::select! {
            ended = subscribe => ended,
            ended = receive => ended,
        }
    }

    fn receive(&self, HintBatch { node, number, mut hints }: HintBatch) {
        let mut peers = self.peers.0.lock();
        let has_missed = if node == self.node {
            hints.clear();
            peers.extract_if(|_, (_, received)| received.elapsed() > SILENCE).count() > 0
        } else if let Some((last, _)) = peers.insert(node, (number, Instant::now())) {
            number != last.wrapping_add(1)
        } else {
            tracing::info!("another node is running on the store");
            // It sends no hints until it knows of someone who listens, and may have dropped some already.
            self.is_due.notify_one();
            number > 1
        };
        for hint in hints.into_iter().chain(has_missed.then_some(Hint::Missed)) {
            let _ = self.received.send(hint);
        }
    }
}

impl SendQueue {
    /// At least one payload.
    fn pack(&mut self, node: i64) -> Vec<String> {
        self.number += u64::from(std::mem::take(&mut self.has_gap));
        let (mut payloads, mut hints, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut seal = |hints| {
            self.number += 1;
            payloads.push(json(&HintBatch { node, number: self.number, hints }));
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
