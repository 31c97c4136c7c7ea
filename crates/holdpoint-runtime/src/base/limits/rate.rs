//! A rate limit that keeps one instant for each sender: when its allowance will be whole again.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

/// An allowance is whole again after a second, so forgetting the quietest sender seldom gives it anything.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(65_536).expect("it is not zero");

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Rate {
    /// Senders are kept by a keyed hash, since a name may be long.
    hasher: RandomState,
    whole_at: Mutex<LruCache<u64, Instant>>,
}

impl Rate {
    pub(super) fn new() -> Self {
        Self { hasher: RandomState::new(), whole_at: Mutex::new(LruCache::sparse(REMEMBERED)) }
    }

    /// A second's worth may come at once. A refusal costs nothing, and gives the time to wait.
    pub(super) fn count(&self, sender: impl Hash, per_second: u32, now: Instant) -> Result<(), Duration> {
        let (sender, mut all) = (self.hasher.hash_one(sender), self.whole_at.lock());
        let whole_at = all.get_or_insert_mut(sender, || now);
        let debt = whole_at.saturating_duration_since(now) + SECOND / per_second;
        if debt > SECOND {
            return Err(debt - SECOND);
        }
        *whole_at = now + debt;
        Ok(())
    }

    /// Whether [`Self::count`] would refuse.
    pub(super) fn is_spent(&self, sender: impl Hash, per_second: u32, now: Instant) -> bool {
        let whole_at = self.whole_at.lock().get(&self.hasher.hash_one(sender)).copied();
        whole_at.is_some_and(|at| at.saturating_duration_since(now) + SECOND / per_second > SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_a_seconds_worth_and_comes_back_evenly() {
        let (rate, start) = (Rate::new(), Instant::now());
        let admitted = |at| (0..10).filter(|_| rate.count("ann", 4, start + at).is_ok()).count();
        assert_eq!(admitted(Duration::ZERO), 4);
        assert_eq!(rate.count("ann", 4, start), Err(SECOND / 4));
        assert_eq!(rate.count("bob", 4, start), Ok(()));
        assert_eq!(admitted(SECOND / 2), 2);
        assert_eq!(admitted(SECOND * 60), 4);
    }

    #[test]
    fn a_crowd_takes_bounded_memory_and_frees_no_busy_sender() {
        let (rate, now) = (Rate::new(), Instant::now());
        assert_eq!(rate.count("ann", 1, now), Ok(()));
        for stranger in 0..REMEMBERED.get() + 100 {
            assert_eq!(rate.count(stranger, 1, now), Ok(()));
            assert!(stranger % 1000 > 0 || rate.count("ann", 1, now).is_err());
        }
        assert_eq!(rate.whole_at.lock().len(), REMEMBERED.get());
    }
}
