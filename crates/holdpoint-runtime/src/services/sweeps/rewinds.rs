//! Wakes the threads that a rewind or the end of a doubt concerns, so that lists and webhooks show it.
//!
//! Nothing rests on this: a thread that is woken by anything else catches up with its store first.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::Status;
use tokio::time::Instant;

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::{Engine, StoreUpdate, actor};
use crate::store::Change;

/// How soon `holdpoint store confirm` and `store rewound` are noticed.
const INTERVAL: Duration = Duration::from_millis(500);

/// For a thread that was being suspended just as the doubt ended.
const SECOND_LOOK: Duration = Duration::from_secs(30);

/// How long a start waits for the sweep. A small store is then up to date before the first request.
const START_TIMEOUT: Duration = Duration::from_secs(2);

/// Running threads are woken by their leases or at the start, and idle ones have nothing open.
const PAUSED: [Status; 5] =
    [Status::Suspended, Status::Frozen, Status::Waiting, Status::NeedsCredentials, Status::Failed];

pub(crate) async fn start(engine: &Arc<Engine>) {
    let _ = tokio::time::timeout(START_TIMEOUT, sweep(engine)).await;
    tokio::spawn(sweep_forever(Arc::downgrade(engine)));
    tokio::spawn(refresh_forever(Arc::downgrade(engine), engine.store.continuity_row().revision));
}

/// Apart from the sweep, which can take long.
async fn refresh_forever(engine: Weak<Engine>, mut revision: i64) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(engine) = engine.upgrade() else { return };
        // Whatever else uses the store reports that it is away.
        let _ = engine.store.refresh_continuity().await;
        if std::mem::replace(&mut revision, engine.store.continuity_row().revision) != revision {
            let at_work = engine.mailboxes.threads().unwrap_or_default();
            at_work.into_iter().for_each(|thread| engine.mailboxes.tell(thread, StoreUpdate::Changed));
        }
    }
}

async fn sweep_forever(engine: Weak<Engine>) {
    let mut last: Option<(i64, Instant)> = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(engine) = engine.upgrade() else { return };
        let revision = engine.store.continuity_row().revision;
        let is_due = last.is_none_or(|(swept, at)| swept != revision || at.elapsed() >= SECOND_LOOK);
        if is_due && sweep(&engine).await.is_ok() {
            last = Some((revision, Instant::now()));
        }
    }
}

async fn sweep(engine: &Arc<Engine>) -> Result<(), Fault> {
    let row = engine.store.continuity_row();
    if let Some(rewind) = row.unswept() {
        for status in PAUSED {
            wake_all(engine, status).await?;
        }
        engine.store.change_continuity(Change::Swept(rewind), now()).await?;
    } else if row.continuity.doubt.is_none() && !row.continuity.generation.is_first() {
        wake_all(engine, Status::Suspended).await?;
    }
    Ok(())
}

pub(super) async fn wake_all(engine: &Arc<Engine>, status: Status) -> Result<(), Fault> {
    let mut after = None;
    loop {
        let threads = engine.store.paused(status, after).await?;
        after = threads.last().copied();
        if after.is_none() {
            return Ok(());
        }
        for woken in join_all(threads.into_iter().map(|thread| actor::wake(engine, thread))).await {
            // A thread that is gone or cannot be read must not hold up the others.
            if let Err(fault @ (Fault::Store(_) | Fault::Contended | Fault::Closed)) = woken {
                return Err(fault);
            }
        }
    }
}
