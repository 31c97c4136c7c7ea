//! Lists and revokes grants.

use holdpoint_core::{Command, Grant, HoldId, Thread};

use super::{Scope, reads};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::store::grants;
use crate::views::GrantView;

impl Scope {
    /// Up to `limit` of the grants in force, those of the newest threads first.
    pub async fn grants(&self, mut after: Option<HoldId>, limit: usize) -> Result<Vec<GrantView>, Fault> {
        let mut found = Vec::new();
        while found.len() < limit {
            let listed = grants::list(&*self.engine.store, &self.reach, after, now()).await?;
            let Some(&(last, _)) = listed.last() else { break };
            after = Some(last);
            for listed in listed.chunk_by(|(a, _), (b, _)| a.thread() == b.thread()) {
                let Some(thread) = reads::listed(self.read(listed[0].0.thread()).await)? else { continue };
                found.extend(listed.iter().filter_map(|&(id, used)| {
                    let grant = thread.grants().iter().find(|grant| grant.hold == id)?;
                    self.view_in_force(&thread, grant, used)
                }));
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The grant that was given on one of a thread's holds, if it is in force.
    pub async fn grant(&self, thread: &Thread, id: HoldId) -> Result<Option<GrantView>, Fault> {
        let Some(grant) = thread.grants().iter().find(|grant| grant.hold == id) else { return Ok(None) };
        let is_counted = grant.is_shared() && grant.is_valid(&self.continuity(), now());
        let used = if is_counted { grants::uses(&*self.engine.store, id).await? } else { Some(grant.used) };
        Ok(used.and_then(|used| self.view_in_force(thread, grant, used)))
    }

    /// `stored_uses` count only for a grant that is shared.
    fn view_in_force(&self, thread: &Thread, grant: &Grant, stored_uses: u32) -> Option<GrantView> {
        let mut grant = grant.clone();
        grant.used = if grant.is_shared() { stored_uses } else { grant.used };
        let is_void = thread.is_moved()
            || grant.bounds.as_ref().is_some_and(|bounds| !self.config().policy.still_says(&bounds.rules));
        let is_in_force = grant.has_uses_left() && grant.is_valid(&self.continuity(), now()) && !is_void;
        is_in_force.then(|| GrantView::of(thread, &grant))?
    }

    /// Withdraws the grant that was given on a hold. Once this has returned, it lets no further call go.
    pub async fn revoke(&self, hold: HoldId) -> Result<Thread, Fault> {
        self.execute(hold.thread(), Command::Revoke { hold, by: self.author().clone() }).await
    }
}
