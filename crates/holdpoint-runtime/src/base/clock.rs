//! The one place where the time of day is read, and where the core gets randomness.

use std::time::Duration;

use holdpoint_core::{Entropy, Timestamp};
use jiff::{Span, SpanRelativeTo};

pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// A duration above zero, as in `30s` or `2d`.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    let duration = text.trim().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(duration).ok().filter(|duration| !duration.is_zero())
}

/// A cryptographic generator, seeded by the operating system.
pub(crate) struct SystemEntropy;

impl Entropy for SystemEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}
