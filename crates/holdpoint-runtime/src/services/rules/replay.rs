//! Plays the calls of the audit trail against other rules.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};

use holdpoint_core::{Policy, RuleEffect};

use super::budgets::Budgets;
use super::past_call::{PastCall, PastEntry};
use super::report::{ReplayReport, Was};
use super::tally::Tally;
use crate::base::error::Fault;
use crate::config::RuleSet;
use crate::store::AuditOutcome;

/// It takes one tenant's entries, oldest first. It blocks while it uses its temporary file.
pub struct Replay {
    policy: Policy,
    tenant: String,
    tally: Tally,
    budgets: Budgets,
    /// The hashes of the ids of calls that were let through and did not run. A refusal of such a call may follow.
    not_run: HashSet<u64>,
    hasher: RandomState,
    /// Says whether the verdicts since it was last asked were cut short, and so are worthless.
    pub(super) was_cut_short: Box<dyn Fn() -> bool + Send>,
}

impl Replay {
    pub fn new(rules: RuleSet, tenant: &str) -> Result<Self, Fault> {
        Ok(Self {
            policy: rules.policy,
            tenant: tenant.into(),
            tally: Tally::default(),
            budgets: Budgets::new().map_err(unusable)?,
            not_run: HashSet::new(),
            hasher: RandomState::new(),
            was_cut_short: Box::new(|| false),
        })
    }

    pub fn add(&mut self, entry: PastEntry) -> Result<(), Fault> {
        let Some(was) = entry.was() else { return Ok(()) };
        if entry.closes_hold() {
            self.tally.count_hold(&entry, was);
        }
        if entry.erased {
            self.tally.report.erased += 1;
            return Ok(());
        }
        if self.is_counted_elsewhere(&entry, was) {
            return Ok(());
        }
        let Some(call) = entry.into_call(was) else {
            self.tally.report.invalid += 1;
            return Ok(());
        };
        let meets_budget = Cell::new(false);
        let verdict = call.verdict(&self.policy, &self.tenant, &|_| {
            meets_budget.set(true);
            true
        });
        if (self.was_cut_short)() {
            self.tally.report.too_costly += 1;
        } else if meets_budget.get() {
            self.budgets.defer(&call).map_err(unusable)?;
        } else {
            self.tally.count_call(&call, &verdict);
        }
        Ok(())
    }

    /// Whether another entry stands for the same call.
    fn is_counted_elsewhere(&mut self, entry: &PastEntry, was: Was) -> bool {
        let id = self.hasher.hash_one(&entry.call_id);
        match (was, entry.outcome) {
            // It was held once more. After an edit, that hold is about other arguments.
            (Was::Allowed | Was::Granted | Was::Approved, Some(AuditOutcome::Superseded)) => true,
            (Was::Allowed | Was::Granted | Was::Approved | Was::Edited, Some(AuditOutcome::NotRun)) => {
                self.not_run.insert(id);
                false
            }
            (Was::Refused, _) => self.not_run.remove(&id),
            _ => false,
        }
    }

    /// Plays the calls that meet a budget. `goes_on` is told how many calls are done, and may stop it.
    pub fn finish(mut self, mut goes_on: impl FnMut(u64) -> bool) -> Result<ReplayReport, Fault> {
        let budgets = &self.budgets;
        let play = |call: PastCall| {
            let failure = Cell::new(None);
            let verdict = call.verdict(&self.policy, &self.tenant, &|charge| {
                budgets.has_room(charge, call.time).map_err(|error| failure.set(Some(error))).unwrap_or(false)
            });
            failure.take().map_or(Ok(()), Err)?;
            let runs = match verdict.effect {
                RuleEffect::Allow => true,
                RuleEffect::Ask => matches!(call.was, Was::Approved | Was::Edited | Was::Granted),
                RuleEffect::Deny => false,
            };
            if (self.was_cut_short)() {
                self.tally.report.too_costly += 1;
            } else {
                let charges = verdict.charges.iter().filter(|_| runs && !call.has_lapsed);
                charges.into_iter().try_for_each(|charge| budgets.take(charge, call.time))?;
                self.tally.count_call(&call, &verdict);
            }
            self.tally.report.is_partial = !goes_on(self.tally.report.calls);
            Ok(!self.tally.report.is_partial)
        };
        budgets.play(play).map_err(unusable)?;
        Ok(self.tally.finish())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("tenant", &self.tenant).finish_non_exhaustive()
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn unusable(error: rusqlite::Error) -> Fault {
    Fault::Store(format!("the replay's temporary file cannot be used: {error}"))
}
