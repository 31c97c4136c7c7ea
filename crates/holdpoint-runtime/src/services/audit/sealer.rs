//! Seals new entries in batches, off the path of commits. Any node seals any node's entries.
//!
//! A seal vouches only for which entries there are. Each entry has its writer's signature, so one that was made or
//! changed by hand fails to verify whether or not it has been sealed since.

use std::sync::{Arc, Weak};
use std::time::Duration;

use holdpoint_core::Timestamp;
use tokio::sync::watch;

use crate::base::clock::now;
use crate::engine::{Engine, Stage};
use crate::store::audit::{Seal, fingerprint};
use crate::store::{Store, StoreError, audit_chain};

/// How long entries gather for one seal.
const GATHER: Duration = Duration::from_secs(1);

/// For an entry whose commit was slow, and for a store that failed.
const SECOND_LOOK: Duration = Duration::from_secs(5);

/// For the entries of a node that has died, and of commands such as `store confirm`.
const IDLE_LOOK: Duration = Duration::from_secs(60);

/// A stop does not wait longer for a database that is away.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) fn start(engine: &Arc<Engine>) {
    tokio::spawn(seal_forever(Arc::downgrade(engine), engine.store.signer().new_entries.subscribe()));
}

pub(crate) async fn finish(store: &dyn Store) {
    let _ = tokio::time::timeout(CLOSING_TIMEOUT, seal(store)).await;
}

async fn seal_forever(engine: Weak<Engine>, mut new_entries: watch::Receiver<()>) {
    let mut is_busy = false;
    loop {
        let Some(engine) = engine.upgrade().filter(|engine| !engine.stop.has_reached(Stage::Ending)) else {
            return;
        };
        // Whatever else uses the store reports that it is away.
        let has_failed = seal(&*engine.store).await.is_err();
        drop(engine);
        let pause = if is_busy || has_failed { SECOND_LOOK } else { IDLE_LOOK };
        is_busy = tokio::time::timeout(pause, new_entries.changed()).await.is_ok();
        if is_busy {
            tokio::time::sleep(GATHER).await;
            new_entries.mark_unchanged();
        }
    }
}

/// Seals every entry that was committed before it was called, and gives the number up to which all are sealed.
pub(super) async fn seal(store: &dyn Store) -> Result<i64, StoreError> {
    let mut sealed = audit_chain::sealed_up_to(store).await?;
    if audit_chain::last_number(store).await? <= sealed {
        return Ok(sealed);
    }
    let settled = audit_chain::settled_number(store).await?;
    while sealed < settled {
        let result = seal_batch(store, sealed, settled).await;
        let before = std::mem::replace(&mut sealed, audit_chain::sealed_up_to(store).await?);
        match result {
            // Another node came first.
            Ok(()) | Err(StoreError::Conflict) if sealed > before => {}
            Err(error @ StoreError::Failed(_)) => return Err(error),
            _ => {
                return Err(StoreError::Failed(
                    "its audit trail cannot be sealed; run `holdpoint store verify`".into(),
                ));
            }
        }
    }
    Ok(sealed)
}

/// Nodes that begin after the same entry both make a seal that begins with the next, and only one can store that.
async fn seal_batch(store: &dyn Store, after: i64, up_to: i64) -> Result<(), StoreError> {
    let mut seals: Vec<Seal> = Vec::new();
    for (number, tenant, signature) in audit_chain::signatures(store, after, up_to).await? {
        let seal = match seals.iter().position(|seal| seal.tenant == tenant) {
            Some(index) => &mut seals[index],
            None => seals.push_mut(next_seal(store, tenant).await?),
        };
        seal.entries.push((number, fingerprint(&signature.unwrap_or_default())));
    }
    let signer = store.signer();
    let mut inserts: Vec<_> =
        seals.iter().map(|seal| audit_chain::add_seal(seal, signer.sign_seal(seal))).collect();
    let guard = (!inserts.is_empty()).then(|| inserts.remove(0)).ok_or(StoreError::Conflict)?;
    store.transact(Some(guard), inserts).await?;
    seals.into_iter().for_each(|seal| signer.note_seal(seal));
    Ok(())
}

async fn next_seal(store: &dyn Store, tenant: Option<String>) -> Result<Seal, StoreError> {
    let last = audit_chain::last_seal(store, tenant.as_deref()).await?;
    let earliest =
        last.as_deref().and_then(Seal::open).map(|(last, _)| Timestamp(last.time.0.saturating_add(1)));
    let (time, previous) = (now().max(earliest.unwrap_or_default()), last.as_deref().map(fingerprint));
    Ok(Seal { tenant, time, previous, entries: Vec::new() })
}
