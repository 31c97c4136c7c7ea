//! Counts what each caller has in use. A caller that has nothing takes no memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

/// A tenant and a principal.
type Name = (String, String);

#[derive(Clone, Debug, Default)]
pub(super) struct CallerSlots(Arc<Mutex<HashMap<Name, u32>>>);

/// It is given back when it is dropped.
#[derive(Debug)]
pub(crate) struct CallerSlot {
    slots: CallerSlots,
    name: Name,
}

impl CallerSlots {
    pub(super) fn try_take(&self, name: Name, limit: u32) -> Option<CallerSlot> {
        let mut counts = self.0.lock();
        let taken = Some(counts.entry(name.clone()).or_default()).filter(|taken| **taken < limit)?;
        *taken += 1;
        Some(CallerSlot { slots: self.clone(), name })
    }
}

impl Drop for CallerSlot {
    fn drop(&mut self) {
        if let Entry::Occupied(mut taken) = self.slots.0.lock().entry(std::mem::take(&mut self.name)) {
            *taken.get_mut() -= 1;
            if *taken.get() == 0 {
                taken.remove();
            }
        }
    }
}
