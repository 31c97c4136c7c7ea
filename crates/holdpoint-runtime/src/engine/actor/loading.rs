//! Brings an actor up to date with the store.

use std::sync::Arc;

use holdpoint_core::{Command, Record, Status, Thread};

use super::state::Actor;
use crate::base::error::Fault;
use crate::engine::mailbox::Request;
use crate::store::{self, Extent, Log, replay};

impl Actor {
    /// Folds on from `known` if it can. Adds to `records` whatever follows from the log as it stands.
    pub(super) async fn load(
        &mut self,
        known: Option<Box<Thread>>,
        records: &mut Vec<Arc<Record>>,
    ) -> Result<Box<Thread>, Fault> {
        let mut thread = match self.beginning.take() {
            Some(beginning) => {
                let thread = Box::new(replay(self.id, &beginning)?);
                self.written = thread.start();
                self.feed.catch_up(beginning.into());
                thread
            }
            None => self.read(known).await?,
        };
        self.engine
            .definitions
            .complete(&*self.engine.store, &mut self.definitions, self.id, thread.setup_ids().collect())
            .await?;
        if !thread.is_moved() {
            records.extend(self.handle(&mut thread, Command::Wake)?.records);
        }
        Ok(thread)
    }

    /// Whether a fold, which may have begun at a snapshot, has all that the waiting requests need.
    pub(super) fn is_enough(&self, thread: &Thread) -> bool {
        let is_served =
            |request: &Request| request.extent != Extent::Whole && thread.can_handle(&(request.plan)(thread));
        thread.folded_from() == 0
            || (thread.has_context() && self.requests.iter().chain(&self.parked).all(is_served))
    }

    /// The thread from as few records as will do, or `None` if it takes the whole log.
    async fn read_briefly(
        &mut self,
        known: Option<Box<Thread>>,
    ) -> Result<Option<(Log, Box<Thread>)>, Fault> {
        let store = &*self.engine.store;
        if self.feed.position() == 0 {
            let needs_whole = self.requests.iter().any(|request| request.extent == Extent::Whole);
            let extent = if needs_whole { Extent::Whole } else { Extent::Context };
            let (log, thread) = store::read(store, self.id, extent).await?;
            return Ok(Some((log, Box::new(thread))));
        }
        let mut written = self.feed.read(Log::clone);
        written.truncate(self.written);
        let Some(log) = store::read_on(store, self.id, written).await? else { return Ok(None) };
        let thread = match known {
            Some(mut thread) => {
                let follows = log.since(thread.position()).iter().all(|record| thread.apply(record).is_ok());
                follows.then_some(thread)
            }
            None => log.fold(self.id, log.end()).ok().map(Box::new),
        };
        Ok(thread.map(|thread| (log, thread)))
    }

    async fn read(&mut self, known: Option<Box<Thread>>) -> Result<Box<Thread>, Fault> {
        let (log, thread) = match self.read_briefly(known).await? {
            Some((log, thread)) if self.is_enough(&thread) => (log, thread),
            _ => {
                let (log, thread) = store::read(&*self.engine.store, self.id, Extent::Whole).await?;
                (log, Box::new(thread))
            }
        };
        if !self.feed.leads_to(&log) {
            self.feed.fail(Fault::UnknownThread(self.id));
            self.start_afresh();
        }
        self.written = thread.position();
        self.work.catch_up(&thread, &log);
        self.feed.catch_up(log);

        // After the log, so that under an epoch that has not changed, no dispatch in it can be another node's.
        let wants_lease = self.lease.epoch().is_some() || !self.engine.stop.is_draining();
        let epoch = match self.engine.store.cluster() {
            Some(cluster) if wants_lease && thread.status() == Status::Running => {
                cluster.claim(self.id).await?
            }
            _ => None,
        };
        self.note_lease(epoch, None);
        Ok(thread)
    }
}
