//! The right to perform a thread's effects, where several nodes share a store.
//!
//! That a call is sent only once rests on the epoch, which the store checks, and on no clock. The time that a
//! lease has left only keeps a node from sending a call that another has already called unknown.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::ThreadId;
use tokio::time::Instant;

use super::shared::Engine;
use crate::store::Epoch;

const RETRY: Duration = Duration::from_millis(250);

/// An actor's lease, if it has one. It is renewed until this is dropped, so one that is forgotten runs out.
pub(super) struct Lease {
    engine: Arc<Engine>,
    thread: ThreadId,
    epoch: Option<Epoch>,
    /// When the last statement that extended it was sent, if that is known.
    extended: Option<Instant>,
}

impl Lease {
    pub(super) fn new(engine: Arc<Engine>, thread: ThreadId) -> Self {
        Self { engine, thread, epoch: None, extended: None }
    }

    pub(super) fn epoch(&self) -> Option<Epoch> {
        self.epoch
    }

    /// Takes the store's word. Gives `false` if what was begun under the lease must be given up.
    pub(super) fn update(&mut self, epoch: Option<Epoch>, extended: Option<Instant>) -> bool {
        let before = std::mem::replace(&mut self.epoch, epoch);
        self.extended = extended;
        if epoch != before {
            let mut leases = self.engine.leases.lock();
            match epoch {
                Some(epoch) => leases.insert(self.thread, epoch),
                None => leases.remove(&self.thread),
            };
        }
        epoch.is_some() && before.is_none_or(|_| before == epoch)
    }

    /// Lets another node go on at once.
    pub(super) async fn release(&mut self) {
        if let Some((cluster, epoch)) = self.engine.store.cluster().zip(self.epoch) {
            // It runs out by itself if this fails.
            let _ = cluster.release(self.thread, epoch).await;
            self.update(None, None);
        }
    }

    /// The last check before a call is sent: whether the lease, if one is needed, has time left.
    pub(super) fn check(&self) -> impl Future<Output = bool> + Send + use<> {
        let (engine, thread, epoch, mut extended) =
            (self.engine.clone(), self.thread, self.epoch, self.extended);
        async move {
            let Some((cluster, epoch)) = engine.store.cluster().zip(epoch) else { return true };
            while extended.is_none_or(|extended| extended.elapsed() >= engine.boot.node.cluster.lease / 2) {
                let asked = Instant::now();
                match cluster.confirm(thread, epoch).await {
                    Ok(true) => extended = Some(asked),
                    Ok(false) => return false,
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
            true
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.update(None, None);
    }
}
