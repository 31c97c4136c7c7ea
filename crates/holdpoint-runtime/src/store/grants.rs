//! The index of grants. It lists them, and for those that threads share it also has a copy and counts the uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{Digest, Event, Grant, HoldId, Record, Thread, ThreadId, Timestamp};
use serde::Serialize;

use super::error::StoreError;
use super::query::Reach;
use super::sql::Statement;
use super::tables::Tables;

/// What one commit does to the index, and what it needs of it.
#[derive(Debug, Default)]
pub(crate) struct GrantChanges {
    /// Present if some of its thread's grants may have ended: those that have not.
    pub(super) kept: Option<Vec<HoldId>>,
    pub(super) added: Vec<GrantRow>,
    /// The shared grants that it rests on, each with how many more uses it takes. It is refused if one is gone or used up.
    pub(super) used: BTreeMap<HoldId, u32>,
    /// The scopes under which it opens holds. It is refused if its thread's owner has a shared grant in one.
    pub(crate) unexpected: Vec<Digest>,
    /// The scopes of all the shared grants that it could bear on.
    pub(crate) scopes: Vec<Digest>,
}

#[derive(Debug, Serialize)]
pub(super) struct GrantRow {
    pub(super) id: HoldId,
    pub(super) scope: Digest,
    pub(super) expires_at: Option<Timestamp>,
    pub(super) uses: Option<u32>,
    /// The grant as JSON, if it is shared.
    pub(super) body: Option<String>,
}

impl GrantChanges {
    /// `records` are the last that were folded into `thread`.
    pub(super) fn of(thread: &Thread, records: &[Arc<Record>]) -> Self {
        let mut changes = Self::default();
        let in_force = || thread.grants().iter().filter(|_| !thread.is_moved());
        let is_shared = |id: HoldId| in_force().all(|own| own.hold != id || own.is_shared());
        let mut may_have_ended = false;
        // What precedes a fork or an import was done elsewhere.
        let own = records
            .len()
            .min((thread.position() - thread.start().max(thread.imported_at().saturating_sub(1))) as usize);
        for record in &records[records.len() - own..] {
            match &record.event {
                Event::GrantMade { hold, .. } => {
                    changes.added.extend(in_force().filter(|grant| grant.hold == *hold).map(GrantRow::of));
                    may_have_ended = true;
                }
                Event::GrantRevoked { .. }
                | Event::GrantVoided { .. }
                | Event::StoreRewound(_)
                | Event::Moved { .. }
                | Event::Imported { .. } => {
                    may_have_ended = true;
                }
                Event::GrantUsed { hold, .. } if is_shared(*hold) => {
                    *changes.used.entry(*hold).or_default() += 1
                }
                Event::CallDispatched { call, .. } => {
                    let grant = thread.call(*call).and_then(|call| call.grant).filter(|&id| is_shared(id));
                    grant.into_iter().for_each(|id| _ = changes.used.entry(id).or_default());
                }
                Event::HoldOpened { terms, .. } => {
                    changes.scopes.extend(terms.grant.map(|offer| offer.scope))
                }
                _ => {}
            }
        }
        changes.scopes.sort();
        changes.scopes.dedup();
        changes.kept = may_have_ended.then(|| in_force().map(|grant| grant.hold).collect());
        changes
    }
}

impl GrantRow {
    pub(super) fn of(grant: &Grant) -> Self {
        let body = grant.is_shared().then(|| serde_json::to_string(grant).expect("it has only string keys"));
        Self { id: grant.hold, scope: grant.scope, expires_at: grant.expires(), uses: grant.uses(), body }
    }
}

/// The grants in one scope that an owner's threads share, oldest first. One that cannot be read covers nothing.
pub(crate) async fn shared(
    store: &dyn Tables,
    (tenant, owner, scope): (&str, &str, Digest),
    now: Timestamp,
) -> Result<Vec<Grant>, StoreError> {
    let sql = "SELECT body, used FROM grants
        WHERE tenant = $1 AND owner = $2 AND scope = $3 AND body IS NOT NULL AND expires_at > $4 ORDER BY id";
    let rows = store.select(Statement::new(sql).bind(tenant).bind(owner).bind(scope).bind(now)).await?;
    let read = |(body, used): (String, u32)| {
        let mut grant: Grant = serde_json::from_str(&body).ok()?;
        grant.used = used;
        Some(grant)
    };
    Ok(rows.tuples()?.into_iter().filter_map(read).collect())
}

/// The next few grants that may be in force, by descending id, each with its count of uses if it is shared.
pub(crate) async fn list(
    store: &dyn Tables,
    reach: &Reach,
    after: Option<HoldId>,
    now: Timestamp,
) -> Result<Vec<(HoldId, u32)>, StoreError> {
    let statement = Statement::new("SELECT id, used FROM grants")
        .and("tenant = ?", [&reach.tenant])
        .and("(expires_at IS NULL OR expires_at > ?) AND (uses IS NULL OR used < uses)", [now])
        .filter("owner = ?", reach.owner.as_ref())
        .filter("id < ?", after);
    store.select(statement.page("id DESC", 128)).await?.tuples()
}

/// How many calls a shared grant has covered, unless it is gone.
pub(crate) async fn uses(store: &dyn Tables, id: HoldId) -> Result<Option<u32>, StoreError> {
    let rows = store.select(Statement::new("SELECT id, used FROM grants WHERE id = $1").bind(id)).await?;
    Ok(rows.tuples::<(HoldId, u32)>()?.pop().map(|(_, used)| used))
}

/// The next few threads of all tenants that have a grant which ends by time, and has yet to.
pub(crate) async fn threads_after(
    store: &dyn Tables,
    last: Option<ThreadId>,
    now: Timestamp,
) -> Result<Vec<ThreadId>, StoreError> {
    let sql =
        "SELECT DISTINCT thread FROM grants WHERE thread > $1 AND expires_at > $2 ORDER BY thread LIMIT 64";
    let last = last.map(|thread| thread.to_string()).unwrap_or_default();
    store.select(Statement::new(sql).bind(last).bind(now)).await?.column()
}

/// Removes some of the grants that have expired, and says whether there were any.
pub(crate) async fn remove_expired(store: &dyn Tables, before: Timestamp) -> Result<bool, StoreError> {
    let find = "SELECT id FROM grants WHERE expires_at < $1 LIMIT 1";
    let remove = "DELETE FROM grants WHERE id IN (SELECT id FROM grants WHERE expires_at < $1 LIMIT 256)";
    store.execute_if_any(Statement::new(find).bind(before), Statement::new(remove).bind(before)).await
}
