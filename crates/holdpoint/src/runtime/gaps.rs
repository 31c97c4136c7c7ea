//! Wakes the threads that a rewind or the end of a doubt concerns, so that lists and webhooks show it.
//!
//! Nothing rests on this: a thread that is woken by anything else catches up with its store first.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::Status;
use tokio::time::Instant;

use super::Runtime;
use super::mailbox::News;
use crate::Fault;
use crate::clock::now;
use crate::store::Change;

/// How soon `holdpoint store confirm` and `store rewound` are noticed.
const INTERVAL: Duration = Duration::from_millis(500);

/// For a thread that was being suspended just as the doubt ended.
const SECOND_LOOK: Duration = Duration::from_secs(30);

/// How long a start waits for the sweep. A small store is then up to date before the first request.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// Running threads are woken by their leases or at the start, and idle ones have nothing open.
const PAUSED: [Status; 4] = [Status::Suspended, Status::Waiting, Status::NeedsCredentials, Status::Failed];

pub(super) async fn start(runtime: &Arc<Runtime>) {
    let _ = tokio::time::timeout(START_PATIENCE, sweep(runtime)).await;
    tokio::spawn(sweep_forever(Arc::downgrade(runtime)));
    tokio::spawn(refresh_forever(Arc::downgrade(runtime), runtime.store.standing().revision));
}

/// Apart from the sweep, which can take long.
async fn refresh_forever(runtime: Weak<Runtime>, mut revision: i64) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(runtime) = runtime.upgrade() else { return };
        // Whatever else uses the store reports that it is away.
        let _ = runtime.store.refresh_standing().await;
        if std::mem::replace(&mut revision, runtime.store.standing().revision) != revision {
            let at_work = runtime.mailboxes.threads().unwrap_or_default();
            at_work.into_iter().for_each(|thread| runtime.mailboxes.tell(thread, News::Changed));
        }
    }
}

async fn sweep_forever(runtime: Weak<Runtime>) {
    let mut last: Option<(i64, Instant)> = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(runtime) = runtime.upgrade() else { return };
        let revision = runtime.store.standing().revision;
        let is_due = last.is_none_or(|(swept, at)| swept != revision || at.elapsed() >= SECOND_LOOK);
        if is_due && sweep(&runtime).await.is_ok() {
            last = Some((revision, Instant::now()));
        }
    }
}

async fn sweep(runtime: &Arc<Runtime>) -> Result<(), Fault> {
    let standing = runtime.store.standing();
    if let Some(rewind) = standing.unswept() {
        for status in PAUSED {
            wake_all(runtime, status).await?;
        }
        runtime.store.change_standing(Change::Swept(rewind), now()).await?;
    } else if standing.continuity.doubt.is_none() && !standing.continuity.generation.is_first() {
        wake_all(runtime, Status::Suspended).await?;
    }
    Ok(())
}

async fn wake_all(runtime: &Arc<Runtime>, status: Status) -> Result<(), Fault> {
    let mut after = None;
    loop {
        let threads = runtime.store.resting(status, after).await?;
        after = threads.last().copied();
        if after.is_none() {
            return Ok(());
        }
        for woken in join_all(threads.into_iter().map(|thread| runtime.wake(thread))).await {
            // A thread that is gone or cannot be read must not hold up the others.
            if let Err(fault @ (Fault::Store(_) | Fault::Contended | Fault::Closed)) = woken {
                return Err(fault);
            }
        }
    }
}
