//! What may start a turn, and so must be admitted first.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use holdpoint_core::{Anchor, Command, Receipt, Submission, Thread, ThreadId, ThreadKind};

use super::admission::AdmittedScope;
use super::retries::Earlier;
use super::sending::{Destination, retrying};
use crate::base::error::Fault;
use crate::engine::catalog::RequestedServer;
use crate::engine::follower::{Follower, Watch};
use crate::engine::mailbox::{Plan, fixed};

impl AdmittedScope {
    /// Sends a client's request to `thread`, or to a new one, and follows the run that answers it.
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
            match self.submit_once(thread, submission.clone(), &earlier, &servers).await {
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

    async fn submit_once(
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
        let new = || self.new_thread(ThreadKind::Chain, None, None);
        // The run that has answered the request before may be of any age.
        let mut destination =
            keyed.map(Destination::from).or(thread.map(Destination::recent)).unwrap_or_else(new);
        loop {
            let plan = fixed(Command::Submit(submission.clone()));
            match self.send(destination, plan, earlier.precondition.clone(), servers).await? {
                (Receipt::Run(run), feed) => {
                    let watch = |feed| Watch::new(self.engine.clone(), feed, run, submission.setup.clone());
                    let recent = watch(feed)?;
                    if recent.has_context() {
                        return Ok(recent);
                    }
                    let wake = || self.send(run.thread().into(), fixed(Command::Wake), None, &[]);
                    return watch(Box::pin(retrying(wake)).await?.1);
                }
                // A fork begins with the whole prefix.
                (Receipt::Fork(point), feed) if feed.published.borrow().log.start() > 0 => {
                    destination = point.thread.into();
                }
                (Receipt::Fork(point), feed) => {
                    let prefix = feed.published.borrow().log.before(point.position).to_vec();
                    destination = self.new_thread(ThreadKind::Chain, None, Some((point, prefix)));
                    Arc::make_mut(&mut submission).after = Anchor::Latest;
                }
                (Receipt::Done | Receipt::Busy, _) => return Err(Fault::Busy),
            }
        }
    }

    /// Submits what `reconcile` makes of the thread that has this alias, and follows that until it rests.
    ///
    /// Nothing can change the thread between the two. One is created only if there is something to submit.
    pub async fn converse(
        &self,
        alias: &str,
        reconcile: impl Fn(&Thread) -> Option<Submission> + Send + Sync + 'static,
    ) -> Result<Follower, Fault> {
        let submit = |submission| Command::Submit(Arc::new(submission));
        self.follow_alias(alias, Arc::new(move |thread| reconcile(thread).map_or(Command::Wake, submit)))
            .await
    }

    /// Follows a thread until it rests. If it has stopped at a model request that failed, that is made again.
    pub async fn resume(&self, thread: ThreadId) -> Result<Follower, Fault> {
        let retry = Command::Submit(Arc::new(Submission::new(self.author().clone())));
        let plan: Plan = Arc::new(move |thread| {
            let has_failed = thread.is_at_rest() && thread.root().is_in_turn() && thread.failure().is_some();
            if has_failed { retry.clone() } else { Command::Wake }
        });
        retrying(|| self.follow_plan(thread.into(), plan.clone())).await
    }
}
