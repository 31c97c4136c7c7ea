//! Commits a step. If the store finds that it misjudged a freeze, a budget or a grant, the step is worked out again.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdpoint_core::{Amount, Controls, Digest, Record, Status, Thread};
use tokio::time::Instant;

use super::state::Actor;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::usage;
use crate::store::{Commit, HoldLimit, StoreError, UsageRow, grants, snapshots};

/// Each round learns something that stays true unless another thread changes it meanwhile.
const MAX_ROUNDS: u32 = 32;

/// What a refused commit did not know.
pub(super) enum News {
    /// The row of `continuity` has changed.
    Revision,
    /// These accounts have only this much left.
    Left(Vec<((String, String), Amount)>),
    /// There may be other shared grants in these scopes.
    Grants(Vec<Digest>),
}

/// What the refused commits of one step have taught.
#[derive(Default)]
pub(super) struct Lessons {
    rounds: u32,
    controls: Controls,
}

impl Actor {
    /// Publishes the records, unless it gives news.
    pub(super) async fn commit(
        &mut self,
        thread: &Thread,
        records: Vec<Arc<Record>>,
        tokens: Vec<UsageRow>,
        lessons: &Lessons,
    ) -> Result<Option<News>, Fault> {
        if !records.is_empty() && thread.must_be_written() {
            let mut commit = self.prepare(thread, &records);
            commit.usage = tokens;
            let scopes = std::mem::take(&mut commit.grants.scopes);
            let is_unread = |scope: &&Digest| !lessons.controls.grants.contains_key(scope);
            commit.grants.unexpected = scopes.iter().filter(is_unread).copied().collect();
            let accounts: Vec<_> =
                commit.accounts.iter().map(|it| (it.name.clone(), it.key.clone())).collect();
            let sent = Instant::now();
            let news = match self.engine.append(thread, commit).await {
                Ok(epoch) => {
                    self.note_lease(epoch, Some(sent));
                    self.written = thread.position();
                    None
                }
                Err(StoreError::Overspent(left)) => {
                    let named = |(index, left): (usize, Amount)| Some((accounts.get(index)?.clone(), left));
                    Some(News::Left(left.into_iter().filter_map(named).collect()))
                }
                Err(StoreError::GrantsChanged) => Some(News::Grants(scopes)),
                Err(StoreError::Conflict) if self.engine.store.continuity_row().revision != self.revision => {
                    Some(News::Revision)
                }
                Err(error) => return Err(error.into()),
            };
            if news.is_some() {
                return Ok(news);
            }
        } else {
            usage::defer(&self.engine, tokens);
        }
        self.publish(thread, records);
        Ok(None)
    }

    fn prepare(&mut self, thread: &Thread, records: &[Arc<Record>]) -> Commit {
        let mut unwritten = self.feed.read(|log| log.since(self.written).to_vec());
        unwritten.extend(records.iter().cloned());
        let mut commit = Commit::new(thread, &unwritten, &self.definitions);
        (commit.follows, commit.epoch) = (self.feed.time_at(self.written), self.lease.epoch());
        commit.revision = self.revision;
        commit.preconditions = std::mem::take(&mut self.preconditions);
        commit.hold_limit = (self.written == 0 && thread.outside_call().is_some()).then(|| HoldLimit {
            setting: self.engine.limits.settings.holds_per_caller,
            is_held: !commit.holds.is_empty()
                || thread.unsettled_calls().any(|call| call.awaited_preview().is_some()),
        });
        commit
    }

    fn publish(&mut self, thread: &Thread, records: Vec<Arc<Record>>) {
        // Before anyone hears of the records, so that a client's next request finds the slot free.
        let has_work = thread.status() == Status::Running && self.may_act();
        let slot = self.slot.take();
        self.slot = has_work.then(|| slot.unwrap_or_else(|| self.engine.limits.runs.take()));
        let (telemetry, first) = (&self.engine.telemetry, self.feed.position());
        telemetry.note_records(thread, &records, &self.definitions);
        self.feed.publish(records);
        self.feed.read(|log| telemetry.trace_records(thread, log, first));
    }

    /// Keeps the thread's state for later readers, if that is due.
    pub(super) async fn keep_snapshot(&mut self, thread: &Thread) {
        if thread.position() == self.written
            && let Some(state) = thread.snapshot()
            && let Err(error) = Box::pin(snapshots::keep(&*self.engine.store, thread, state)).await
        {
            tracing::debug!(thread = %self.id, %error, "a snapshot was not kept");
        }
    }

    /// Takes the news in, and gives the thread as it was before the step.
    pub(super) async fn roll_back(&mut self, news: News, lessons: &mut Lessons) -> Result<Thread, Fault> {
        lessons.rounds += 1;
        if lessons.rounds > MAX_ROUNDS {
            return Err(Fault::Store("its budgets or grants kept changing during a commit".into()));
        }
        let thread = self.feed.read(|log| log.fold(self.id, log.end()))?;
        match news {
            News::Revision => {}
            News::Left(left) => {
                lessons
                    .controls
                    .left
                    .extend(left.into_iter().map(|(account, left)| (account, left.max(Amount::ZERO))));
            }
            News::Grants(scopes) => {
                let (header, known) = (thread.header(), self.controls.get_mut().grants.keys().copied());
                for scope in BTreeSet::from_iter(known.chain(scopes)) {
                    let found =
                        grants::shared(&*self.engine.store, (&header.tenant, &header.owner, scope), now());
                    lessons.controls.grants.insert(scope, found.await?);
                }
            }
        }
        self.controls.get_mut().clone_from(&lessons.controls);
        self.revision = self.engine.store.continuity_row().revision;
        Ok(thread)
    }
}
