//! The one task that moves a thread on: handle, commit, publish, act.
//!
//! It lives only while the thread has work under way. Starting, resuming and recovering are the
//! same to it: load the log, fold it, do what is due.
//!
//! Where nodes share a store, a thread may have an actor on each. Any of them commits its clients' commands, but
//! only the one with the lease performs effects. The others stay only while somebody follows them.

mod letters;
mod reading;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Command, Context, Definitions, Position, Record, Refusal, Status, Thread, ThreadId};
use tokio::sync::watch;
use tokio::time::Instant;

use super::feed::Feed;
use super::lease::Tenure;
use super::mailbox::{Chore, Letter, Mail, Mailbox};
use super::work::Work;
use super::{Runtime, SystemEntropy, now};
use crate::Fault;
use crate::limits::{Place, max_thread_weight};
use crate::store::{Commit, Epoch, Precondition};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

pub(super) struct Actor {
    runtime: Arc<Runtime>,
    id: ThreadId,
    mailbox: Mailbox,
    letters: Vec<Letter>,
    chores: VecDeque<Chore>,
    /// Submissions that cannot be placed until the thread is at rest.
    parked: Vec<Letter>,
    /// The start of a log that is not stored yet.
    beginning: Option<Vec<Arc<Record>>>,
    /// `None` until it is loaded, and after a failed commit.
    thread: Option<Box<Thread>>,
    /// How much of the log the store has. Only an unstored thread publishes more.
    written: Position,
    /// Those of the letters whose records are not written yet.
    preconditions: Vec<Precondition>,
    /// Whether another node may have written more, or taken the lease.
    is_stale: bool,
    /// That of the store's standing when the last step began.
    revision: i64,
    tenure: Tenure,
    /// How many polls in a row have found no node working on the thread.
    vacant_polls: u32,
    definitions: Definitions,
    feed: Feed,
    work: Work,
    /// Among the runs, for as long as the thread has work that is this actor's to do.
    place: Option<Place>,
    /// How long to wait before trying the store again, while it is failing.
    retry: Option<Duration>,
    _is_running: watch::Receiver<()>,
}

impl Actor {
    pub(super) fn new(
        runtime: Arc<Runtime>,
        id: ThreadId,
        mailbox: Mailbox,
        beginning: Option<Vec<Arc<Record>>>,
    ) -> Self {
        let feed = Feed::default();
        Self {
            id,
            mailbox,
            letters: Vec::new(),
            chores: VecDeque::new(),
            parked: Vec::new(),
            beginning,
            thread: None,
            written: 0,
            preconditions: Vec::new(),
            is_stale: false,
            revision: 0,
            tenure: Tenure::new(runtime.clone(), id),
            vacant_polls: 0,
            definitions: Definitions::new(),
            work: Work::new(runtime.clone(), feed.clone()),
            feed,
            place: None,
            retry: None,
            _is_running: runtime.stop.actors.subscribe(),
            runtime,
        }
    }

    pub(super) async fn run(mut self, first: Mail) {
        self.sort(first);
        loop {
            // Whatever has come in meanwhile shares one commit.
            while let Ok(mail) = self.mailbox.try_recv() {
                self.sort(mail);
            }
            self.do_chore().await;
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

    fn sort(&mut self, mail: Mail) {
        match mail {
            Mail::Letter(mut letter) => {
                self.place = letter.place.take().or(self.place.take());
                // A refusal or a repeat commits nothing, so no conflict would show that it rests on an old log.
                self.is_stale |= self.is_shared();
                self.letters.push(letter);
            }
            Mail::News(news) => self.take_note(news),
            Mail::Chore(chore) => self.chores.push_back(chore),
        }
    }

    async fn do_chore(&mut self) {
        let Some(chore) = self.chores.pop_front() else { return };
        // What was never written cannot be read afresh.
        if self.thread.take().is_some_and(|thread| thread.position() > self.written) {
            self.fail(&Fault::UnknownThread(self.id));
        }
        chore.await;
    }

    async fn step(&mut self) -> Result<(), Fault> {
        let mut records = Vec::new();
        let revision = std::mem::replace(&mut self.revision, self.runtime.store.standing().revision);
        let mut thread = match self.thread.take() {
            Some(thread) if !self.is_stale || thread.position() > self.written => thread,
            // Its state is several times the rest of the actor's, and is seldom needed.
            known => Box::pin(self.load(known, &mut records)).await?,
        };
        self.is_stale = false;
        if revision != self.revision {
            records.extend(reporter(&self.runtime, &self.definitions)(&mut thread, Command::Wake));
        }
        let may_act = self.may_act();
        if !may_act {
            self.work.abandon();
        }
        records.extend(self.work.report(&mut thread, reporter(&self.runtime, &self.definitions)));
        if let Some(revision) = thread.draft_to_keep().filter(|_| may_act)
            && let Some(piece) = self.feed.uncommitted_piece(&thread)
        {
            let command = Command::Draft { revision, piece };
            records.extend(handle(&self.runtime, &self.definitions, &mut thread, command)?.records);
        }
        let outcomes = self.handle_letters(&mut thread, &mut records);
        if may_act {
            records.extend(self.dispatch_ready(&mut thread, &outcomes));
        }
        self.commit(&thread, records).await?;
        if let Err(moved) = thread.check_is_here() {
            self.feed.fail(moved.into());
        }
        self.answer(&thread, outcomes);
        let tenure = self.may_act().then_some(&self.tenure);
        self.work.start_due(&thread, &self.definitions, tenure);
        self.thread = Some(thread);
        Ok(())
    }

    async fn commit(&mut self, thread: &Thread, records: Vec<Arc<Record>>) -> Result<(), Fault> {
        if !records.is_empty() && thread.must_be_written() {
            let mut unwritten = self.feed.records_from(self.written);
            unwritten.extend(records.iter().cloned());
            let mut commit = Commit::new(thread, &unwritten, &self.definitions);
            (commit.follows, commit.epoch) = (self.feed.time_at(self.written), self.tenure.epoch());
            commit.revision = self.revision;
            commit.preconditions = std::mem::take(&mut self.preconditions);
            let sent = Instant::now();
            let epoch = self.runtime.append(thread, commit).await?;
            self.note_lease(epoch, Some(sent));
            self.written = thread.position();
        }
        // Before anyone hears of the records, so that a client's next request finds the place free.
        let has_work = thread.status() == Status::Running && self.may_act();
        let place = self.place.take();
        self.place = has_work.then(|| place.unwrap_or_else(|| self.runtime.limits.runs.take()));
        let (telemetry, first) = (&self.runtime.telemetry, self.feed.position());
        telemetry.note_records(thread, &records, &self.definitions);
        self.feed.publish(records);
        self.feed.read(|log| telemetry.trace_records(thread, log, first));
        Ok(())
    }

    /// Even a refusal may rest on records that were never committed, so every client gets the fault.
    fn fail(&mut self, fault: &Fault) {
        for letter in self.letters.drain(..).chain(self.parked.drain(..)) {
            let _ = letter.reply.send(Err(fault.clone()));
        }
        self.work.discard_dispatches();
        self.preconditions.clear();
        // What was never written cannot be read afresh and tried again.
        let is_written = self.feed.position() <= self.written;
        self.retry = match fault {
            Fault::Contended if is_written => Some(Duration::ZERO),
            Fault::Store(_) => {
                Some(self.retry.map_or(FIRST_RETRY, |last| (last * 2).clamp(FIRST_RETRY, LONGEST_RETRY)))
            }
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

    /// The thread is gone or cannot be read, and another log may take its place.
    fn start_afresh(&mut self) {
        (self.feed, self.written) = (Feed::default(), 0);
        self.work = Work::new(self.runtime.clone(), self.feed.clone());
        self.tenure.update(None, None);
    }

    fn is_shared(&self) -> bool {
        self.runtime.store.cluster().is_some()
    }

    /// Whether the thread's effects are this actor's to perform. No other node knows what is not written.
    fn may_act(&self) -> bool {
        !self.is_shared() || self.tenure.epoch().is_some() || self.feed.position() > self.written
    }

    fn note_lease(&mut self, epoch: Option<Epoch>, extended: Option<Instant>) {
        if self.is_shared() && !self.tenure.update(epoch, extended) {
            self.work.abandon();
        }
    }
}

/// Handles the reports of effects, which the core ignores if the thread has moved on.
fn reporter(
    runtime: &Runtime,
    definitions: &Definitions,
) -> impl Fn(&mut Thread, Command) -> Vec<Arc<Record>> {
    |thread, command| {
        handle(runtime, definitions, thread, command).map(|handled| handled.records).unwrap_or_default()
    }
}

pub(super) fn handle(
    runtime: &Runtime,
    definitions: &Definitions,
    thread: &mut Thread,
    command: Command,
) -> Result<holdpoint_core::Handled, Refusal> {
    let standing = runtime.store.standing();
    let (policy, continuity) = (&runtime.config.policy, &standing.continuity);
    let max_thread_weight = max_thread_weight(runtime.max_body_bytes());
    thread.handle(
        command,
        &mut Context {
            now: now(),
            entropy: &mut SystemEntropy,
            policy,
            definitions,
            continuity,
            max_thread_weight,
        },
    )
}
