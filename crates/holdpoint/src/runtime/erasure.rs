//! The one way in which a thread is erased, whoever asks.

use holdpoint_core::FORMAT;

use super::Runtime;
use crate::Fault;
use crate::store::{Erasure, Footprint, StoreError};

impl Runtime {
    /// Tells listeners of the holds that go with it. It reads no log, so a damaged thread goes the same way.
    ///
    /// It is [`Fault::Contended`] if the thread moves on meanwhile, or has not the length that is expected.
    pub(super) async fn erase_thread(&self, mut erasure: Erasure) -> Result<(), Fault> {
        let thread = erasure.thread;
        let is_in_reach = |found: &Footprint| {
            erasure.by.as_ref().is_none_or(|(_, reach)| reach.covers(&found.tenant, &found.owner))
        };
        let Footprint { tenant, owner, length, format, open_holds } =
            self.store.footprint(thread).await?.filter(is_in_reach).ok_or(Fault::UnknownThread(thread))?;
        if format > FORMAT {
            return Err(Fault::Newer { thread, format });
        }
        erasure.expected.get_or_insert(length);
        self.store.erase(erasure).await.inspect_err(|error| {
            // It may have been erased all the same.
            if matches!(error, StoreError::Failed(_)) && !open_holds.is_empty() {
                self.announce_doubt();
            }
        })?;
        self.announce(&tenant, &owner, open_holds);
        Ok(())
    }
}
