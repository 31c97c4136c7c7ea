//! The parts of the log's format that describe what calls take from budgets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::{Amount, spell_duration};

/// What one call takes from a budget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    /// The name of the budget's rule.
    pub budget: String,
    /// The value of the budget's `by`, which is empty if it has none.
    pub key: String,
    /// What the call takes.
    pub amount: Amount,
    /// What all calls with this key may take together.
    pub max: Amount,
    /// For how long a call counts.
    pub per: Duration,
}

impl Charge {
    /// Says that its budget has no room for it.
    pub(crate) fn refusal(&self) -> String {
        let Self { budget, key, amount, max, per } = self;
        let share = if key.is_empty() { String::new() } else { format!(" for {key:?}") };
        let per = spell_duration(*per);
        format!(
            "the budget `{budget}` is spent: it allows {max} per {per}{share}, and this call needs {amount}"
        )
    }
}
