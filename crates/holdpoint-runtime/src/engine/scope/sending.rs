//! Gets a scope's command to its thread's actor, and tries again while other writers come first.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use holdpoint_core::{Command, Event, ForkPoint, Header, Receipt, Record, Thread, ThreadId, ThreadKind};
use tokio::sync::oneshot;

use super::Scope;
use crate::base::clock::{SystemEntropy, now};
use crate::base::error::Fault;
use crate::base::limits::Reservation;
use crate::base::names;
use crate::engine::actor;
use crate::engine::catalog::RequestedServer;
use crate::engine::feed::Subscription;
use crate::engine::follower::Follower;
use crate::engine::mailbox::{Mail, Plan, Request, fixed};
use crate::store::{Extent, Precondition};

/// How often a command is tried when other writers keep coming first.
const MAX_ATTEMPTS: u64 = 24;

/// A thread that exists, or one that its first command will create.
pub(super) struct Destination {
    id: ThreadId,
    /// The start of a log that is not stored yet.
    beginning: Option<Vec<Arc<Record>>>,
    extent: Extent,
}

impl Destination {
    /// For a sender that looks at nothing older than what the thread's model is still shown.
    pub(super) fn recent(id: ThreadId) -> Self {
        Self { extent: Extent::Context, ..id.into() }
    }

    pub(super) fn id(&self) -> ThreadId {
        self.id
    }
}

impl From<ThreadId> for Destination {
    fn from(id: ThreadId) -> Self {
        Self { id, beginning: None, extent: Extent::Whole }
    }
}

impl Scope {
    /// A fork begins with its parent's records, which come with the point that it is from.
    pub(super) fn new_thread(
        &self,
        kind: ThreadKind,
        alias: Option<&str>,
        parent: Option<(ForkPoint, Vec<Arc<Record>>)>,
    ) -> Destination {
        let (at, (parent, records)) = (now(), parent.unzip());
        let id = ThreadId::mint(at, &mut SystemEntropy);
        let (tenant, owner) = (self.tenant().into(), self.author().principal.clone());
        let generation = self.engine.store.continuity_row().continuity.generation;
        let header = Header { id, tenant, owner, kind, alias: alias.map(String::from), parent, generation };
        let mut beginning = records.unwrap_or_default();
        beginning.push(Arc::new(Record { at, event: Event::ThreadCreated(header) }));
        Destination { beginning: Some(beginning), ..id.into() }
    }

    /// Commits a command, and gives the thread as it then stands.
    pub(super) async fn execute(&self, thread: ThreadId, command: Command) -> Result<Thread, Fault> {
        retrying(|| self.fold_after(thread.into(), command.clone())).await
    }

    /// Carries out a plan on the thread that has this alias, and follows it from there until it rests.
    ///
    /// A thread is created only if the plan gives it something to record.
    pub(super) async fn follow_alias(&self, alias: &str, plan: Plan) -> Result<Follower, Fault> {
        retrying(|| async {
            let new = || self.new_thread(ThreadKind::Conversation, Some(alias), None);
            let to = self.find(alias).await?.map_or_else(new, Destination::from);
            self.follow_plan(to, plan.clone()).await.map_err(|fault| match fault {
                Fault::UnknownThread(_) if self.reach.owner.is_some() => {
                    Fault::Forbidden(format!("the thread {alias:?} is someone else's; choose another id"))
                }
                fault => fault,
            })
        })
        .await
    }

    pub(super) async fn follow_plan(&self, to: Destination, plan: Plan) -> Result<Follower, Fault> {
        let id = to.id;
        let (_, feed) = self.send(to, plan, None, &[]).await?;
        let start = feed.own.start;
        Follower::at(self.engine.clone(), feed, id, start)
    }

    pub(super) async fn fold_after(&self, to: Destination, command: Command) -> Result<Thread, Fault> {
        let id = to.id;
        let (_, feed) = self.send(to, fixed(command), None, &[]).await?;
        feed.published.borrow().log.fold(id, feed.own.end)
    }

    pub(super) async fn send(
        &self,
        to: Destination,
        plan: Plan,
        precondition: Option<Precondition>,
        servers: &[RequestedServer],
    ) -> Result<(Receipt, Subscription), Fault> {
        names::check_author(self.tenant(), self.author()).map_err(Fault::Invalid)?;
        let (reply, answer) = oneshot::channel();
        let (slot, reach) =
            (self.reservation.as_ref().and_then(Reservation::claim), Some(self.reach.clone()));
        let request =
            Request { plan, extent: to.extent, reach, servers: servers.to_vec(), precondition, slot, reply };
        actor::post(&self.engine, to.id, to.beginning, Mail::Request(request));
        answer.await.map_err(|_| Fault::Closed)?
    }
}

pub(super) async fn retrying<T, F: Future<Output = Result<T, Fault>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Fault> {
    // After the first, delays are random, or nodes that came back in step would meet again.
    let delay = |failures| Duration::from_millis(rand::random_range(0..4 * failures));
    attempt
        .retry([Duration::ZERO].into_iter().chain((1..MAX_ATTEMPTS - 1).map(delay)))
        .sleep(tokio::time::sleep)
        .when(|fault| matches!(fault, Fault::Contended))
        .await
}
