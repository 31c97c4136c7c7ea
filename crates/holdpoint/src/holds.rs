//! Finds holds.

use holdpoint_runtime::base::error::Error;
use holdpoint_runtime::store::HoldQuery;
use holdpoint_runtime::views::{Hold, HoldId, HoldStatus, ThreadId};

use crate::holdpoint::Holdpoint;

const DEFAULT_LIMIT: u32 = 100;

/// Which holds to [list](Holdpoint::holds).
#[derive(Clone, Debug)]
#[must_use]
pub struct HoldFilter(HoldQuery);

impl HoldFilter {
    /// Every hold.
    pub fn all() -> Self {
        Self(HoldQuery { limit: DEFAULT_LIMIT, ..HoldQuery::default() })
    }

    /// Those that wait.
    pub fn open() -> Self {
        Self::all().status(HoldStatus::Open)
    }

    /// Only those with this status.
    pub fn status(self, status: HoldStatus) -> Self {
        let status =
            holdpoint_core::HoldStatus::ALL.into_iter().find(|each| HoldStatus::from(*each) == status);
        Self(HoldQuery { status, ..self.0 })
    }

    /// Only those of this thread.
    pub fn thread(self, thread: ThreadId) -> Self {
        Self(HoldQuery { thread: Some(thread.into()), ..self.0 })
    }

    /// Only those older than this one, which is the last of the page before.
    pub fn after(self, hold: HoldId) -> Self {
        Self(HoldQuery { after: Some(hold.into()), ..self.0 })
    }

    /// At most this many. The default is 100.
    pub fn limit(self, limit: u32) -> Self {
        Self(HoldQuery { limit, ..self.0 })
    }
}

impl Holdpoint {
    /// A hold as it stands now.
    pub async fn hold(&self, id: HoldId) -> Result<Hold, Error> {
        let id: holdpoint_core::HoldId = id.into();
        let thread = self.scope.read_around(id).await?;
        Ok(self.scope.view_hold(&thread, id).await?)
    }

    /// One page of holds, newest first.
    pub async fn holds(&self, filter: HoldFilter) -> Result<Vec<Hold>, Error> {
        let ids = self.scope.holds(filter.0).await?;
        Ok(self.scope.view_holds(&ids).await?)
    }
}
