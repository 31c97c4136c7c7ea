//! A count of things in progress, with a limit that some may pass.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Lane;
use super::bodies::Charge;

/// How many places beyond the limit are kept for requests that bring a decision.
const KEPT_FOR_DECISIONS: usize = 1000;

/// Room for a number of runs or followers.
#[derive(Debug)]
pub struct Places {
    limit: usize,
    taken: Arc<AtomicUsize>,
}

/// It is free again once this is dropped.
#[derive(Debug)]
pub struct Place {
    taken: Arc<AtomicUsize>,
    charge: Option<Charge>,
}

/// A run's place on its way from the request that took it to the thread that will keep it.
#[derive(Clone, Debug)]
pub struct Reservation(Arc<Mutex<Option<Place>>>);

impl Places {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit: limit as usize, taken: Arc::default() }
    }

    /// A place, if there is one for this lane.
    pub fn try_take(&self, lane: Lane) -> Option<Place> {
        let limit = self.limit.saturating_add(if lane == Lane::Decision { KEPT_FOR_DECISIONS } else { 0 });
        self.taken.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).ok()?;
        Some(Place { taken: self.taken.clone(), charge: None })
    }

    /// A place for work that is owed already, as after a decision or a restart.
    pub(crate) fn take(&self) -> Place {
        self.taken.fetch_add(1, Relaxed);
        Place { taken: self.taken.clone(), charge: None }
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.taken.fetch_sub(1, Relaxed);
    }
}

impl Reservation {
    /// The place is given up with the last clone, unless a thread has claimed it. It keeps the request's charge.
    pub fn new(mut place: Place, charge: Charge) -> Self {
        place.charge = Some(charge);
        Self(Arc::new(Mutex::new(Some(place))))
    }

    pub(crate) fn claim(&self) -> Option<Place> {
        self.0.lock().take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_pass_the_limit_but_not_without_bound() {
        let places = Places::new(2);
        let take_all = |lane| std::iter::from_fn(|| places.try_take(lane)).collect::<Vec<_>>();
        let (work, decisions) = (take_all(Lane::Work), take_all(Lane::Decision));
        assert_eq!((work.len(), decisions.len()), (2, KEPT_FOR_DECISIONS));
        drop((work, decisions));
        assert_eq!(places.taken(), 0);
    }
}
