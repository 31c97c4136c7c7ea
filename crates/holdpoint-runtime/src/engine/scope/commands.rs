//! What a protocol can ask of a thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use holdpoint_core::{
    Anchor, Command, Digest, Event, ForkPoint, Header, HoldId, Receipt, Record, Refusal, RequestKey, RunId,
    Submission, Thread, ThreadId, ThreadKind,
};
use tokio::sync::oneshot;

use super::Scope;
use super::retries::Earlier;
use crate::base::clock::{SystemEntropy, now};
use crate::base::error::Fault;
use crate::base::limits::Reservation;
use crate::base::names;
use crate::engine::actor;
use crate::engine::catalog::RequestedServer;
use crate::engine::feed::Subscription;
use crate::engine::follower::{Follower, Watch};
use crate::engine::mailbox::{Mail, Plan, Request, fixed};
use crate::store::{Precondition, replay};

/// How often a command is tried when other writers keep coming first.
const MAX_ATTEMPTS: u64 = 24;

/// A thread that exists, or the start of one that its first command will create.
#[derive(Clone)]
enum Destination {
    Stored(ThreadId),
    New(ThreadId, Vec<Arc<Record>>),
}

impl Destination {
    fn new(
        scope: &Scope,
        kind: ThreadKind,
        alias: Option<String>,
        parent: Option<ForkPoint>,
        mut prefix: Vec<Arc<Record>>,
    ) -> Self {
        let at = now();
        let id = ThreadId::mint(at, &mut SystemEntropy);
        let (tenant, owner) = (scope.tenant().into(), scope.author().principal.clone());
        let generation = scope.engine.store.standing().continuity.generation;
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
    /// Places a client's request on `thread`, or on a new one, and follows the run that answers it.
    pub async fn submit(
        &self,
        thread: Option<ThreadId>,
        submission: Submission,
        servers: Vec<RequestedServer>,
    ) -> Result<Watch, Fault> {
        submission.setup.iter().for_each(|setup| self.engine.definitions.remember(setup));
        let submission = Arc::new(submission);
        let has_tried = AtomicBool::new(false);
        retrying(|| async {
            let presumed = Earlier::presumed(&submission).filter(|_| !has_tried.swap(true, Relaxed));
            let earlier = match presumed {
                Some(presumed) => presumed,
                None => Box::pin(self.find_earlier(&submission)).await?,
            };
            match self.place(thread, submission.clone(), &earlier, &servers).await {
                // A refusal commits nothing, so no conflict would show that another attempt has come first.
                Err(Fault::Busy | Fault::Refused(_) | Fault::UnknownThread(_))
                    if Box::pin(self.find_earlier(&submission)).await? != earlier =>
                {
                    Err(Fault::Contended)
                }
                result => result,
            }
        })
        .await
    }

    async fn place(
        &self,
        thread: Option<ThreadId>,
        mut submission: Arc<Submission>,
        earlier: &Earlier,
        servers: &[RequestedServer],
    ) -> Result<Watch, Fault> {
        if let Some(run) = earlier.run {
            tracing::info!(%run, "a request is taken for a retry, and joins the run of a like one");
            Arc::make_mut(&mut submission).retry_of = Some(run);
        }
        let keyed = match submission.key {
            Some(key) => self.engine.store.named(self.tenant(), key.name).await?,
            None => earlier.run.map(|run| run.thread()),
        };
        let mut destination = match keyed.or(thread) {
            Some(thread) => Destination::Stored(thread),
            None => Destination::new(self, ThreadKind::Chain, None, None, Vec::new()),
        };
        loop {
            let plan = fixed(Command::Submit(submission.clone()));
            match self.deliver_if(earlier.precondition.clone(), destination, plan, servers.to_vec()).await? {
                (Receipt::Run(run), feed) => {
                    return Watch::new(self.engine.clone(), feed, run, submission.setup.clone());
                }
                (Receipt::Fork(point), feed) => {
                    let prefix = feed.published.borrow().records[..point.position as usize].to_vec();
                    destination = Destination::new(self, ThreadKind::Chain, None, Some(point), prefix);
                    Arc::make_mut(&mut submission).after = Anchor::Latest;
                }
                (Receipt::Done | Receipt::Busy, _) => return Err(Fault::Busy),
            }
        }
    }

    /// The key of a request. Each principal has keys of its own.
    pub fn request_key(&self, key: &[u8], request: Digest) -> RequestKey {
        let (author, key) = (self.author(), Digest::of_bytes(key));
        RequestKey {
            name: Digest::of_json(serde_json::json!(["key", author.principal, author.via, key])),
            request,
            is_implied: false,
        }
    }

    /// Carries out a plan on the thread that has this alias, and follows it from there until it rests.
    ///
    /// A thread is created only if the plan gives it something to record.
    pub async fn converse(&self, alias: &str, plan: Plan) -> Result<Follower, Fault> {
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

    /// Follows a thread until it rests. If it has stopped at a model request that failed, that is made again.
    pub async fn resume(&self, thread: ThreadId) -> Result<Follower, Fault> {
        let retry = Command::Submit(Arc::new(Submission::new(self.author().clone())));
        let plan: Plan = Arc::new(move |thread| {
            let has_failed = thread.is_at_rest() && thread.root().is_in_turn() && thread.failure().is_some();
            if has_failed { retry.clone() } else { Command::Wake }
        });
        retrying(|| self.follow_plan(Destination::Stored(thread), plan.clone())).await
    }

    async fn follow_plan(&self, destination: Destination, plan: Plan) -> Result<Follower, Fault> {
        let id = destination.id();
        let (_, feed) = self.deliver(destination, plan, Vec::new()).await?;
        let start = feed.own.start;
        Follower::at(self.engine.clone(), feed, id, start)
    }

    /// Creates a conversation with its first command.
    pub async fn create_conversation(&self, command: Command) -> Result<Thread, Fault> {
        let new = || Destination::new(self, ThreadKind::Conversation, None, None, Vec::new());
        retrying(|| self.fold_after(new(), command.clone())).await
    }

    /// Withdraws the approval that was remembered on a hold.
    pub async fn revoke(&self, hold: HoldId) -> Result<Thread, Fault> {
        self.execute(hold.thread(), Command::Revoke { hold, by: self.author().clone() }).await
    }

    /// Commits a command, and gives the thread as it then stands.
    pub async fn execute(&self, thread: ThreadId, command: Command) -> Result<Thread, Fault> {
        retrying(|| self.fold_after(Destination::Stored(thread), command.clone())).await
    }

    /// Follows a run from its start. It begins no work.
    pub async fn follow(&self, run: RunId) -> Result<Watch, Fault> {
        let wake = || self.deliver(Destination::Stored(run.thread()), fixed(Command::Wake), Vec::new());
        let (_, feed) = retrying(wake).await?;
        let deletes =
            |record: &Arc<Record>| matches!(record.event, Event::RunDeleted { run: id } if id == run);
        let is_deleted = feed.published.borrow().records.iter().any(deletes);
        let watch = Watch::new(self.engine.clone(), feed, run, None)?;
        if is_deleted || watch.run.unstored { Err(Refusal::UnknownRun(run).into()) } else { Ok(watch) }
    }

    /// Cancels the turn that has this number, or else whichever is under way.
    pub async fn cancel(&self, thread: ThreadId, turn: Option<u32>) -> Result<Thread, Fault> {
        self.execute(thread, Command::Cancel { turn, by: self.author().clone() }).await
    }

    /// Cancels the turn that a run watches, unless the run has ended: the turn may then be a later one.
    pub async fn cancel_run(&self, run: RunId) -> Result<(), Fault> {
        let by = self.author().clone();
        let plan: Plan = Arc::new(move |thread| match thread.run(run) {
            Some(run) if run.is_kept() && run.end.is_none() => Command::Cancel { turn: None, by: by.clone() },
            _ => Command::Wake,
        });
        retrying(|| self.deliver(Destination::Stored(run.thread()), plan.clone(), Vec::new())).await.map(drop)
    }

    async fn fold_after(&self, destination: Destination, command: Command) -> Result<Thread, Fault> {
        let id = destination.id();
        let (_, feed) = self.deliver(destination, fixed(command), Vec::new()).await?;
        replay(id, &feed.published.borrow().records[..feed.own.end as usize])
    }

    async fn deliver(
        &self,
        destination: Destination,
        plan: Plan,
        servers: Vec<RequestedServer>,
    ) -> Result<(Receipt, Subscription), Fault> {
        self.deliver_if(None, destination, plan, servers).await
    }

    async fn deliver_if(
        &self,
        precondition: Option<Precondition>,
        destination: Destination,
        plan: Plan,
        servers: Vec<RequestedServer>,
    ) -> Result<(Receipt, Subscription), Fault> {
        names::check_author(self.tenant(), self.author()).map_err(Fault::Invalid)?;
        let (reply, answer) = oneshot::channel();
        let place = self.reservation.as_ref().and_then(Reservation::claim);
        let request = Request { plan, reach: Some(self.reach.clone()), servers, precondition, place, reply };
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
    for failures in 0..MAX_ATTEMPTS - 1 {
        match attempt().await {
            Err(Fault::Contended) if failures == 0 => {}
            // Nodes that came back in step would meet again.
            Err(Fault::Contended) => {
                let pause = Duration::from_millis(rand::random_range(0..4 * failures));
                tokio::time::sleep(pause).await;
            }
            result => return result,
        }
    }
    attempt().await
}
