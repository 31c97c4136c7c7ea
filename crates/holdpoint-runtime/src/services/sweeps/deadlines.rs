//! Wakes the threads whose deadlines have passed. A waiting thread has no timer of its own, only a row.

use std::sync::Weak;
use std::time::Duration;

use futures_util::future::join_all;

use crate::base::clock::now;
use crate::engine::stuck::Stuck;
use crate::engine::{Engine, actor};
use crate::store::Due;

/// How late an expiry may be recorded. A decision is refused from the deadline itself.
const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) async fn enforce_forever(engine: Weak<Engine>) {
    let mut stuck = Stuck::default();
    while let Some(engine) = engine.upgrade() {
        let mut pass = stuck.begin_pass(Due::Deadline, now());
        while let Some(overdue) = pass.next_batch(&*engine.store).await {
            join_all(overdue.into_iter().map(|(thread, _)| actor::wake(&engine, thread))).await;
        }
        drop(engine);
        tokio::time::sleep(INTERVAL).await;
    }
}
