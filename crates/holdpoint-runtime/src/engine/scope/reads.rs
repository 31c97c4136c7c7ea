//! What a caller can look at.

use std::sync::Arc;

use futures_util::future::try_join_all;
use holdpoint_core::{
    Checkpoint, Definitions, Digest, Header, HoldId, Position, Record, Refusal, RunId, Thread, ThreadId,
};

use super::Scope;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::engine::hold_changes::HoldChanges;
use crate::store::{
    self, Activity, Extent, HoldCounts, HoldQuery, RunQuery, ThreadQuery, ThreadSearch, awaited, replay,
    runs, thread_search,
};
use crate::views::{self, Hold, Snapshot, ThreadSummary, show_hold};

const MAX_SEARCH_BYTES: usize = 1024;
const MAX_SEARCH_WORDS: usize = 32;

impl Scope {
    /// The thread that a client means by `alias`, which may also be a thread's own id.
    pub async fn find(&self, alias: &str) -> Result<Option<ThreadId>, Fault> {
        if let Ok(id) = alias.parse() {
            match self.read_last_turns(id).await {
                Err(Fault::UnknownThread(_)) => {}
                found => return found.map(|_| Some(id)),
            }
        }
        Ok(self.engine.store.named(self.tenant(), Header::name_of(alias)).await?)
    }

    /// A thread as the store has it.
    pub async fn read(&self, thread: ThreadId) -> Result<Thread, Fault> {
        Ok(self.read_with_log(thread).await?.1)
    }

    /// A thread with its last few turns, and so with all that is open. It may lack older ones.
    pub async fn read_last_turns(&self, id: ThreadId) -> Result<Thread, Fault> {
        self.within_reach(store::read(&*self.engine.store, id, Extent::LastTurns).await?.1)
    }

    /// A hold's thread, which may lack the turns before that hold's.
    pub async fn read_around(&self, hold: HoldId) -> Result<Thread, Fault> {
        self.within_reach(self.engine.read_around(hold).await?.1)
    }

    /// A thread with the records that it folds from.
    pub async fn read_with_log(&self, id: ThreadId) -> Result<(Vec<Arc<Record>>, Thread), Fault> {
        let (log, thread) = self.engine.read_log(id).await?;
        Ok((log, self.within_reach(thread)?))
    }

    fn within_reach(&self, thread: Thread) -> Result<Thread, Fault> {
        if self.reach.covers_thread(thread.header()) {
            Ok(thread)
        } else {
            Err(Fault::UnknownThread(thread.id()))
        }
    }

    /// A thread as it stood at one of its checkpoints.
    pub async fn read_at(&self, id: ThreadId, checkpoint: Position) -> Result<Thread, Fault> {
        let (log, _) = self.read_with_log(id).await?;
        Checkpoint::find(&checkpoints(id, &log)?, checkpoint)?;
        replay(id, &log[..checkpoint as usize])
    }

    /// The ids of the threads that match, newest first.
    pub async fn threads(&self, query: ThreadQuery) -> Result<Vec<ThreadId>, Fault> {
        Ok(self.engine.store.threads(&self.reach, query).await?)
    }

    /// The threads that match, by their last activity. A text that is a thread's id or alias finds just that thread.
    pub async fn search_threads(&self, search: &ThreadSearch) -> Result<Vec<Activity>, Fault> {
        let text = search.text.as_deref().unwrap_or_default().trim();
        if text.len() > MAX_SEARCH_BYTES || text.split_whitespace().count() > MAX_SEARCH_WORDS {
            return Err(Fault::Invalid(format!(
                "the text to search for may have at most {MAX_SEARCH_WORDS} words and {MAX_SEARCH_BYTES} bytes"
            )));
        }
        let mut only = text.parse().ok();
        if only.is_none() && !text.is_empty() {
            // Another owner's alias must not hide this caller's threads, which would also give it away.
            let named = self.engine.store.named(self.tenant(), Header::name_of(text)).await?;
            if let Some(id) = named
                && let Some(row) = self.engine.store.thread_row(id).await?
            {
                only = self.reach.covers(&row.tenant, &row.owner).then_some(id);
            }
        }
        Ok(thread_search::list(&*self.engine.store, &self.reach, search, only).await?)
    }

    /// The stored responses of the caller's own threads, even if it reaches others too.
    ///
    /// `None` if `query.after` is not among them.
    pub async fn runs(&self, query: &RunQuery) -> Result<Option<Vec<RunId>>, Fault> {
        Ok(runs::list(&*self.engine.store, (self.tenant(), &self.author().principal), query).await?)
    }

    pub async fn holds(&self, query: HoldQuery) -> Result<Vec<HoldId>, Fault> {
        Ok(self.engine.store.holds(&self.reach, query).await?)
    }

    /// Only the open holds that this caller's agreement would bring nearer to their answer.
    pub async fn holds_for_me(&self, query: HoldQuery) -> Result<Vec<HoldId>, Fault> {
        Ok(awaited::list(&*self.engine.store, &self.reach, &query, self.author()).await?)
    }

    pub async fn count_holds(&self) -> Result<HoldCounts, Fault> {
        Ok(awaited::count(&*self.engine.store, &self.reach, self.author()).await?)
    }

    /// Listens from now on.
    pub fn hold_changes(&self) -> HoldChanges {
        HoldChanges { changes: self.engine.hold_changes.subscribe(), reach: self.reach.clone() }
    }

    /// Some of the definitions that a thread has pinned.
    pub async fn definitions(&self, thread: &Thread, setup_ids: Vec<Digest>) -> Result<Definitions, Fault> {
        self.engine.load_definitions(thread.id(), setup_ids).await
    }

    /// A thread's state, with whatever definitions it takes to show it.
    pub async fn snapshot(&self, thread: &Thread) -> Result<Snapshot, Fault> {
        let (holds, continuity) = (self.view_open_holds(thread).await?, self.continuity());
        let remembered: Vec<_> =
            thread.remembered(&continuity, now()).map(|grant| self.view_hold(thread, grant.hold)).collect();
        Ok(Snapshot::new(thread, holds, try_join_all(remembered).await?))
    }

    /// The threads that an index listed, less those that are gone or damaged.
    pub async fn summarise(&self, ids: &[ThreadId]) -> Result<Vec<ThreadSummary>, Fault> {
        let mut summaries = Vec::new();
        for &id in ids {
            summaries.extend(listed(self.read_last_turns(id).await)?.as_ref().map(ThreadSummary::of));
        }
        Ok(summaries)
    }

    /// Oldest first.
    pub async fn view_checkpoints(&self, id: ThreadId) -> Result<Vec<views::Checkpoint>, Fault> {
        Ok(checkpoints(id, &self.read_with_log(id).await?.0)?.into_iter().map(Into::into).collect())
    }

    /// One of a thread's holds, with whatever definitions it takes to show it.
    pub async fn view_hold(&self, thread: &Thread, id: HoldId) -> Result<Hold, Fault> {
        let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
        let definitions = self.definitions(thread, vec![call.member.setup_id]).await?;
        Ok(show_hold(
            thread,
            hold,
            call,
            &definitions,
            &self.config().policy,
            &self.continuity(),
            Some(self.author()),
        ))
    }

    /// A thread's open holds, in the order of their calls.
    pub async fn view_open_holds(&self, thread: &Thread) -> Result<Vec<Hold>, Fault> {
        let views: Vec<_> = thread.open_holds().map(|hold| self.view_hold(thread, hold.id)).collect();
        try_join_all(views).await
    }

    /// The holds that an index listed, less those whose threads are gone or damaged.
    pub async fn view_holds(&self, ids: &[HoldId]) -> Result<Vec<Hold>, Fault> {
        self.view_holds_as(ids, |_, hold| hold).await
    }

    /// Like [`Self::view_holds`], but keeps only what `keep` makes of each, since a hold may be huge.
    pub async fn view_holds_as<T>(
        &self,
        ids: &[HoldId],
        keep: impl Fn(&Thread, Hold) -> T,
    ) -> Result<Vec<T>, Fault> {
        let mut holds = Vec::new();
        for ids in ids.chunk_by(|a, b| a.thread() == b.thread()) {
            let Some(mut thread) = listed(self.read_around(ids[0]).await)? else { continue };
            for &id in ids {
                if thread.hold(id).is_none() {
                    let Some(whole) = listed(self.read(id.thread()).await)? else { break };
                    thread = whole;
                }
                holds.push(keep(&thread, self.view_hold(&thread, id).await?));
            }
        }
        Ok(holds)
    }
}

/// A thread that an index listed, unless it is gone or unreadable, which must not hide the others.
pub(super) fn listed(read: Result<Thread, Fault>) -> Result<Option<Thread>, Fault> {
    match read {
        Ok(thread) => Ok(Some(thread)),
        Err(Fault::UnknownThread(_)) => Ok(None),
        Err(fault) if fault.is_unreadable() => {
            tracing::error!("{fault}");
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}

pub(super) fn checkpoints(thread: ThreadId, log: &[Arc<Record>]) -> Result<Vec<Checkpoint>, Fault> {
    Checkpoint::all(log).map_err(|error| Fault::Damaged { thread, problem: error.to_string() })
}
