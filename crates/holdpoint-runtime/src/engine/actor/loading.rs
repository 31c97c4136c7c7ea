//! Brings an actor up to date with the store.

use std::sync::Arc;

use holdpoint_core::{Command, Record, Status, Thread};

use super::state::Actor;
use crate::base::error::Fault;
use crate::store::{self, replay};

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
                self.feed.catch_up(beginning);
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

    async fn read(&mut self, mut known: Option<Box<Thread>>) -> Result<Box<Thread>, Fault> {
        let log = store::reload(&*self.engine.store, self.id, self.feed.records_before(self.written)).await?;
        if !self.feed.leads_to(&log) {
            self.feed.fail(Fault::UnknownThread(self.id));
            self.start_afresh();
            known = None;
        }
        let thread = match known {
            Some(mut thread) => {
                let damaged = |problem| Fault::Damaged { thread: self.id, problem };
                for record in &log[thread.position() as usize..] {
                    thread.apply(record).map_err(|error| damaged(error.to_string()))?;
                }
                thread
            }
            None => Box::new(replay(self.id, &log)?),
        };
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
