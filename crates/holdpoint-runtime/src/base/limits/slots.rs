//! A count of things in progress, with a limit that some may pass.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::bodies::Charge;
use super::class::RequestClass;

/// How many slots beyond the limit are kept for requests that bring a decision.
const KEPT_FOR_DECISIONS: usize = 1000;

/// Room for a number of runs or followers.
#[derive(Debug)]
pub(crate) struct Slots {
    limit: usize,
    taken: Arc<AtomicUsize>,
}

/// Room for one run or follower. It is free again once this is dropped.
#[derive(Debug)]
pub struct Slot {
    taken: Arc<AtomicUsize>,
    charge: Option<Charge>,
}

/// A run's slot on its way from the request that took it to the thread that will keep it.
#[derive(Clone, Debug)]
pub(crate) struct Reservation(Arc<Mutex<Option<Slot>>>);

impl Slots {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit: limit as usize, taken: Arc::default() }
    }

    /// A slot, if there is one for this class.
    pub(super) fn try_take(&self, class: RequestClass) -> Option<Slot> {
        let limit =
            self.limit.saturating_add(if class == RequestClass::Decision { KEPT_FOR_DECISIONS } else { 0 });
        self.taken.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).ok()?;
        Some(Slot { taken: self.taken.clone(), charge: None })
    }

    /// A slot for work that is owed already, as after a decision or a restart.
    pub(crate) fn take(&self) -> Slot {
        self.taken.fetch_add(1, Relaxed);
        Slot { taken: self.taken.clone(), charge: None }
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.taken.fetch_sub(1, Relaxed);
    }
}

impl Reservation {
    /// The slot is given up with the last clone, unless a thread has claimed it. It keeps the request's charge.
    pub(crate) fn new(mut slot: Slot, charge: Option<Charge>) -> Self {
        slot.charge = charge;
        Self(Arc::new(Mutex::new(Some(slot))))
    }

    pub(crate) fn claim(&self) -> Option<Slot> {
        self.0.lock().take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_pass_the_limit_but_not_without_bound() {
        let slots = Slots::new(2);
        let take_all = |class| std::iter::from_fn(|| slots.try_take(class)).collect::<Vec<_>>();
        let (work, decisions) = (take_all(RequestClass::Work), take_all(RequestClass::Decision));
        assert_eq!((work.len(), decisions.len()), (2, KEPT_FOR_DECISIONS));
        drop((work, decisions));
        assert_eq!(slots.taken(), 0);
    }
}
