//! What budgets have been spent on. An *account* is one budget's total for one key.
//!
//! A commit takes the charges that have left the window off that total, so a check costs the same however many are in it.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::{Amount, CallId, Charge, Policy, Position, Reservation, Thread, Timestamp};
use serde::Serialize;

use super::error::StoreError;
use super::sql::Statement;
use super::tables::Tables;

/// What one commit does to one account. It is refused if it adds charges, and they do not all fit.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct AccountChange {
    pub(crate) name: String,
    pub(crate) key: String,
    pub(super) max: Amount,
    /// Charges at or before this have left the window.
    pub(super) since: Timestamp,
    /// When the charges that it adds will have.
    pub(super) ends_at: Timestamp,
    pub(super) removed: Vec<ChargeRow>,
    pub(super) added: Vec<ChargeRow>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct ChargeRow {
    pub(super) call: CallId,
    pub(super) time: Timestamp,
    pub(super) amount: Amount,
}

/// What a thread's records after `position` do. They come in one order, so two commits never wait for each other.
pub(super) fn changes(thread: &Thread, position: Position) -> Vec<AccountChange> {
    let (mut accounts, now) = (BTreeMap::new(), thread.updated());
    for (call, before, after) in thread.reservations_since(position) {
        for (reservation, is_added) in [(before, false), (after, true)] {
            let Some(Reservation { at, charges }) = reservation else { continue };
            for Charge { budget, key, amount, max, per } in charges {
                let account = accounts.entry((budget, key)).or_insert_with(|| AccountChange {
                    name: budget.clone(),
                    key: key.clone(),
                    max: *max,
                    // Only a charge that is made now knows the window.
                    since: Timestamp(i64::MIN),
                    ends_at: now,
                    removed: Vec::new(),
                    added: Vec::new(),
                });
                let row = ChargeRow { call, time: *at, amount: *amount };
                if is_added {
                    (account.max, account.since, account.ends_at) =
                        (*max, start_of(*per, now), now.after(*per));
                    account.added.push(row);
                } else {
                    account.removed.push(row);
                }
            }
        }
    }
    accounts.into_values().collect()
}

fn start_of(window: Duration, now: Timestamp) -> Timestamp {
    Timestamp(now.0.saturating_sub(window.as_millis().try_into().unwrap_or(i64::MAX)))
}

/// The keys of a budget that have spent most, each with what it has spent in the window.
pub(crate) async fn spent(
    store: &dyn Tables,
    (tenant, name, key): (&str, &str, Option<&str>),
    (window, now): (Duration, Timestamp),
    limit: u32,
) -> Result<Vec<(String, Amount)>, StoreError> {
    // Neither database's `sum` is exact on text, so equal amounts are only counted there.
    let sql = "SELECT a.key, a.total, c.amount, count(c.amount) FROM (
            SELECT key, total FROM budgets b WHERE tenant = $1 AND name = $2 AND key = coalesce($3, key)
                AND EXISTS (SELECT 1 FROM charges WHERE tenant = $1 AND name = $2 AND key = b.key AND time > $4)
            ORDER BY CAST(total AS double precision) DESC, key LIMIT $5
        ) a LEFT JOIN charges c ON c.tenant = $1 AND c.name = $2 AND c.key = a.key AND c.time <= $4
        GROUP BY a.key, a.total, c.amount";
    let statement =
        Statement::new(sql).bind(tenant).bind(name).bind(key).bind(start_of(window, now)).bind(limit);
    let mut totals = BTreeMap::new();
    for (key, total, expired, count) in
        store.select(statement).await?.tuples::<(String, Amount, Option<Amount>, i64)>()?
    {
        *totals.entry(key).or_insert(total) -= expired.unwrap_or_default() * Amount::from(count);
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, spent)| -*spent);
    Ok(totals)
}

/// Removes the accounts that have had nothing in their window since `before`.
pub(crate) async fn remove_ended(
    store: &dyn Tables,
    policy: &Policy,
    before: Timestamp,
) -> Result<(), StoreError> {
    let find = || Statement::new("SELECT name FROM budgets WHERE ends_at < $1 LIMIT 1").bind(before);
    // A window may have been made longer since an account's last charge.
    let extend = "UPDATE budgets SET ends_at = $1 WHERE name = $2 AND ends_at < $3 AND EXISTS (
        SELECT 1 FROM charges c WHERE c.tenant = budgets.tenant AND c.name = $2 AND c.key = budgets.key AND time > $4
    )";
    for (rule, budget) in policy.rules.iter().filter_map(|rule| Some((rule, rule.budget.as_ref()?))) {
        let statement = Statement::new(extend).bind(before.after(budget.per)).bind(rule.label()).bind(before);
        store.execute_if_any(find(), statement.bind(start_of(budget.per, before))).await?;
    }
    let remove = "DELETE FROM budgets WHERE ends_at < $1
        AND (tenant, name, key) IN (SELECT tenant, name, key FROM budgets WHERE ends_at < $1 LIMIT 256)";
    while store.execute_if_any(find(), Statement::new(remove).bind(before)).await? {}
    Ok(())
}
