//! The span of days that a page's `from` and `to` choose.

use holdpoint_core::Timestamp;
use jiff::civil::Date;

use crate::error::ApiError;
use crate::extract::Query;

const DAY: &str = "a day, as 2030-01-31";

/// The start of the first day and the end of the last, in UTC.
pub(super) fn span(query: &Query) -> Result<(Option<Timestamp>, Option<Timestamp>), ApiError> {
    let since = query.get("from", DAY, |text| Some(start_of(text.parse().ok()?, 0)))?;
    let until = query.get("to", DAY, |text| Some(start_of(text.parse().ok()?, 1)))?;
    Ok((since, until))
}

/// A date picker offers days that are past the last time that can be written down.
fn start_of(day: Date, days_later: i64) -> Timestamp {
    let milliseconds =
        day.duration_since(Date::constant(1970, 1, 1)).as_secs() * 1000 + days_later * 86_400_000;
    Timestamp(
        milliseconds.clamp(jiff::Timestamp::MIN.as_millisecond(), jiff::Timestamp::MAX.as_second() * 1000),
    )
}
