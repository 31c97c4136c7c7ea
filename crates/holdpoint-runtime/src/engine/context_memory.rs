//! What is remembered across threads: how much each model has refused, and the latest summaries.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::Digest;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).expect("it is not zero");

/// A limit is a guess, and a provider may raise its own. So it lapses, which costs one more refusal.
const LIMIT_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct ContextMemory {
    limits: Mutex<LruCache<Digest, (usize, Instant)>>,
    /// A client that sends its whole history each time has no log to keep them in.
    summaries: Mutex<LruCache<Digest, Arc<OnceCell<String>>>>,
}

impl Default for ContextMemory {
    fn default() -> Self {
        Self {
            limits: Mutex::new(LruCache::sparse(CAPACITY)),
            summaries: Mutex::new(LruCache::sparse(CAPACITY)),
        }
    }
}

impl ContextMemory {
    pub(super) fn limit(&self, model: Digest) -> Option<usize> {
        self.limits.lock().get(&model).filter(|(_, until)| Instant::now() < *until).map(|&(limit, _)| limit)
    }

    pub(super) fn lower_limit(&self, model: Digest, limit: usize) {
        if self.limit(model).is_none_or(|known| limit < known) {
            self.limits.lock().put(model, (limit, Instant::now() + LIMIT_LIFETIME));
        }
    }

    /// The place for the answer to a request for a summary. Those who ask at the same time share one.
    pub(super) fn summary(&self, request: Digest) -> Arc<OnceCell<String>> {
        self.summaries.lock().get_or_insert(request, Arc::default).clone()
    }
}
