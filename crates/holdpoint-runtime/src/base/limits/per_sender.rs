//! One small value for each of the senders that were seen last, in bounded memory.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

pub(super) const REMEMBERED: NonZeroUsize = NonZeroUsize::new(65_536).expect("it is not zero");

#[derive(Debug)]
pub(crate) struct PerSender<T> {
    /// Senders are kept by a keyed hash, since a name may be long.
    hasher: RandomState,
    values: Mutex<LruCache<u64, T>>,
}

impl<T: Copy> PerSender<T> {
    pub(crate) fn new() -> Self {
        Self { hasher: RandomState::new(), values: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }

    pub(crate) fn get(&self, sender: impl Hash) -> Option<T> {
        let sender = self.hasher.hash_one(sender);
        self.values.lock().get(&sender).copied()
    }

    /// A sender that has no value starts from `initial`.
    pub(crate) fn update<R>(&self, sender: impl Hash, initial: T, change: impl FnOnce(&mut T) -> R) -> R {
        let sender = self.hasher.hash_one(sender);
        change(self.values.lock().get_or_insert_mut(sender, || initial))
    }
}
