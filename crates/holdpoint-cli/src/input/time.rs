//! Durations and timestamps on the command line.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// As in the configuration: `30m`, `1h 30m`, `2d`.
fn duration(text: &str) -> Option<SignedDuration> {
    let duration = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (duration.as_secs() > 0).then_some(duration)
}

pub(crate) fn seconds(text: &str) -> Result<u32, &'static str> {
    let seconds = duration(text).and_then(|duration| duration.as_secs().try_into().ok());
    seconds.ok_or("expected a duration such as 12h or 90d")
}

/// Gives RFC 3339 for a time, for the start of a day in UTC, or for so long ago.
pub(crate) fn timestamp(text: &str) -> Result<String, &'static str> {
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
    let time = time.or_else(|| Timestamp::now().checked_sub(duration(text)?).ok());
    let time = time.ok_or("expected a time such as 2026-12-01T09:00:00Z, a date, or an age such as 2h")?;
    Ok(format!("{time:.3}"))
}
