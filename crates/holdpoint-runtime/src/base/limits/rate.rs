//! A rate limit that keeps one instant for each sender: when its allowance will be whole again.

use std::hash::Hash;
use std::time::{Duration, Instant};

use super::per_sender::PerSender;

const SECOND: Duration = Duration::from_secs(1);

/// An allowance is whole again after a second, so forgetting the quietest sender seldom gives it anything.
#[derive(Debug)]
pub(super) struct Rate(PerSender<Instant>);

impl Rate {
    pub(super) fn new() -> Self {
        Self(PerSender::new())
    }

    /// A second's worth may come at once. A refusal costs nothing, and gives the time to wait.
    pub(super) fn count(&self, sender: impl Hash, per_second: u32, now: Instant) -> Result<(), Duration> {
        self.0
            .update(sender, now, |whole_at| spend(*whole_at, per_second, now).map(|later| *whole_at = later))
    }

    /// Whether [`Self::count`] would refuse.
    pub(super) fn is_spent(&self, sender: impl Hash, per_second: u32, now: Instant) -> bool {
        self.0.get(sender).is_some_and(|whole_at| spend(whole_at, per_second, now).is_err())
    }
}

fn spend(whole_at: Instant, per_second: u32, now: Instant) -> Result<Instant, Duration> {
    let debt = whole_at.saturating_duration_since(now) + SECOND / per_second;
    if debt > SECOND { Err(debt - SECOND) } else { Ok(now + debt) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits::per_sender::REMEMBERED;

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
        let remembered = (0..REMEMBERED.get() + 100).filter(|stranger| rate.0.get(stranger).is_some());
        assert_eq!(remembered.count(), REMEMBERED.get() - 1);
    }
}
