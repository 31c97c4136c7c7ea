//! Destroys the content of a thread's entries. Only an administrator or a retention period does, and an entry says so.

use futures_util::future::join_all;
use holdpoint_core::{Author, ThreadId, Timestamp};
use serde_json::json;

use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::Scope;
use crate::store::audit_chain::{RETENTION, UNSTORED_RETENTION};
use crate::store::{AuditRow, Store, StoreError, audit_trail};

/// Deletes a thread, unless that has been done, and erases what the audit trail has of its calls.
pub async fn erase(scope: &Scope, thread: ThreadId) -> Result<(), Fault> {
    scope.require_administrator()?;
    match scope.delete(thread).await {
        Ok(()) | Err(Fault::UnknownThread(_)) => {}
        Err(fault) => return Err(fault),
    }
    let store = &*scope.engine.store;
    erase_content(store, scope.tenant(), thread, Cause::Person(scope.author())).await?;
    Ok(store.scrub().await?)
}

/// Erases the entries of the deleted threads that have had no record since `limit`.
pub(crate) async fn erase_due(store: &dyn Store, limit: Timestamp, only_unstored: bool) -> Result<(), Fault> {
    loop {
        let due = audit_trail::deleted_before(store, limit, only_unstored).await?;
        if due.is_empty() {
            return Ok(());
        }
        // Together, so that they share a commit.
        let erased = join_all(
            due.iter().map(|(thread, tenant)| erase_if_due(store, tenant, *thread, limit, only_unstored)),
        )
        .await;
        store.scrub().await?;
        erased
            .into_iter()
            .filter(|erased| !matches!(erased, Err(Fault::Contended)))
            .try_for_each(|erased| erased)?;
    }
}

/// `deleted_threads` only says where to look, since whoever can write to the store can change it unseen.
async fn erase_if_due(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
    limit: Timestamp,
    only_unstored: bool,
) -> Result<(), Fault> {
    match audit_trail::content_age(store, tenant, thread).await? {
        Some(age) if age.newest < limit && (age.is_unstored || !only_unstored) => {
            let name = if only_unstored { UNSTORED_RETENTION } else { RETENTION };
            erase_content(store, tenant, thread, Cause::Setting { name, until: age.newest }).await
        }
        age => Ok(audit_trail::correct_deleted(store, tenant, thread, age).await?),
    }
}

#[derive(Clone, Copy)]
enum Cause<'a> {
    Person(&'a Author),
    /// Its entry says what it covers, so that it cannot excuse the loss of one that was hidden from it.
    Setting {
        name: &'static str,
        until: Timestamp,
    },
}

async fn erase_content(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
    cause: Cause<'_>,
) -> Result<(), Fault> {
    let (by, setting) = match cause {
        Cause::Person(by) => (Some(by), None),
        Cause::Setting { name, until } => (None, Some((name, until))),
    };
    let (latest, position) = match audit_trail::latest(store, tenant, thread).await? {
        None if by.is_some() => return Err(Fault::UnknownThread(thread)),
        latest => latest.unwrap_or_default(),
    };
    // An erasure covers the entries up to its time, and another node's clock may be ahead.
    let time = now().max(latest);
    let detail = setting.map(|(name, until)| json!({ "cause": name, "until": until }).to_string());
    let entry = store
        .signer()
        .sign(Some(tenant), AuditRow { detail, ..AuditRow::new(thread, position, time, "erase", by) });
    let until = setting.map_or(time, |(_, until)| until);
    audit_trail::erase(store, (tenant, thread, until), entry, by.is_none()).await.map_err(StoreError::into)
}
