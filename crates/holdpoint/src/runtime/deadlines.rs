//! Wakes the threads whose deadlines have passed. A waiting thread has no timer of its own, only a row.

use std::sync::Weak;
use std::time::Duration;

use futures_util::future::join_all;

use super::stuck::Stuck;
use super::{Runtime, now};
use crate::store::Due;

/// How late an expiry may be recorded. A decision is refused from the deadline itself.
const INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn enforce_forever(runtime: Weak<Runtime>) {
    let mut stuck = Stuck::default();
    while let Some(runtime) = runtime.upgrade() {
        let mut pass = stuck.begin_pass(Due::Deadline, now());
        while let Some(overdue) = pass.next_batch(&*runtime.store).await {
            join_all(overdue.into_iter().map(|(thread, _)| runtime.wake(thread))).await;
        }
        drop(runtime);
        tokio::time::sleep(INTERVAL).await;
    }
}
