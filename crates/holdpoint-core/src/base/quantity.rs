//! Exact amounts, and durations as the configuration writes them.

use std::time::Duration;

use rust_decimal::RoundingStrategy;
use serde_json::Value;

/// A decimal number, with which `0.1 + 0.2` is `0.3`.
pub type Amount = rust_decimal::Decimal;

/// With [`PLACES`], this keeps every sum within the 28 digits of an [`Amount`].
const MAX_AMOUNT: i64 = 1_000_000_000_000_000;
const PLACES: u32 = 12;

/// The number that was written, if it is from 0 to 10^15. What follows its 12th decimal place is rounded up.
pub fn amount(value: &Value) -> Option<Amount> {
    let exact = match value.as_i64() {
        Some(whole) => whole.into(),
        // A float has 15 digits that can be trusted. Any others are what arithmetic left behind.
        None => {
            Amount::from_scientific(&format!("{:.14e}", at_least_the_last_place(value.as_f64()?))).ok()?
        }
    };
    let is_in_range = (Amount::ZERO..=MAX_AMOUNT.into()).contains(&exact);
    is_in_range.then(|| exact.round_dp_with_strategy(PLACES, RoundingStrategy::AwayFromZero).normalize())
}

/// An [`Amount`] cannot be read from a number that is much smaller.
fn at_least_the_last_place(number: f64) -> f64 {
    if number > 0.0 { number.max(0.1_f64.powi(PLACES as i32)) } else { number }
}

/// In the largest unit that it is a whole number of, as in `90m`.
pub fn spell_duration(duration: Duration) -> String {
    let (length, units) =
        (duration.as_millis(), [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)]);
    let (unit, size) = units.into_iter().find(|(_, size)| length.is_multiple_of(*size)).unwrap_or(("ms", 1));
    format!("{}{unit}", length / size)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_amount_is_the_number_that_was_written() {
        for (value, expected) in [
            (json!(49), Some("49")),
            (json!(49.0), Some("49")),
            (json!(1234567.89), Some("1234567.89")),
            (json!(0.1 + 0.2), Some("0.3")),
            (json!(1e-300), Some("0.000000000001")),
            (json!(-0.0), Some("0")),
            (json!(1e15), Some("1000000000000000")),
            (json!(-0.01), None),
            (json!(-1e-300), None),
            (json!(1e300), None),
            (json!(u64::MAX), None),
            (json!("49"), None),
            (json!(null), None),
        ] {
            assert_eq!(amount(&value).map(|amount| amount.to_string()).as_deref(), expected, "{value}");
        }
    }
}
