//! What an actor knows, and how it takes in its mail.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Command, Controls, Definitions, Handled, Position, Record, Refusal, Thread, ThreadId};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::base::limits::Slot;
use crate::engine::feed::Feed;
use crate::engine::lease::Lease;
use crate::engine::mailbox::{Mail, Mailbox, Request, StoreTask, StoreUpdate};
use crate::engine::shared::Engine;
use crate::engine::work::Work;
use crate::store::{Epoch, Head, Precondition};

pub(super) struct Actor {
    pub(super) engine: Arc<Engine>,
    pub(super) id: ThreadId,
    pub(super) mailbox: Mailbox,
    pub(super) requests: Vec<Request>,
    pub(super) store_tasks: VecDeque<StoreTask>,
    /// Submissions that cannot be placed until the thread is at rest.
    pub(super) parked: Vec<Request>,
    /// The start of a log that is not stored yet.
    pub(super) beginning: Option<Vec<Arc<Record>>>,
    /// `None` until it is loaded, and after a failed commit.
    pub(super) thread: Option<Box<Thread>>,
    /// How much of the log the store has. Only an unstored thread publishes more.
    pub(super) written: Position,
    /// Those of the requests whose records are not written yet.
    pub(super) preconditions: Vec<Precondition>,
    /// Whether another node may have written more, or taken the lease.
    pub(super) is_stale: bool,
    /// That of the store's row of `continuity` when the last step began.
    pub(super) revision: i64,
    pub(super) lease: Lease,
    /// How many polls in a row have found no node working on the thread.
    pub(super) unleased_polls: u32,
    pub(super) definitions: Definitions,
    /// What the store has said of budgets and grants, as the records of this step have changed it.
    pub(super) controls: Mutex<Controls>,
    pub(super) feed: Feed,
    pub(super) work: Work,
    /// Among the runs, for as long as the thread has work that is this actor's to do.
    pub(super) slot: Option<Slot>,
    /// How long to wait before trying the store again, while it is failing.
    pub(super) retry: Option<Duration>,
    pub(super) backoff: Option<Box<backon::ExponentialBackoff>>,
    _is_running: watch::Receiver<()>,
}

impl Actor {
    pub(super) fn new(
        engine: Arc<Engine>,
        id: ThreadId,
        mailbox: Mailbox,
        beginning: Option<Vec<Arc<Record>>>,
    ) -> Self {
        let feed = Feed::default();
        Self {
            id,
            mailbox,
            requests: Vec::new(),
            store_tasks: VecDeque::new(),
            parked: Vec::new(),
            beginning,
            thread: None,
            written: 0,
            preconditions: Vec::new(),
            is_stale: false,
            revision: 0,
            lease: Lease::new(engine.clone(), id),
            unleased_polls: 0,
            definitions: Definitions::new(),
            controls: Mutex::default(),
            work: Work::new(engine.clone(), feed.clone()),
            feed,
            slot: None,
            retry: None,
            backoff: None,
            _is_running: engine.stop.actors.subscribe(),
            engine,
        }
    }

    pub(super) fn handle(&self, thread: &mut Thread, command: Command) -> Result<Handled, Refusal> {
        self.engine.handle(&self.definitions, &mut self.controls.lock(), thread, command)
    }

    pub(super) fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Request(mut request) => {
                self.slot = request.slot.take().or(self.slot.take());
                // A refusal or a repeat commits nothing, so no conflict would show that it rests on an old log.
                self.is_stale |= self.is_shared();
                self.requests.push(request);
            }
            Mail::StoreUpdate(update) => self.note_update(update),
            Mail::StoreTask(store_task) => self.store_tasks.push_back(store_task),
        }
    }

    fn note_update(&mut self, update: StoreUpdate) {
        let own = self.lease.epoch();
        self.is_stale |= match update {
            StoreUpdate::Changed | StoreUpdate::Polled(None) => true,
            StoreUpdate::Polled(Some(Head { position, time, lease })) => {
                self.unleased_polls = if lease.is_some() { 0 } else { self.unleased_polls.saturating_add(1) };
                (position, Some(time)) != (self.written, self.feed.time_at(self.written))
                    || (own.is_some() && lease != own)
            }
            // The read fails, which lets the followers go. A holder's followers may yet see its work finish.
            StoreUpdate::OutOfReach => own.is_none(),
        };
    }

    /// The thread is gone or cannot be read, and another log may take its place.
    pub(super) fn start_afresh(&mut self) {
        (self.feed, self.written) = (Feed::default(), 0);
        self.work = Work::new(self.engine.clone(), self.feed.clone());
        self.lease.update(None, None);
    }

    pub(super) fn is_shared(&self) -> bool {
        self.engine.store.cluster().is_some()
    }

    /// Whether the thread's effects are this actor's to perform. No other node knows what is not written.
    pub(super) fn may_act(&self) -> bool {
        !self.is_shared() || self.lease.epoch().is_some() || self.feed.position() > self.written
    }

    pub(super) fn note_lease(&mut self, epoch: Option<Epoch>, extended: Option<Instant>) {
        if self.is_shared() && !self.lease.update(epoch, extended) {
            self.work.abandon();
        }
    }
}

/// Handles the reports of effects, which the core ignores if the thread has moved on.
pub(super) fn reporter(
    engine: &Engine,
    definitions: &Definitions,
    controls: &Mutex<Controls>,
) -> impl Fn(&mut Thread, Command) -> Vec<Arc<Record>> {
    |thread, command| {
        engine
            .handle(definitions, &mut controls.lock(), thread, command)
            .map(|handled| handled.records)
            .unwrap_or_default()
    }
}
