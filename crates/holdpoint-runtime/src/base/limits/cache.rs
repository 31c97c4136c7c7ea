//! A cache that is bounded in bytes, for what requests and servers bring.

use holdpoint_core::Digest;
use parking_lot::Mutex;
use quick_cache::Weighter;

/// Keeps many small entries from taking more than they say.
const ENTRY_BYTES: usize = 1 << 10;

pub(crate) struct Cache<T>(Mutex<quick_cache::unsync::Cache<Digest, (T, usize), AsGiven>>);

struct AsGiven;

impl<T> Weighter<Digest, (T, usize)> for AsGiven {
    fn weight(&self, _: &Digest, (_, bytes): &(T, usize)) -> u64 {
        (ENTRY_BYTES + bytes) as u64
    }
}

impl<T: Clone> Cache<T> {
    pub(crate) fn new(max_bytes: u64) -> Self {
        Self(Mutex::new(quick_cache::unsync::Cache::with_weighter(max_bytes, AsGiven)))
    }

    pub(crate) fn get(&self, key: Digest) -> Option<T> {
        self.0.lock().get(&key).map(|(value, _)| value.clone())
    }

    /// What is larger than the whole cache is not kept.
    pub(crate) fn insert(&self, key: Digest, value: T, bytes: usize) {
        self.0.lock().insert(key, (value, bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_no_more_bytes_than_it_may() {
        let (cache, key) = (Cache::new(8 << 20), |number: u8| Digest::of_bytes(&[number]));
        (0..64).for_each(|number| cache.insert(key(number), (), 1 << 20));
        cache.insert(key(64), (), 9 << 20);

        assert!((1..8).contains(&(0..64).filter_map(|number| cache.get(key(number))).count()));
        assert_eq!(cache.get(key(64)), None);
    }
}
