//! Why a store did not do what it was asked.

use holdpoint_core::Amount;

use crate::base::error::Fault;
use crate::base::limits::Overload;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    /// Another writer moved the thread on, took its lease, claimed one of the commit's names, or erased its base.
    /// Or the store's row of `continuity` has changed since the commit was worked out.
    #[error("another writer came first")]
    Conflict,
    /// The commit's caller has as many open holds as this limit allows.
    #[error("the caller has too many open holds")]
    TooManyHolds(u32),
    /// These accounts, by their place in the commit, have only this much left.
    #[error("a budget is spent")]
    Overspent(Vec<(usize, Amount)>),
    /// The shared grants are not as the commit took them to be.
    #[error("the grants have changed")]
    GrantsChanged,
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Conflict | StoreError::GrantsChanged => Self::Contended,
            StoreError::Overspent(_) => {
                Self::Invalid("a call that this would set going does not fit its budget".into())
            }
            StoreError::TooManyHolds(limit) => Self::Overloaded(Overload::Holds(limit)),
            StoreError::Failed(cause) => Self::Store(cause),
        }
    }
}
