//! The tokens of replies that no commit has stored, as under `store: false`.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::store::{Store, TokenCounts, UsageKey, UsageRow};

#[derive(Default)]
pub(crate) struct UnwrittenUsage {
    sums: Mutex<HashMap<UsageKey, TokenCounts>>,
    /// So that a report or a stop waits for a write that is under way.
    flushing: tokio::sync::Mutex<()>,
}

impl UnwrittenUsage {
    /// Says whether they are the first since the last write.
    pub(super) fn add(&self, rows: Vec<UsageRow>) -> bool {
        let mut sums = self.sums.lock();
        let was_empty = sums.is_empty();
        for (key, counts) in rows {
            sums.entry(key).or_default().add(counts);
        }
        was_empty
    }

    /// Writes them in one commit. It gives `false`, and keeps them, while the store is known to be failing.
    pub(crate) async fn flush(&self, store: &dyn Store) -> bool {
        let _guard = self.flushing.lock().await;
        if self.sums.lock().is_empty() {
            return true;
        }
        if store.check().await.is_err() {
            return false;
        }
        let rows = std::mem::take(&mut *self.sums.lock()).into_iter().collect();
        // A write that failed may have been stored all the same, so it is not repeated.
        if let Err(error) = store.add_usage(rows).await {
            tracing::warn!(%error, "the tokens of some unstored replies may not have been counted");
        }
        true
    }
}
