//! An actor's loop. Each step handles what has come in, commits, publishes, and only then acts.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use holdpoint_core::{Command, Record, Status, Thread};
use tokio::time::Instant;

use super::state::{Actor, reporter};
use crate::base::error::Fault;
use crate::engine::mailbox::Mail;
use crate::store::{Commit, HoldLimit};

const STORE_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

impl Actor {
    pub(super) async fn run(mut self, first: Mail) {
        self.receive(first);
        loop {
            // Whatever has come in meanwhile shares one commit.
            while let Ok(mail) = self.mailbox.try_recv() {
                self.receive(mail);
            }
            self.run_store_task().await;
            self.work.gather();
            match self.step().await {
                Ok(()) => self.retry = None,
                Err(fault) => self.fail(&fault),
            }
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
        let mut thread = match self.thread.take() {
            Some(thread) if !self.is_stale || thread.position() > self.written => thread,
            // Its state is several times the rest of the actor's, and is seldom needed.
            known => Box::pin(self.load(known, &mut records)).await?,
        };
        self.is_stale = false;
        if revision != self.revision {
            records.extend(reporter(&self.engine, &self.definitions)(&mut thread, Command::Wake));
        }
        let may_act = self.may_act();
        if !may_act {
            self.work.abandon();
        }
        records.extend(self.work.report(&mut thread, reporter(&self.engine, &self.definitions)));
        if let Some(revision) = thread.draft_to_keep().filter(|_| may_act)
            && let Some(piece) = self.feed.uncommitted_piece(&thread)
        {
            let command = Command::Draft { revision, piece };
            records.extend(self.engine.handle(&self.definitions, &mut thread, command)?.records);
        }
        let outcomes = self.handle_requests(&mut thread, &mut records);
        if may_act {
            records.extend(self.dispatch_ready(&mut thread, &outcomes));
        }
        self.commit(&thread, records).await?;
        if let Err(moved) = thread.check_is_here() {
            self.feed.fail(moved.into());
        }
        self.answer(&thread, outcomes);
        let lease = self.may_act().then_some(&self.lease);
        self.work.start_due(&thread, &self.definitions, lease);
        self.thread = Some(thread);
        Ok(())
    }

    async fn commit(&mut self, thread: &Thread, records: Vec<Arc<Record>>) -> Result<(), Fault> {
        if !records.is_empty() && thread.must_be_written() {
            let mut unwritten = self.feed.records_from(self.written);
            unwritten.extend(records.iter().cloned());
            let mut commit = Commit::new(thread, &unwritten, &self.definitions);
            (commit.follows, commit.epoch) = (self.feed.time_at(self.written), self.lease.epoch());
            commit.revision = self.revision;
            commit.preconditions = std::mem::take(&mut self.preconditions);
            commit.hold_limit = (self.written == 0 && thread.outside_call().is_some()).then(|| HoldLimit {
                setting: self.engine.limits.settings.holds_per_caller,
                is_held: !commit.holds.is_empty(),
            });
            let sent = Instant::now();
            let epoch = self.engine.append(thread, commit).await?;
            self.note_lease(epoch, Some(sent));
            self.written = thread.position();
        }
        // Before anyone hears of the records, so that a client's next request finds the slot free.
        let has_work = thread.status() == Status::Running && self.may_act();
        let slot = self.slot.take();
        self.slot = has_work.then(|| slot.unwrap_or_else(|| self.engine.limits.runs.take()));
        let (telemetry, first) = (&self.engine.telemetry, self.feed.position());
        telemetry.note_records(thread, &records, &self.definitions);
        self.feed.publish(records);
        self.feed.read(|log| telemetry.trace_records(thread, log, first));
        Ok(())
    }

    /// Even a refusal may rest on records that were never committed, so every client gets the fault.
    fn fail(&mut self, fault: &Fault) {
        for request in self.requests.drain(..).chain(self.parked.drain(..)) {
            let _ = request.reply.send(Err(fault.clone()));
        }
        self.work.discard_dispatches();
        self.preconditions.clear();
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
