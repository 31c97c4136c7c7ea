//! Says what is left of each budget.

use holdpoint_core::Amount;

use super::Scope;
use crate::base::caller::Purpose;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::store::budgets;
use crate::views::BudgetView;

/// How many of a budget's keys are shown.
const MAX_KEYS: u32 = 100;

impl Scope {
    /// The tenant's part of each budget, in the order of the rules. With a `key`, only what that has spent.
    pub async fn budgets(&self, key: Option<&str>) -> Result<Vec<BudgetView>, Fault> {
        self.require(Purpose::Audit)?;
        let (key, continuity, mut views) =
            (key.map(|key| key.trim().to_lowercase()), self.continuity(), Vec::new());
        for rule in &self.config().policy.rules {
            let Some(budget) = &rule.budget else { continue };
            let (name, key) = (rule.label(), if budget.by.is_some() { key.as_deref() } else { Some("") });
            let account = (self.tenant(), name.as_str(), key);
            let mut spent =
                budgets::spent(&*self.engine.store, account, (budget.per, now()), MAX_KEYS + 1).await?;
            // One that was kept before the budget had a `by`.
            spent.retain(|(key, _)| budget.by.is_none() || !key.is_empty());
            let has_more = spent.len() > MAX_KEYS as usize;
            spent.truncate(MAX_KEYS as usize);
            spent.extend(key.filter(|_| spent.is_empty()).map(|key| (key.into(), Amount::ZERO)));
            views.push(BudgetView::of(
                rule,
                budget,
                spent,
                has_more,
                continuity.why_budgets_wait(budget.per, now()),
            ));
        }
        Ok(views)
    }
}
