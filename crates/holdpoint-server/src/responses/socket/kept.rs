//! The unstored responses that WebSockets can go on from, within a bound on the memory that they take together.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::responses::continuation::Continuation;

/// Where there is no room, those that have waited longest go. Their clients then send their history again.
pub(super) struct Kept<T = Continuation>(Arc<Mutex<Entries<T>>>);

struct Entries<T> {
    /// Each with its weight, by the number of its ticket.
    all: LruCache<u64, (Arc<T>, usize)>,
    tickets: u64,
    weight: usize,
    max_weight: usize,
}

/// The only way to what was kept, which goes when this is dropped.
pub(super) struct Ticket<T = Continuation> {
    entries: Arc<Mutex<Entries<T>>>,
    number: u64,
}

impl<T> Kept<T> {
    pub(super) fn new(max_weight: usize) -> Self {
        Self(Arc::new(Mutex::new(Entries { all: LruCache::unbounded(), tickets: 0, weight: 0, max_weight })))
    }

    pub(super) fn insert(&self, value: T, weight: usize) -> Ticket<T> {
        let entries = &mut *self.0.lock();
        entries.tickets += 1;
        if weight <= entries.max_weight {
            entries.weight += weight;
            while entries.weight > entries.max_weight
                && let Some((_, (_, freed))) = entries.all.pop_lru()
            {
                entries.weight -= freed;
            }
            entries.all.put(entries.tickets, (value.into(), weight));
        }
        Ticket { entries: self.0.clone(), number: entries.tickets }
    }
}

impl<T> Ticket<T> {
    pub(super) fn get(&self) -> Option<Arc<T>> {
        self.entries.lock().all.get(&self.number).map(|(value, _)| value.clone())
    }
}

impl<T> Drop for Ticket<T> {
    fn drop(&mut self) {
        let entries = &mut *self.entries.lock();
        entries.weight -= entries.all.pop(&self.number).map_or(0, |(_, weight)| weight);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_a_dropped_ticket_frees_its_own() {
        let kept = Kept::new(10);
        let [oldest, dropped, third] = ["oldest", "dropped", "third"].map(|name| kept.insert(name, 4));
        drop(dropped);
        let (newest, too_heavy) = (kept.insert("newest", 6), kept.insert("too heavy", 11));

        let taken = [oldest, third, newest, too_heavy].map(|ticket| ticket.get().map(|name| *name));
        assert_eq!(taken, [None, Some("third"), Some("newest"), None]);
        assert_eq!(kept.0.lock().weight, 0);
    }
}
