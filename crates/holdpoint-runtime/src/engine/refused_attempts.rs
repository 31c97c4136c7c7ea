//! When each caller last had a first attempt turned away. Its retry is on its way, and belongs to no earlier run.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;

use holdpoint_core::Timestamp;
use lru::LruCache;
use parking_lot::Mutex;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(65_536).expect("it is not zero");

pub(crate) struct RefusedAttempts {
    /// Callers are kept by a keyed hash, since a name may be long.
    hasher: RandomState,
    latest: Mutex<LruCache<u64, Timestamp>>,
}

impl RefusedAttempts {
    pub(super) fn new() -> Self {
        Self { hasher: RandomState::new(), latest: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }

    pub(crate) fn note(&self, tenant: &str, principal: &str, arrived: Timestamp) {
        let mut all = self.latest.lock();
        let latest = all.get_or_insert_mut(self.hasher.hash_one((tenant, principal)), || arrived);
        *latest = arrived.max(*latest);
    }

    pub(super) fn latest(&self, tenant: &str, principal: &str) -> Option<Timestamp> {
        self.latest.lock().get(&self.hasher.hash_one((tenant, principal))).copied()
    }
}
