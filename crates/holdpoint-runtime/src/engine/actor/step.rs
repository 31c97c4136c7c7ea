//! An actor's loop. Each step handles what has come in, commits, publishes, and only then acts.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use holdpoint_core::{Command, Controls, Event, Record, Thread};

use super::commit::Lessons;
use super::requests::Outcome;
use super::state::{Actor, reporter};
use crate::base::error::Fault;
use crate::engine::mailbox::Mail;
use crate::engine::usage;
use crate::store::UsageRow;

const STORE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

/// How long a dispatch waits before it is worked out again, while this node's rules may be out of date.
const CATCH_UP_DELAY: Duration = Duration::from_millis(200);

impl Actor {
    pub(super) async fn run(mut self, first: Mail) {
        self.receive(first);
        loop {
            // Whatever has come in meanwhile shares one commit.
            while let Ok(mail) = self.mailbox.try_recv() {
                self.receive(mail);
            }
            self.run_store_task().await;
            // Before the reports are gathered, so that a reload either waits for their dispatches or voids them.
            let under_way = self.engine.begin_step();
            self.work.gather();
            match self.step().await {
                Ok(()) => self.retry = None,
                Err(fault) => self.fail(&fault),
            }
            drop(under_way);
            if !self.wait().await {
                return;
            }
        }
    }

    async fn run_store_task(&mut self) {
        let Some(store_task) = self.store_tasks.pop_front() else { return };
        // What was never written cannot be read afresh.
        if self.thread.take().is_some_and(|thread| thread.position() > self.written) {
            self.fail(&Fault::UnknownThread(self.id));
        }
        store_task.await;
    }

    async fn step(&mut self) -> Result<(), Fault> {
        let mut records = Vec::new();
        let revision = std::mem::replace(&mut self.revision, self.engine.store.continuity_row().revision);
        self.controls.get_mut().left.clear();
        let known = self.thread.take().filter(|thread| self.is_enough(thread));
        let mut thread = match known {
            Some(thread) if !self.is_stale || thread.position() > self.written => thread,
            // Its state is several times the rest of the actor's, and is seldom needed.
            known => Box::pin(self.load(known, &mut records)).await?,
        };
        self.is_stale = false;
        let (mut must_wake, mut lessons) = (revision != self.revision, Lessons::default());
        let before = self.written;
        let outcomes = loop {
            let (outcomes, tokens) = self.work_out(&mut thread, &mut records, must_wake)?;
            if records.iter().any(|record| {
                matches!(record.event, Event::CallDispatched { .. } | Event::PreviewSent { .. })
            }) && self.engine.may_have_missed_a_reload()
            {
                tokio::time::sleep(CATCH_UP_DELAY).await;
                return Err(Fault::Contended);
            }
            match self.commit(&thread, std::mem::take(&mut records), tokens, &lessons).await? {
                None => break outcomes,
                Some(news) => *thread = Box::pin(self.roll_back(news, &mut lessons)).await?,
            }
            must_wake = true;
        };
        if let Err(moved) = thread.check_is_here() {
            self.feed.fail(moved.into());
        }
        self.answer(&thread, outcomes);
        // A refused turn can take a summary with it, and the model is then shown older turns. The next step reads those.
        if !thread.has_context() {
            return Err(Fault::Contended);
        }
        let lease = self.may_act().then_some(&self.lease);
        self.work.start_due(&thread, &self.definitions, lease);
        if self.written > before {
            self.keep_snapshot(&thread).await;
        }
        self.thread = Some(thread);
        Ok(())
    }

    /// Has the core handle all that has come in. Nothing of that is used up, so it can be done again.
    fn work_out(
        &mut self,
        thread: &mut Thread,
        records: &mut Vec<Arc<Record>>,
        must_wake: bool,
    ) -> Result<(Vec<Outcome>, Vec<UsageRow>), Fault> {
        let may_act = self.may_act();
        if !may_act {
            self.work.abandon();
        }
        let handle = || reporter(&self.engine, &self.definitions, &self.controls);
        if must_wake {
            records.extend(handle()(thread, Command::Wake));
        }
        let reported = self.work.report(thread, handle());
        let tokens = usage::of_replies(thread, &reported, &self.definitions);
        records.extend(reported);
        if let Some(revision) = thread.draft_to_keep().filter(|_| may_act)
            && let Some(piece) = self.feed.uncommitted_piece(thread)
        {
            records.extend(self.handle(thread, Command::Draft { revision, piece })?.records);
        }
        let outcomes = self.handle_requests(thread, records);
        if may_act {
            records.extend(self.dispatch_ready(thread, &outcomes));
        }
        Ok((outcomes, tokens))
    }

    /// Even a refusal may rest on records that were never committed, so every client gets the fault.
    fn fail(&mut self, fault: &Fault) {
        for request in self.requests.drain(..).chain(self.parked.drain(..)) {
            let _ = request.reply.send(Err(fault.clone()));
        }
        self.work.discard_dispatches();
        self.preconditions.clear();
        *self.controls.get_mut() = Controls::default();
        // What was never written cannot be read afresh and tried again.
        let is_written = self.feed.position() <= self.written;
        // A step that succeeded or met a conflict has reached the store.
        self.backoff.take_if(|_| self.retry.is_none_or(|delay| delay.is_zero()));
        self.retry = match fault {
            Fault::Contended if is_written => Some(Duration::ZERO),
            Fault::Store(_) => self.backoff.get_or_insert_with(|| STORE_BACKOFF.build().into()).next(),
            _ => None,
        };
        if fault.is_unreadable() {
            tracing::error!("{fault}");
        }
        if !matches!(fault, Fault::Contended) || !is_written {
            self.feed.fail(fault.clone());
        }
        if self.retry.is_none() {
            self.start_afresh();
        }
    }
}
