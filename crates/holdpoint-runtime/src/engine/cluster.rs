//! A node's part in a shared store: it renews its leases, takes over those that others have left, and tells
//! its actors what others have written. Hints only make that sooner.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::ThreadId;
use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, broadcast};
use tokio::time::Instant;

use super::actor;
use super::mailbox::StoreUpdate;
use super::shared::Engine;
use super::stuck::Stuck;
use crate::base::error::Fault;
use crate::config::ClusterSettings;
use crate::store::{Cluster, Hint, StoreError, Takeover};

const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) fn join(engine: &Arc<Engine>, cluster: &dyn Cluster) {
    let is_due = Arc::new(Notify::new());
    tokio::spawn(relay_hints(Arc::downgrade(engine), cluster.hints(), is_due.clone()));
    tokio::spawn(poll_forever(Arc::downgrade(engine), is_due));
}

async fn relay_hints(engine: Weak<Engine>, mut hints: broadcast::Receiver<Hint>, is_due: Arc<Notify>) {
    loop {
        let hint = hints.recv().await;
        let Some(engine) = engine.upgrade() else { return };
        match hint {
            Ok(Hint::Thread(thread)) => engine.mailboxes.tell(thread, StoreUpdate::Changed),
            Ok(Hint::Hold(change)) => drop(engine.hold_changes.send(Some(change))),
            Ok(Hint::LeaseReleased) => is_due.notify_one(),
            Ok(Hint::Missed) | Err(RecvError::Lagged(_)) => {
                let _ = engine.hold_changes.send(None);
                is_due.notify_one();
            }
            Err(RecvError::Closed) => return,
        }
    }
}

async fn poll_forever(engine: Weak<Engine>, is_due: Arc<Notify>) {
    let (mut in_touch_since, mut has_been_away) = (Some(Instant::now()), false);
    let (stuck, mut orphans) = (Arc::default(), HashSet::new());
    while let Some(engine) = engine.upgrade() {
        let (Some(cluster), Some(threads)) = (engine.store.cluster(), engine.mailboxes.threads()) else {
            return;
        };
        let ClusterSettings { lease, query_timeout, .. } = engine.boot.node.cluster;
        // While the store is away every lease runs out. Their holders get time to renew them, or the calls
        // that they have in flight would all be called unknown.
        // One of them may still be waiting on an attempt that began during the outage.
        let last_attempt =
            if has_been_away { query_timeout.min(lease) + 2 * LONGEST_INTERVAL } else { Duration::ZERO };
        let is_settled = in_touch_since.is_some_and(|since| since.elapsed() >= last_attempt.max(lease / 2));
        let takeover = if is_settled { Takeover::FreeOrExpired } else { Takeover::Free };
        match poll(&engine, cluster, &threads, takeover, &stuck).await {
            Ok(()) if in_touch_since.is_none() => {
                tracing::info!("the store is back");
                (in_touch_since, has_been_away) = (Some(Instant::now()), true);
            }
            // After an outage, the others need time to connect again.
            Ok(()) if has_been_away && !is_settled => {}
            Ok(()) => note_orphans(&engine, cluster, &mut orphans).await,
            Err(error) => {
                if in_touch_since.take().is_some() {
                    tracing::error!(%error, "the store is out of reach");
                }
                threads.into_iter().for_each(|thread| engine.mailboxes.tell(thread, StoreUpdate::OutOfReach));
            }
        }
        drop(engine);
        let _ = tokio::time::timeout(LONGEST_INTERVAL.min(lease / 5), is_due.notified()).await;
    }
}

async fn poll(
    engine: &Arc<Engine>,
    cluster: &dyn Cluster,
    threads: &[ThreadId],
    takeover: Takeover,
    stuck: &Arc<Mutex<Stuck>>,
) -> Result<(), StoreError> {
    let held: Vec<_> = engine.leases.lock().iter().map(|(thread, epoch)| (*thread, *epoch)).collect();
    if !held.is_empty() {
        cluster.renew(&held).await?;
    }
    if !threads.is_empty() {
        let heads: HashMap<_, _> = cluster.heads(threads).await?.into_iter().collect();
        threads.iter().for_each(|id| engine.mailboxes.tell(*id, StoreUpdate::Polled(heads.get(id).copied())));
    }
    // A few at a time, so that the nodes share them, and only until the next renewal is due.
    let deadline = Instant::now() + engine.boot.node.cluster.lease / 5;
    let mut except = stuck.lock().paused();
    while !engine.stop.is_draining() && Instant::now() < deadline {
        let taken = cluster.take_over(takeover, &except).await?;
        if taken.is_empty() {
            break;
        }
        tracing::info!(threads = taken.len(), "taking over the work that another node has left");
        except.extend(&taken);
        let start = |thread| tokio::spawn(resume(engine.clone(), thread, stuck.clone()));
        let _ = tokio::time::timeout_at(deadline, join_all(taken.into_iter().map(start))).await;
    }
    Ok(())
}

/// A client that a dead node has cut off sends its retry long before that node's leases run out.
async fn note_orphans(engine: &Arc<Engine>, cluster: &dyn Cluster, known: &mut HashSet<ThreadId>) {
    if let Ok(orphans) = cluster.orphans().await {
        orphans.iter().filter(|id| !known.contains(id)).for_each(|id| drop(actor::wake_cut_off(engine, *id)));
        *known = orphans.into_iter().collect();
    }
}

/// Hands back a thread that this node cannot read, since a newer one may.
async fn resume(engine: Arc<Engine>, thread: ThreadId, stuck: Arc<Mutex<Stuck>>) {
    if let Err(Fault::Damaged { .. } | Fault::Newer { .. } | Fault::UnknownThread(_)) =
        actor::wake(&engine, thread).await
    {
        stuck.lock().add(thread);
        if let Some(cluster) = engine.store.cluster()
            && let Ok(Some(epoch)) = cluster.claim(thread).await
        {
            // It runs out by itself if this fails.
            let _ = cluster.release(thread, epoch).await;
        }
    }
}
