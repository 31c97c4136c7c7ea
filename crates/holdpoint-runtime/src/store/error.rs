//! Why a store did not do what it was asked.

use crate::base::error::Fault;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StoreError {
    /// Another writer moved the thread on, took its lease, claimed one of the commit's names, or erased its base.
    /// Or the store's row of `continuity` has changed since the commit was worked out.
    #[error("another writer came first")]
    Conflict,
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Conflict => Self::Contended,
            StoreError::Failed(cause) => Self::Store(cause),
        }
    }
}
