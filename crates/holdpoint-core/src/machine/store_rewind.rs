//! Brings a thread into line with what its store knows about having gone back in time.

use crate::record::{Continuity, Event};
use crate::state::Thread;

/// The record that is due, if any. No call is dispatched while there is one.
pub(super) fn next(thread: &Thread, continuity: &Continuity) -> Option<Event> {
    if continuity.generation.is_first() && thread.suspension().is_none() {
        return None;
    }
    let work = thread.oldest_generation();
    let oldest = thread.grants().iter().map(|grant| grant.generation).chain(work).min();
    if let Some(rewind) = oldest.and_then(|oldest| continuity.rewind_after(oldest)) {
        return Some(Event::StoreRewound(rewind.clone()));
    }
    let doubt = work.and_then(|work| continuity.doubt_after(work));
    (doubt != thread.suspension()).then(|| doubt.cloned().map_or(Event::Unsuspended, Event::Suspended))
}
