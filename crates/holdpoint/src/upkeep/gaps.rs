//! The operator's word on whether a store has gone back in time.

use holdpoint_core::{Author, Channel, Gap, GapNotice};

use super::Upkeep;
use crate::Fault;
use crate::clock::now;
use crate::store::{Change, inspect};

impl Upkeep {
    /// What to tell the operator, if the store has been found to be in doubt.
    pub async fn doubt(&self) -> Result<Option<String>, Fault> {
        let doubt = inspect::doubt(&*self.0.open_to_read().await?).await;
        Ok(doubt.map(|gap| GapNotice::InDoubt(&gap.cause).to_string()))
    }

    /// Says that nothing was lost. Gives the doubt that this lifts, if there was one. Servers may be using the store.
    pub async fn confirm(&self, operator: String) -> Result<Option<Gap>, Fault> {
        self.change(Change::Confirm(Some(Author::new(operator, Channel::Cli)))).await
    }

    /// Says that commits were lost. Gives the doubt that this settles, if there was one. Servers may be using the store.
    pub async fn declare_rewound(&self, operator: String) -> Result<Option<Gap>, Fault> {
        self.change(Change::Declare(Author::new(operator, Channel::Cli))).await
    }

    async fn change(&self, change: Change) -> Result<Option<Gap>, Fault> {
        let store = self.0.open_beside_servers().await?;
        let doubt = store.standing().continuity.doubt.clone();
        let changed = store.change_standing(change, now()).await;
        store.close().await;
        Ok(changed.map(|()| doubt)?)
    }
}
