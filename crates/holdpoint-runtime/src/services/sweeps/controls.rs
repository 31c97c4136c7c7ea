//! Lets frozen calls go once their freeze is lifted, voids the grants of changed rules, and removes what has ended.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Status, Timestamp};
use tokio::sync::watch;
use tokio::time::Instant;

use super::rewinds::wake_all;
use crate::base::clock::now;
use crate::engine::{Engine, actor};
use crate::store::{budgets, grants};

const THAW_INTERVAL: Duration = Duration::from_millis(500);
/// For a call that was being frozen just as its freeze was lifted.
const SECOND_LOOK: Duration = Duration::from_secs(10);
const REMOVAL_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) fn start(engine: &Arc<Engine>) {
    tokio::spawn(thaw_forever(Arc::downgrade(engine)));
    tokio::spawn(void_forever(Arc::downgrade(engine), engine.reloads.subscribe()));
    tokio::spawn(remove_forever(Arc::downgrade(engine)));
}

async fn thaw_forever(engine: Weak<Engine>) {
    let (mut swept, mut second_look) = (None, None);
    while let Some(engine) = engine.upgrade() {
        let revision = Some(engine.store.continuity_row().revision);
        let is_due = swept != revision || second_look.is_some_and(|time| time <= Instant::now());
        if is_due && wake_all(&engine, Status::Frozen).await.is_ok() {
            second_look =
                (std::mem::replace(&mut swept, revision) != revision).then(|| Instant::now() + SECOND_LOOK);
        }
        drop(engine);
        tokio::time::sleep(THAW_INTERVAL).await;
    }
}

/// A thread finds such grants whenever it is woken, and none is used meanwhile.
async fn void_forever(engine: Weak<Engine>, mut reloads: watch::Receiver<()>) {
    while let Some(engine) = engine.upgrade() {
        let mut last = None;
        while let Ok(threads @ [.., end]) =
            grants::threads_after(&*engine.store, last, now()).await.as_deref()
        {
            last = Some(*end);
            join_all(threads.iter().map(|&thread| actor::wake(&engine, thread))).await;
        }
        drop(engine);
        if reloads.changed().await.is_err() {
            return;
        }
    }
}

async fn remove_forever(engine: Weak<Engine>) {
    while let Some(engine) = engine.upgrade() {
        // Another node's clock may be behind this one's.
        let before = Timestamp(now().0 - REMOVAL_INTERVAL.as_millis() as i64);
        let _ = budgets::remove_ended(&*engine.store, &engine.config().policy, before).await;
        while grants::remove_expired(&*engine.store, before).await == Ok(true) {}
        drop(engine);
        tokio::time::sleep(REMOVAL_INTERVAL).await;
    }
}
