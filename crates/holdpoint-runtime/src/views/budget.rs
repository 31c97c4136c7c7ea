//! A budget, and what is left of it.

use holdpoint_core::{Amount, Budget, Rule, spell_duration};
use schemars::JsonSchema;
use serde::Serialize;

/// A limit on what the calls that a rule allows may add up to. Its amounts are decimal numbers as text, to be exact.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Budget")]
pub struct BudgetView {
    /// The name of its rule.
    pub name: String,
    /// The rule's pattern.
    pub tool: String,
    /// What a call takes. Without it, each takes 1.
    pub sum: Option<String>,
    /// Each of its values has the whole budget to itself.
    pub by: Option<String>,
    /// What calls may take together.
    pub max: String,
    /// For how long a call counts.
    pub per: String,
    /// Why it allows nothing for now, whatever has been spent.
    pub notice: Option<String>,
    /// The 100 keys that have spent most. A budget without `by` has one account.
    pub accounts: Vec<BudgetAccount>,
    /// Whether more keys have spent something.
    pub has_more: bool,
}

/// One key's part of a budget.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BudgetAccount {
    /// The value of `by`, in lower case.
    pub key: Option<String>,
    /// What the calls in the window have taken.
    pub used: String,
    /// What further calls may take now.
    pub left: String,
}

impl BudgetView {
    pub(crate) fn of(
        rule: &Rule,
        budget: &Budget,
        spent: Vec<(String, Amount)>,
        has_more: bool,
        why_spent: Option<&str>,
    ) -> Self {
        let account = |(key, used): (String, Amount)| {
            let left = if why_spent.is_some() { Amount::ZERO } else { (budget.max - used).max(Amount::ZERO) };
            let key = budget.by.is_some().then_some(key);
            BudgetAccount { key, used: used.normalize().to_string(), left: left.normalize().to_string() }
        };
        Self {
            name: rule.label(),
            tool: rule.tool.to_string(),
            sum: budget.sum.as_ref().map(ToString::to_string),
            by: budget.by.as_ref().map(ToString::to_string),
            max: budget.max.to_string(),
            per: spell_duration(budget.per),
            notice: why_spent.map(|cause| format!("It counts as spent, because {cause}.")),
            accounts: spent.into_iter().map(account).collect(),
            has_more,
        }
    }
}
