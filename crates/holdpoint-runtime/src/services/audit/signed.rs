//! The trail as it was signed: entries, oldest first, each seal before the entries that it lists.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::{Stream, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sealer;
use crate::base::caller::Purpose;
use crate::base::error::Fault;
use crate::engine::{Engine, Scope};
use crate::store::audit::{KeyFile, PublicKey, Seal};
use crate::store::audit_chain::{self, Range, SignedEntry};
use crate::store::{Store, audit_trail};

/// One line of a signed export.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Line {
    Seal { seal: String },
    Entry(SignedEntry),
}

/// The latest seal of a chain. Whoever keeps it can show later that the trail had all the entries up to it.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "AuditCheckpoint")]
pub struct Checkpoint {
    /// Null for the chain of the entries about the whole store.
    pub tenant: Option<String>,
    /// The id of the last entry that it covers.
    pub last_id: i64,
    /// A compact JWS.
    pub seal: String,
}

/// The tenant's whole trail. It is sealed first.
pub async fn export(scope: &Scope) -> Result<impl Stream<Item = Result<Line, Fault>> + Send + use<>, Fault> {
    scope.require(Purpose::Audit)?;
    let lines = Lines::new(Some(scope.tenant().into()), sealer::seal(&*scope.engine.store).await?);
    Ok(stream::try_unfold(
        (scope.engine.clone(), lines),
        async |(engine, mut lines): (Arc<Engine>, Lines)| {
            Ok(lines.next(&*engine.store).await?.map(|line| (line, (engine, lines))))
        },
    ))
}

/// Those of the tenant's chain and of the store's own, which are sealed first.
pub async fn checkpoints(scope: &Scope) -> Result<Vec<Checkpoint>, Fault> {
    scope.require(Purpose::Audit)?;
    let store = &*scope.engine.store;
    sealer::seal(store).await?;
    let own = Checkpoint::read(store, Some(scope.tenant())).await?;
    Ok(own.into_iter().chain(Checkpoint::read(store, None).await?).collect())
}

pub fn signing_key(scope: &Scope) -> PublicKey {
    scope.engine.store.signer().public_key()
}

/// The keys that this node knows from its own files. The store has no say in them.
pub fn public_keys(scope: &Scope) -> Result<Vec<PublicKey>, Fault> {
    scope.require(Purpose::Audit)?;
    let boot = &scope.engine.boot;
    let (own, file) = (signing_key(scope), KeyFile::of(&boot.store, boot.audit_key_file.as_deref()));
    let others = file.public_keys()?.into_iter().filter(|key| *key != own);
    Ok([own].into_iter().chain(others).collect())
}

impl Checkpoint {
    pub(crate) async fn read(store: &dyn Store, tenant: Option<&str>) -> Result<Option<Self>, Fault> {
        let Some(seal) = audit_chain::last_seal(store, tenant).await? else { return Ok(None) };
        let damaged = || Fault::Store("its last seal is damaged; run `holdpoint store verify`".into());
        let (opened, _) = Seal::open(&seal).ok_or_else(damaged)?;
        Ok(Some(Self { last_id: opened.last(), tenant: opened.tenant, seal }))
    }
}

pub(super) struct Lines {
    unread_seals: Option<Range>,
    unread_entries: Range,
    seals: VecDeque<(i64, String)>,
    entries: VecDeque<SignedEntry>,
}

impl Lines {
    /// Without a tenant, those of all.
    pub(super) fn new(tenant: Option<String>, up_to: i64) -> Self {
        let (range, (seals, entries)) = (Range { tenant, after: None, up_to }, Default::default());
        Self { unread_seals: Some(range.clone()), unread_entries: range, seals, entries }
    }

    pub(super) async fn next(&mut self, store: &dyn Store) -> Result<Option<Line>, Fault> {
        if let Some(range) = self.unread_seals.as_mut().filter(|_| self.seals.is_empty()) {
            self.seals = range.next_seals(store).await?.into();
            self.unread_seals.take_if(|_| self.seals.is_empty());
        }
        if self.entries.is_empty() {
            let mut entries = self.unread_entries.next_entries(store).await?;
            add_erasures(store, &mut entries).await?;
            self.entries = entries.into();
        }
        let next_id = self.entries.front().map_or(i64::MAX, |entry| entry.id);
        if let Some((_, seal)) = self.seals.pop_front_if(|(first, _)| *first <= next_id) {
            return Ok(Some(Line::Seal { seal }));
        }
        let Some(mut entry) = self.entries.pop_front() else { return Ok(None) };
        if std::mem::take(&mut entry.is_large) {
            entry.content = audit_trail::content(store, entry.id).await?;
            // It may have been erased just now.
            entry.salt.take_if(|_| entry.content.is_none());
            add_erasures(store, std::slice::from_mut(&mut entry)).await?;
        }
        Ok(Some(Line::Entry(entry)))
    }
}

async fn add_erasures(store: &dyn Store, entries: &mut [SignedEntry]) -> Result<(), Fault> {
    let lacks_content = |entry: &&mut SignedEntry| {
        entry.text("digest").is_some() && entry.content.is_none() && !entry.is_large
    };
    let blank: Vec<_> = entries.iter_mut().filter(lacks_content).collect();
    let threads = blank.iter().filter_map(|entry| entry.text("thread")?.parse().ok()).collect();
    let erasures = audit_chain::erasures(store, threads).await?;
    for entry in blank {
        entry.erased_by = erasures.iter().rfind(|erasure| erasure.erases(entry)).cloned().map(Box::new);
    }
    Ok(())
}
