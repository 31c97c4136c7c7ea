//! Fetches pinned definitions, and keeps the recent ones with their compiled schemas.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use futures_util::future::{BoxFuture, try_join_all};
use holdpoint_core::{Definitions, Digest, Manifest, Pinned, Setup, ThreadId, weight};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Fault;
use crate::base::limits::Cache;
use crate::store::Store;

/// For all of them together, as they weigh.
const MAX_CACHED_BYTES: u64 = 16 << 20;

pub(crate) struct DefinitionCache(Cache<Setup>);

impl DefinitionCache {
    pub(crate) fn new() -> Self {
        Self(Cache::new(MAX_CACHED_BYTES))
    }

    pub(super) fn remember(&self, setup: &Setup) {
        if self.0.get(setup.digest()).is_none() {
            // Each is kept both as text and parsed.
            let bytes = setup.stored().map(|(_, json)| json.len() + weight(json.as_bytes())).sum();
            self.0.insert(setup.digest(), setup.clone(), bytes);
        }
    }

    /// The same setup, with its schemas compiled if it has been used before.
    pub(super) fn share(&self, setup: Setup) -> Setup {
        self.remember(&setup);
        self.0.get(setup.digest()).unwrap_or(setup)
    }

    /// Adds those of a thread's setups that `definitions` lacks.
    pub(crate) async fn complete(
        &self,
        store: &dyn Store,
        definitions: &mut Definitions,
        thread: ThreadId,
        setup_ids: Vec<Digest>,
    ) -> Result<(), Fault> {
        for setup_id in setup_ids {
            if let Entry::Vacant(entry) = definitions.entry(setup_id) {
                entry.insert(match self.0.get(setup_id) {
                    Some(setup) => setup,
                    None => self.fetch_setup(store, thread, setup_id).await?,
                });
            }
        }
        Ok(())
    }

    /// It is boxed, since every follower would otherwise carry room for it.
    fn fetch_setup<'a>(
        &'a self,
        store: &'a dyn Store,
        thread: ThreadId,
        digest: Digest,
    ) -> BoxFuture<'a, Result<Setup, Fault>> {
        Box::pin(async move {
            let manifest: Pinned<Manifest> = fetch(store, thread, digest).await?;
            let toolboxes: BTreeSet<_> = manifest.members.values().map(|member| member.toolbox).collect();
            let toolboxes = toolboxes.into_iter().map(|digest| fetch(store, thread, digest));
            let setup = Setup::new(manifest, try_join_all(toolboxes).await?);
            setup.inspect(|setup| self.remember(setup)).map_err(|problem| Fault::Damaged { thread, problem })
        })
    }
}

async fn fetch<T: Serialize + DeserializeOwned>(
    store: &dyn Store,
    thread: ThreadId,
    digest: Digest,
) -> Result<Pinned<T>, Fault> {
    let json = store.definition(digest).await?;
    let pinned =
        json.and_then(|json| Pinned::<T>::from_json(&json).ok()).filter(|pinned| pinned.digest() == digest);
    pinned.ok_or_else(|| Fault::Damaged {
        thread,
        problem: format!("its definition {digest} is missing or damaged"),
    })
}
