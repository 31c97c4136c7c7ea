//! Finishes the upgrade from format 1: signs its entries, gives them their content, and adds the calls that it left out.
//! Since it reads every log once, it also counts the tokens of old replies, lists old responses, and notes whom each open hold waits for.
//!
//! A thread leaves the backlog in the transaction that writes its entries. So the work resumes after a crash, and
//! of several nodes that start together only one writes each thread's.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use holdpoint_core::{Definitions, Event, ThreadId};

use super::from_log;
use crate::base::error::Fault;
use crate::config::StoreLocation;
use crate::engine::{DefinitionCache, usage};
use crate::store::audit::KeyFile;
use crate::store::audit_trail::{self, StoredEntry};
use crate::store::{self, Access, AuditRow, HoldRow, Statement, Store, StoreError};

/// A transaction ends with the thread that takes it past either of these.
const MAX_STATEMENTS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// Opens a store to write to. Nothing else may write first, so that no migrated entry follows a new one.
pub(crate) async fn open_store(
    location: &StoreLocation,
    key: &KeyFile,
    access: Access,
) -> Result<Box<dyn Store>, Fault> {
    let store = store::open(location, key, access).await?;
    let cause = |fault| format!("its audit trail could not be upgraded: {fault}");
    fill_in(&*store)
        .await
        .map_err(|fault| Fault::Unopened { store: location.to_string(), cause: cause(fault) })?;
    Ok(store)
}

async fn fill_in(store: &dyn Store) -> Result<(), Fault> {
    let (definitions, mut done, mut shown) = (DefinitionCache::new(), 0, Instant::now());
    loop {
        let (mut guard, mut statements, mut bytes) = (None, Vec::new(), 0);
        for (thread, tenant) in audit_trail::backlog(store).await? {
            let finish = audit_trail::finish_backlog(thread, &tenant);
            // Every node begins with the same thread, so only one gets past the first statement.
            if guard.is_none() {
                guard = Some(finish)
            } else {
                statements.push(finish)
            }
            let (derived, others) = from_log_if_whole(store, &definitions, &tenant, thread).await?;
            statements.extend(others);
            for (number, row) in entries(store, &tenant, thread, derived).await? {
                bytes += row.content.as_ref().map_or(0, String::len);
                statements.push(write(store, &tenant, number, row));
            }
            done += 1;
            if statements.len() > MAX_STATEMENTS || bytes > MAX_BYTES {
                break;
            }
        }
        if guard.is_none() {
            return Ok(());
        }
        match store.transact(guard, statements).await {
            Ok(()) | Err(StoreError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
        if shown.elapsed() >= PROGRESS_INTERVAL {
            tracing::info!(threads = done, "the audit trail is being filled in from the logs");
            shown = Instant::now();
        }
    }
}

fn write(store: &dyn Store, tenant: &str, number: Option<i64>, row: AuditRow) -> Statement {
    let signed = store.signer().sign(Some(tenant), AuditRow { is_migrated: true, ..row });
    match number {
        Some(number) => signed.replace(number),
        None => signed.insert(),
    }
}

/// Each with the number that it had in format 1, if any.
async fn entries(
    store: &dyn Store,
    tenant: &str,
    thread: ThreadId,
    derived: Vec<AuditRow>,
) -> Result<Vec<(Option<i64>, AuditRow)>, Fault> {
    let mut old = audit_trail::unsigned(store, tenant, thread).await?;
    // What came before an erasure belongs to another log.
    let current = old.iter().rposition(|entry| entry.row.action == "erase").map_or(0, |index| index + 1);
    let mut new = Vec::new();
    for row in derived {
        let is_same = |StoredEntry { row: old, .. }: &&mut StoredEntry| {
            (old.position, old.time, old.hold) == (row.position, row.time, row.hold)
                && old.action == row.action
        };
        match old[current..].iter_mut().find(is_same) {
            Some(StoredEntry { row: old, .. }) => {
                (old.call, old.outcome, old.attempt) = (row.call, row.outcome, row.attempt);
                (old.detail, old.content) = (row.detail, row.content);
            }
            None => new.push((None, row)),
        }
    }
    Ok(old.into_iter().map(|entry| (Some(entry.number), entry.row)).chain(new).collect())
}

async fn from_log_if_whole(
    store: &dyn Store,
    definitions: &DefinitionCache,
    tenant: &str,
    thread: ThreadId,
) -> Result<(Vec<AuditRow>, Vec<Statement>), Fault> {
    match from_own_log(store, definitions, tenant, thread).await {
        Err(Fault::UnknownThread(_)) => Ok(Default::default()),
        Err(fault @ Fault::Damaged { .. }) => {
            tracing::error!("{fault}, so its audit entries have no content");
            Ok(Default::default())
        }
        derived => derived,
    }
}

async fn from_own_log(
    store: &dyn Store,
    cache: &DefinitionCache,
    tenant: &str,
    id: ThreadId,
) -> Result<(Vec<AuditRow>, Vec<Statement>), Fault> {
    let log = store::load(store, id).await?;
    let thread = store::replay(id, &log)?;
    if thread.header().tenant != tenant {
        return Ok(Default::default());
    }
    let setup_ids: BTreeSet<_> = log.iter().map(|record| &record.event).filter_map(Event::setup_id).collect();
    let mut definitions = Definitions::new();
    cache.complete(store, &mut definitions, id, setup_ids.into_iter().collect()).await?;
    let tokens = usage::of_log(&thread, &log, &definitions)?;
    let mut others: Vec<_> = tokens.iter().map(|row| store::add_usage(store.dialect(), row)).collect();
    others.extend(store::thread_texts::insert_whole(&thread).chain(store::runs::insert_whole(&thread)));
    let holds =
        thread.open_holds().filter(|hold| hold.id.thread() == id).filter_map(|hold| thread.hold(hold.id));
    others.extend(holds.map(|(hold, call)| HoldRow::of(&thread, hold, call).set_awaited()));
    Ok((from_log::derive(store, &thread, &log, &definitions).await?, others))
}
