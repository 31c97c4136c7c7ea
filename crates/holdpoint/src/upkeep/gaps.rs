//! The operator's word on whether a store has gone back in time.

use holdpoint_core::{Author, Channel, GapNotice};

use super::Upkeep;
use crate::Fault;
use crate::clock::now;
use crate::store::{Change, Store, inspect};

impl Upkeep {
    /// What to tell the operator, if the store has been found to be in doubt.
    pub async fn doubt(&self) -> Result<Option<String>, Fault> {
        let doubt = inspect::doubt(&*self.0.open_to_read().await?).await;
        Ok(doubt.map(|gap| GapNotice::StoreInDoubt(&gap.cause).to_string()))
    }

    /// Says that nothing was lost, and tells the operator what follows. Servers may be using the store.
    pub async fn confirm(&self, operator: String) -> Result<&'static str, Fault> {
        let store = self.0.open_beside_servers().await?;
        let standing = store.standing();
        commit(&*store, Change::Confirm(Some(Author::new(operator, Channel::Cli)))).await?;
        Ok(match (&standing.continuity.doubt, standing.unswept()) {
            (Some(_), _) => "is confirmed. The turns that waited go on, and their approved calls are sent.",
            (None, Some(_)) => "has certainly gone back in time, so it cannot be confirmed.",
            (None, None) => "is not in doubt, so there is nothing to confirm.",
        })
    }

    /// Says that commits were lost, and tells the operator what follows. Servers may be using the store.
    pub async fn declare_rewound(&self, operator: String) -> Result<&'static str, Fault> {
        let store = self.0.open_beside_servers().await?;
        // A store that nobody serves may be a snapshot that was taken while it was in doubt.
        let settles_doubt = store.standing().continuity.doubt.is_some() && store.is_served().await?;
        commit(&*store, Change::Declare { by: Author::new(operator, Channel::Cli), settles_doubt }).await?;
        Ok(if settles_doubt {
            "is rewound. Each call that was open or due when the doubt arose gets an unknown outcome."
        } else {
            "is rewound. Each call that is open or due gets an unknown outcome."
        })
    }
}

async fn commit(store: &dyn Store, change: Change) -> Result<(), Fault> {
    let changed = store.change_standing(change, now()).await;
    store.close().await;
    Ok(changed?)
}
