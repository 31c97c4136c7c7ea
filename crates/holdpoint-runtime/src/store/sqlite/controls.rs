//! A commit's part in the budgets and grants that threads share.

use holdpoint_core::Amount;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use crate::store::budgets::AccountChange;
use crate::store::commit::Commit;
use crate::store::error::StoreError;

/// Why the commit must be refused, if it must. It changes nothing that the commit brings.
pub(super) fn check(db: &Connection, commit: &Commit) -> Result<Option<StoreError>> {
    for scope in &commit.grants.unexpected {
        let sql = "SELECT 1 FROM grants WHERE tenant = ? AND owner = ? AND scope = ? AND body IS NOT NULL AND expires_at > ?";
        if db.prepare_cached(sql)?.exists(params![
            commit.tenant,
            commit.owner,
            scope.to_string(),
            commit.time.0
        ])? {
            return Ok(Some(StoreError::GrantsChanged));
        }
    }
    for (id, count) in &commit.grants.used {
        let sql = "SELECT 1 FROM grants WHERE id = ? AND (uses IS NULL OR used + ? <= uses)";
        if !db.prepare_cached(sql)?.exists(params![id.to_string(), count])? {
            return Ok(Some(StoreError::GrantsChanged));
        }
    }
    let mut overspent = Vec::new();
    for (index, account) in
        commit.accounts.iter().enumerate().filter(|(_, account)| !account.added.is_empty())
    {
        let left = account.max - total_of_others(db, &commit.tenant, account)?;
        if account.added.iter().map(|charge| charge.amount).sum::<Amount>() > left {
            overspent.push((index, left));
        }
    }
    Ok((!overspent.is_empty()).then_some(StoreError::Overspent(overspent)))
}

pub(super) fn write(db: &Connection, commit: &Commit) -> Result<()> {
    let (tenant, thread) = (&commit.tenant, commit.thread.to_string());
    for account @ AccountChange { name, key, .. } in &commit.accounts {
        let mut total = total_of_others(db, tenant, account)?;
        for charge in &account.removed {
            db.prepare_cached(
                "DELETE FROM charges WHERE tenant = ? AND name = ? AND key = ? AND time = ? AND call = ?",
            )?
            .execute(params![tenant, name, key, charge.time.0, charge.call.to_string()])?;
        }
        for charge in &account.added {
            let (call, amount) = (charge.call.to_string(), charge.amount.to_string());
            db.prepare_cached("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
                tenant,
                name,
                key,
                charge.time.0,
                call,
                amount
            ])?;
            total += charge.amount;
        }
        let sql = "INSERT INTO budgets VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET total = excluded.total, ends_at = max(ends_at, excluded.ends_at)";
        db.prepare_cached(sql)?.execute(params![tenant, name, key, total.to_string(), account.ends_at.0])?;
    }
    for (id, count) in commit.grants.used.iter().filter(|(_, count)| **count > 0) {
        db.prepare_cached("UPDATE grants SET used = used + ? WHERE id = ?")?
            .execute(params![count, id.to_string()])?;
    }
    if let Some(kept) = &commit.grants.kept {
        let sql = "DELETE FROM grants WHERE thread = ? AND id NOT IN (SELECT value FROM json_each(?))";
        db.prepare_cached(sql)?.execute([&thread, &serde_json::json!(kept).to_string()])?;
    }
    for grant in &commit.grants.added {
        let (id, scope, expires_at) =
            (grant.id.to_string(), grant.scope.to_string(), grant.expires_at.map(|time| time.0));
        db.prepare_cached("INSERT OR IGNORE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?)")?
            .execute(params![id, tenant, thread, commit.owner, scope, expires_at, grant.uses, grant.body])?;
    }
    Ok(())
}

/// An account's total less the charges that the commit removes. Those that have left the window go for good.
fn total_of_others(db: &Connection, tenant: &str, account: &AccountChange) -> Result<Amount> {
    let AccountChange { name, key, since, .. } = account;
    let mut select =
        db.prepare_cached("SELECT total FROM budgets WHERE tenant = ? AND name = ? AND key = ?")?;
    let mut total = select.query_row([tenant, name, key], amount).optional()?.unwrap_or_default();
    let window = params![tenant, name, key, since.0];
    let mut select = db.prepare_cached(
        "SELECT amount FROM charges WHERE tenant = ? AND name = ? AND key = ? AND time <= ?",
    )?;
    let mut expired = select.query_map(window, amount)?.peekable();
    if expired.peek().is_some() {
        total -= expired.sum::<Result<Amount>>()?;
        db.prepare_cached("DELETE FROM charges WHERE tenant = ? AND name = ? AND key = ? AND time <= ?")?
            .execute(window)?;
        db.prepare_cached("UPDATE budgets SET total = ? WHERE tenant = ? AND name = ? AND key = ?")?
            .execute([&total.to_string(), tenant, name, key])?;
    }
    for charge in &account.removed {
        let sql =
            "SELECT amount FROM charges WHERE tenant = ? AND name = ? AND key = ? AND time = ? AND call = ?";
        let place = params![tenant, name, key, charge.time.0, charge.call.to_string()];
        total -= db.prepare_cached(sql)?.query_row(place, amount).optional()?.unwrap_or_default();
    }
    Ok(total)
}

fn amount(row: &Row<'_>) -> Result<Amount> {
    let parsed = row.get_ref(0)?.as_str()?.parse();
    parsed.map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error)))
}
