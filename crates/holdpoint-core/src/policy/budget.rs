//! A limit on what the calls that a rule allows may add up to.

use std::time::Duration;

use serde_json::Value;

use crate::base::{Amount, Expression, amount};
use crate::record::Charge;

/// A key is stored and indexed, and its value may come from a model.
const MAX_KEY_BYTES: usize = 256;

/// A sum or a count over a rolling window.
#[derive(Clone, Debug)]
pub struct Budget {
    /// What a call takes. Without it, each takes 1.
    pub sum: Option<Expression>,
    /// Each of its values has the whole budget to itself.
    pub by: Option<Expression>,
    /// What calls may take together.
    pub max: Amount,
    /// For how long a call counts.
    pub per: Duration,
}

impl Budget {
    pub(super) fn charge(
        &self,
        name: String,
        evaluate: impl Fn(&Expression) -> Result<Value, String>,
    ) -> Result<Charge, String> {
        let unusable = |problem: String| format!("the budget `{name}` cannot count this call: {problem}");
        let taken = |sum: &Expression| {
            amount(&evaluate(sum)?).ok_or_else(|| format!("`{sum}` is not a number from 0 to 10^15"))
        };
        let share = |by: &Expression| {
            let key = key(&evaluate(by)?).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
            key.ok_or_else(|| format!("`{by}` is not a number, or a text of 1 to {MAX_KEY_BYTES} bytes"))
        };
        let amount = self.sum.as_ref().map_or(Ok(Amount::ONE), taken).map_err(unusable)?;
        let key = self.by.as_ref().map(share).transpose().map_err(unusable)?.unwrap_or_default();
        Ok(Charge { budget: name, key, amount, max: self.max, per: self.per })
    }
}

/// A tool may take `ACME ` for `acme`, and `7.0` for `"7"`. A new spelling must not bring a new budget.
fn key(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_lowercase()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|number| number.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
