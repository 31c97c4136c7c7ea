//! Refuses new work while the process has too much to do, before any of it reaches a thread.

use std::ops::Deref;

use holdpoint_core::{HoldId, HoldStatus};

use super::Scope;
use crate::base::error::Fault;
use crate::base::limits::{Charge, Overload, RequestClass, Reservation, Slot};

/// A scope that the limits have let in. No other can start a turn or a fork.
#[derive(Clone, Debug)]
pub struct AdmittedScope(pub(crate) Scope);

impl Deref for AdmittedScope {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.0
    }
}

impl Scope {
    /// Counts a request that may start a turn, and takes a slot for its run, which keeps the `charge` for its body.
    /// Call it before anything costly, and keep the slot that it gives for as long as the client follows the run.
    ///
    /// A request that answers an open hold gets in where others do not. With an `alias`, it must be that thread's hold.
    pub async fn admit_turn(
        &self,
        alias: Option<&str>,
        answered: &[HoldId],
        charge: &Charge,
    ) -> Result<(AdmittedScope, Slot), Fault> {
        let limits = &self.engine.limits;
        let take = |class| -> Result<_, Overload> {
            limits.count_request(self.tenant(), &self.author().principal, class)?;
            Ok((limits.take_run(class)?, limits.take_follower(class)?))
        };
        let mut slots = take(RequestClass::Work);
        // It is counted first, so that the rate bounds these reads of the store too.
        if slots.is_err()
            && !answered.is_empty()
            && let Ok(spare) = take(RequestClass::Decision)
            && Box::pin(self.is_any_open(alias, answered)).await
        {
            slots = Ok(spare);
        }
        let (run, follower) = slots.map_err(|overload| self.engine.refuse(overload))?;
        Ok((self.admitted(run, Some(charge.clone())), follower))
    }

    /// Takes a slot for the run that a fork may begin with.
    pub fn admit_fork(&self) -> Result<AdmittedScope, Fault> {
        let run = self.engine.limits.take_run(RequestClass::Work);
        Ok(self.admitted(run.map_err(|overload| self.engine.refuse(overload))?, None))
    }

    /// Takes a slot for a stream that only reads.
    pub fn admit_stream(&self) -> Result<Slot, Fault> {
        self.engine.limits.take_follower(RequestClass::Work).map_err(|overload| self.engine.refuse(overload))
    }

    pub(super) fn admitted(&self, run: Slot, charge: Option<Charge>) -> AdmittedScope {
        AdmittedScope(Self { reservation: Some(Reservation::new(run, charge)), ..self.clone() })
    }

    /// Only the store can tell, since a stale tab names holds too.
    async fn is_any_open(&self, alias: Option<&str>, holds: &[HoldId]) -> bool {
        let thread = match alias {
            Some(alias) => self.find(alias).await.ok().flatten(),
            None => holds.first().map(|hold| hold.thread()),
        };
        let Some(thread) = thread else { return false };
        self.read_last_turns(thread).await.is_ok_and(|thread| {
            holds.iter().filter_map(|&id| thread.hold(id)).any(|(hold, _)| hold.status() == HoldStatus::Open)
        })
    }
}
