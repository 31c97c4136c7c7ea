//! Fetches pinned definitions, and keeps the recent ones with their compiled schemas.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use futures_util::future::try_join_all;
use holdpoint_core::{Definitions, Digest, Manifest, Pinned, Setup, ThreadId, weight};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Fault;
use crate::base::limits::Cache;
use crate::store::Store;

/// For all of them together, as they weigh.
const MAX_CACHED_BYTES: u64 = 16 << 20;

pub(super) struct DefinitionCache(Cache<Setup>);

impl DefinitionCache {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_CACHED_BYTES))
    }

    pub(super) fn remember(&self, setup: &Setup) {
        if self.0.get(setup.digest()).is_none() {
            // Each is kept both as text and parsed.
            let bytes = setup.stored().map(|(_, json)| json.len() + weight(json.as_bytes())).sum();
            self.0.insert(setup.digest(), setup.clone(), bytes);
        }
    }

    /// Adds those of a thread's setups that `definitions` lacks.
    pub(super) async fn complete(
        &self,
        store: &dyn Store,
        definitions: &mut Definitions,
        thread: ThreadId,
        setup_ids: Vec<Digest>,
    ) -> Result<(), Fault> {
        for setup_id in setup_ids {
            if let Entry::Vacant(entry) = definitions.entry(setup_id) {
                entry.insert(self.setup(store, thread, setup_id).await?);
            }
        }
        Ok(())
    }

    async fn setup(&self, store: &dyn Store, thread: ThreadId, digest: Digest) -> Result<Setup, Fault> {
        if let Some(setup) = self.0.get(digest) {
            return Ok(setup);
        }
        // Every follower would otherwise carry room for this.
        Box::pin(self.fetch_setup(store, thread, digest)).await
    }

    async fn fetch_setup(&self, store: &dyn Store, thread: ThreadId, digest: Digest) -> Result<Setup, Fault> {
        let manifest: Pinned<Manifest> = fetch(store, thread, digest).await?;
        let toolboxes: BTreeSet<_> = manifest.members.values().map(|member| member.toolbox).collect();
        let toolboxes =
            try_join_all(toolboxes.into_iter().map(|digest| fetch(store, thread, digest))).await?;
        let setup = Setup::new(manifest, toolboxes).map_err(|problem| Fault::Damaged { thread, problem })?;
        self.remember(&setup);
        Ok(setup)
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
