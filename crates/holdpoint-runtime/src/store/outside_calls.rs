//! Finds outside calls that have no key, by names in the table that also has requests' keys.
//!
//! A call that like ones may join is named `CONTENT/NUMBER/CALL`, and a request that its client can cancel
//! `REQUEST/CALL`. Most allowed calls are neither, so they add no row, and like ones never wait for each other.

use std::sync::Arc;

use holdpoint_core::{CallId, CallMatching, Digest, Event, Record, Thread};

use super::attempts::{LikeAttempts, Precondition};

/// How many open holds a caller may have when a commit brings a new call of its.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HoldLimit {
    /// The operator's setting.
    pub(crate) setting: u32,
    /// Whether the call is held from the start.
    pub(crate) is_held: bool,
}

impl HoldLimit {
    /// An allowed call may yet raise a hold, which is then never refused. So a caller far past its limit makes none.
    pub(super) fn ceiling(self) -> i64 {
        i64::from(self.setting) * if self.is_held { 1 } else { 2 }
    }
}

impl Precondition {
    /// No like call has been listed since those before this number.
    pub(crate) fn no_like_call_from(content: Digest, number: u64) -> Self {
        // `0` is the character after `/`.
        let names = like_prefix(content, number)..format!("{content}0");
        Self { attempts: LikeAttempts { names, only_retries: false }, count: 0 }
    }
}

fn like_prefix(content: Digest, number: u64) -> String {
    format!("{content}/{number:020}")
}

pub(super) fn names(thread: &Thread, records: &[Arc<Record>]) -> impl Iterator<Item = String> {
    let outside = thread.outside_call();
    records.iter().filter_map(move |record| {
        let (call, CallMatching::Like(likeness)) = (outside?.call.id(), &outside?.origin.matching) else {
            return None;
        };
        let is_listed = match record.event {
            Event::CallerWaits(waiter) if waiter.is_cancellable => {
                return Some(format!("{}/{call}", waiter.id));
            }
            Event::CallProposed { .. } => likeness.is_listed,
            Event::HoldOpened { .. }
            | Event::PreviewWanted { .. }
            | Event::CallFrozen { .. }
            | Event::CallerLeft { .. }
            | Event::CallerTold { .. } => true,
            _ => false,
        };
        is_listed.then(|| format!("{}/{call}", like_prefix(likeness.content, likeness.number)))
    })
}

/// The call that a name leads to, and its number among like calls if the name has one.
pub(super) fn read_name(name: &str) -> Option<(CallId, u64)> {
    let mut parts = name.rsplit('/');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().unwrap_or(0)))
}
