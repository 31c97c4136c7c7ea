//! What an actor waits for, and when it leaves.

use std::time::Duration;

use holdpoint_core::{Status, Thread};

use super::state::Actor;
use crate::base::error::Fault;

/// How long a draft that is kept grows before its next piece is committed.
const DRAFT_INTERVAL: Duration = Duration::from_millis(100);

/// After this many polls, a node that is stopping no longer expects another to take its thread.
const MAX_UNLEASED_POLLS: u32 = 3;

impl Actor {
    /// Waits until there is something to handle. Gives `false` if there never will be.
    pub(super) async fn wait(&mut self) -> bool {
        if !self.store_tasks.is_empty() {
            return true;
        }
        if self.retry.is_none() && self.work.is_idle() {
            return self.linger().await;
        }
        // A late result needs no lease, so listening for one must not keep the thread from other nodes.
        if self.retry.is_none() && self.engine.stop.is_draining() && !self.work.needs_lease() {
            self.lease.release().await;
        }
        let drafting = self.thread.as_deref().filter(|thread| thread.draft_to_keep().is_some());
        let next_piece = async {
            self.feed.await_piece(drafting?).await;
            tokio::time::sleep(DRAFT_INTERVAL).await;
            Some(())
        };
        tokio::select! {
            biased;
            mail = self.mailbox.recv() => mail.map(|mail| self.receive(mail)).is_some(),
            () = self.work.next_report(), if self.retry.is_none() => true,
            Some(()) = next_piece => true,
            () = async { tokio::time::sleep(self.retry.unwrap_or_default()).await }, if self.retry.is_some() => true,
        }
    }

    /// With nothing under way, it stays only for the clients that still expect something.
    async fn linger(&mut self) -> bool {
        // It still has one only if the node is stopping, and has left a call unsent.
        self.lease.release().await;
        let is_unclaimed = self.engine.stop.is_draining() && self.unleased_polls >= MAX_UNLEASED_POLLS;
        let is_running = self.thread.as_deref().is_some_and(|thread| thread.status() == Status::Running);
        let runs_elsewhere = self.is_shared() && is_running && !is_unclaimed;
        if !runs_elsewhere {
            for request in self.parked.drain(..) {
                let _ = request.reply.send(Err(Fault::Busy));
            }
        }
        // A run or an outside call that waits for other people goes on in this feed, for as long as anyone reads it.
        let is_awaited = |thread: &Thread| {
            thread.has_open_runs()
                || thread.outside_call().is_some_and(|outside| outside.call.outcome().is_none())
        };
        if runs_elsewhere || self.thread.as_deref().is_some_and(is_awaited) {
            tokio::select! {
                biased;
                mail = self.mailbox.recv() => return mail.map(|mail| self.receive(mail)).is_some(),
                () = self.feed.unwatched(), if self.parked.is_empty() => {}
                () = self.engine.stop.ending(), if !runs_elsewhere => {}
            }
        }
        !self.engine.mailboxes.retire(self.id, &self.mailbox)
    }
}
