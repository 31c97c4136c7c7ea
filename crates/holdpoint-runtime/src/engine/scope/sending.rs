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
use crate::store::{Precondition, replay};

/// How often a command is tried when other writers keep coming first.
const MAX_ATTEMPTS: u64 = 24;

/// A thread that exists, or the start of one that its first command will create.
#[derive(Clone)]
pub(super) enum Destination {
    Stored(ThreadId),
    New(ThreadId, Vec<Arc<Record>>),
}

impl Destination {
    pub(super) fn new(
        scope: &Scope,
        kind: ThreadKind,
        alias: Option<String>,
        parent: Option<ForkPoint>,
        mut prefix: Vec<Arc<Record>>,
    ) -> Self {
        let at = now();
        let id = ThreadId::mint(at, &mut SystemEntropy);
        let (tenant, owner) = (scope.tenant().into(), scope.author().principal.clone());
        let generation = scope.engine.store.continuity_row().continuity.generation;
        let header = Header { id, tenant, owner, kind, alias, parent, generation };
        prefix.push(Arc::new(Record { at, event: Event::ThreadCreated(header) }));
        Self::New(id, prefix)
    }

    fn id(&self) -> ThreadId {
        let (Self::Stored(id) | Self::New(id, _)) = self;
        *id
    }
}

impl Scope {
    /// Commits a command, and gives the thread as it then stands.
    pub(super) async fn execute(&self, thread: ThreadId, command: Command) -> Result<Thread, Fault> {
        retrying(|| self.fold_after(Destination::Stored(thread), command.clone())).await
    }

    /// Carries out a plan on the thread that has this alias, and follows it from there until it rests.
    ///
    /// A thread is created only if the plan gives it something to record.
    pub(super) async fn follow_alias(&self, alias: &str, plan: Plan) -> Result<Follower, Fault> {
        retrying(|| async {
            let destination = match self.find(alias).await? {
                Some(thread) => Destination::Stored(thread),
                None => {
                    Destination::new(self, ThreadKind::Conversation, Some(alias.into()), None, Vec::new())
                }
            };
            self.follow_plan(destination, plan.clone()).await.map_err(|fault| match fault {
                Fault::UnknownThread(_) if self.reach.owner.is_some() => {
                    Fault::Forbidden(format!("the thread {alias:?} is someone else's; choose another id"))
                }
                fault => fault,
            })
        })
        .await
    }

    pub(super) async fn follow_plan(&self, destination: Destination, plan: Plan) -> Result<Follower, Fault> {
        let id = destination.id();
        let (_, feed) = self.deliver(destination, plan, Vec::new()).await?;
        let start = feed.own.start;
        Follower::at(self.engine.clone(), feed, id, start)
    }

    pub(super) async fn fold_after(
        &self,
        destination: Destination,
        command: Command,
    ) -> Result<Thread, Fault> {
        let id = destination.id();
        let (_, feed) = self.deliver(destination, fixed(command), Vec::new()).await?;
        replay(id, &feed.published.borrow().records[..feed.own.end as usize])
    }

    pub(super) async fn deliver(
        &self,
        destination: Destination,
        plan: Plan,
        servers: Vec<RequestedServer>,
    ) -> Result<(Receipt, Subscription), Fault> {
        self.deliver_if(None, destination, plan, servers).await
    }

    pub(super) async fn deliver_if(
        &self,
        precondition: Option<Precondition>,
        destination: Destination,
        plan: Plan,
        servers: Vec<RequestedServer>,
    ) -> Result<(Receipt, Subscription), Fault> {
        names::check_author(self.tenant(), self.author()).map_err(Fault::Invalid)?;
        let (reply, answer) = oneshot::channel();
        let slot = self.reservation.as_ref().and_then(Reservation::claim);
        let request = Request { plan, reach: Some(self.reach.clone()), servers, precondition, slot, reply };
        match destination {
            Destination::Stored(id) => actor::post(&self.engine, id, None, Mail::Request(request)),
            Destination::New(id, beginning) => {
                actor::post(&self.engine, id, Some(beginning), Mail::Request(request))
            }
        }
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
