//! What a thread's followers can see: its committed records, the replies being written, and calls' progress.
//!
//! There is one copy, and each follower keeps its own place in it. So a stalled reader has no queue
//! that could grow, and holds up nobody.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use holdpoint_core::{CallId, DraftPiece, FramePath, Position, Record, ReplyId, Thread, Timestamp};
use tokio::sync::watch;

use crate::base::error::Fault;
use crate::model::Draft;
use crate::store::Log;
use crate::tools::{Progress, ProgressSink};

#[derive(Debug, Default)]
pub(super) struct Published {
    pub(super) log: Log,
    pub(super) drafts: Vec<Unfinished>,
    /// The latest of each running call, oldest first.
    pub(super) progress: Vec<Reported>,
    /// How often progress has been reported.
    reports: u64,
    /// Whether anyone needs waking for a draft or for progress.
    pub(super) has_live_readers: AtomicBool,
    /// How many commits have failed, and why the last did.
    pub(super) failures: u64,
    pub(super) last_failure: Option<Fault>,
}

impl Published {
    fn uncommitted(&self, thread: &Thread) -> Option<(&Unfinished, &str, &str)> {
        let revision = thread.draft_to_keep()?;
        let draft = self.drafts.iter().rfind(|draft| draft.frame.is_root() && draft.revision == revision)?;
        let kept = thread.draft().filter(|kept| kept.reply == draft.id);
        let (reasoning, text) = kept.map_or((0, 0), |kept| (kept.reasoning.len(), kept.text.len()));
        let (reasoning, text) = (draft.reasoning.get(reasoning..)?, draft.text.get(text..)?);
        (reasoning.len() + text.len() > 0).then_some((draft, reasoning, text))
    }
}

/// A reply that is not in the log yet.
#[derive(Debug)]
pub(super) struct Unfinished {
    pub(super) frame: FramePath,
    pub(super) revision: Position,
    pub(super) id: ReplyId,
    pub(super) reasoning: String,
    pub(super) text: String,
    pub(super) is_seen: AtomicBool,
    pub(super) retry: Option<Retry>,
}

/// A model request that is being made again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retry {
    /// The number of the attempt, counted from 1.
    pub attempt: u32,
    /// Why the one before it failed.
    pub cause: String,
}

/// A call's progress, numbered so that a follower can tell whether it is new.
#[derive(Debug)]
pub(super) struct Reported {
    pub(super) number: u64,
    pub(super) call: CallId,
    pub(super) progress: Progress,
}

/// The writing end.
#[derive(Clone, Default)]
pub(super) struct Feed(watch::Sender<Published>);

/// The reading end.
#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) published: watch::Receiver<Published>,
    /// Failures up to this count were before its time.
    pub(super) failures: u64,
    /// The records that the subscriber's own command made.
    pub(super) own: Range<Position>,
}

impl Feed {
    pub(super) fn subscribe(&self, own: Range<Position>) -> Subscription {
        Subscription { own, failures: self.0.borrow().failures, published: self.0.subscribe() }
    }

    /// Returns once nobody follows.
    pub(super) async fn unwatched(&self) {
        self.0.closed().await;
    }

    pub(super) fn position(&self) -> Position {
        self.read(Log::end)
    }

    pub(super) fn read<T>(&self, reader: impl FnOnce(&Log) -> T) -> T {
        reader(&self.0.borrow().log)
    }

    /// The time of the last record before `position`.
    pub(super) fn time_at(&self, position: Position) -> Option<Timestamp> {
        self.read(|log| log.time_at(position))
    }

    /// Whether `log` goes on from what is published, rather than having taken its place.
    pub(super) fn leads_to(&self, log: &Log) -> bool {
        let end = self.position();
        end == 0 || log.time_at(end) == self.time_at(end)
    }

    pub(super) fn publish(&self, records: Vec<Arc<Record>>) {
        if !records.is_empty() {
            self.0.send_modify(|published| published.log.extend(records));
        }
    }

    /// Publishes what the store has. It must cover all that is published, since followers may be anywhere in that.
    pub(super) fn catch_up(&self, log: Log) {
        self.0.send_modify(|published| published.log = log);
    }

    /// Lets go of the current followers, who would otherwise wait for as long as the store is away.
    pub(super) fn fail(&self, fault: Fault) {
        self.0.send_modify(|published| {
            published.failures += 1;
            published.last_failure = Some(fault);
        });
    }

    pub(super) fn draft(&self, frame: FramePath, revision: Position, id: ReplyId) -> FeedDraft {
        let (reasoning, text, is_seen, retry) = Default::default();
        self.edit_quietly(|drafts| {
            drafts.push(Unfinished { frame, revision, id, reasoning, text, is_seen, retry })
        });
        FeedDraft { feed: self.clone(), id }
    }

    /// The call's progress is forgotten when the sink is dropped.
    pub(super) fn progress_of(&self, call: CallId) -> ProgressSink {
        let slot = FeedProgress { feed: self.clone(), call };
        Arc::new(move |progress| slot.replace(Some(progress)))
    }

    /// What the root's model has written beyond the draft in the log, if a run keeps that.
    pub(super) fn uncommitted_piece(&self, thread: &Thread) -> Option<DraftPiece> {
        let published = self.0.borrow();
        let (draft, reasoning, text) = published.uncommitted(thread)?;
        draft.is_seen.store(true, Relaxed);
        Some(DraftPiece { reply: draft.id, reasoning: reasoning.into(), text: text.into() })
    }

    /// Returns once there is such a piece.
    pub(super) async fn await_piece(&self, thread: &Thread) {
        let mut published = self.0.subscribe();
        published.borrow().has_live_readers.store(true, Relaxed);
        let _ = published.wait_for(|published| published.uncommitted(thread).is_some()).await;
    }

    fn edit_quietly(&self, edit: impl FnOnce(&mut Vec<Unfinished>)) {
        self.0.send_if_modified(|published| {
            edit(&mut published.drafts);
            false
        });
    }
}

/// One call's place in a feed.
struct FeedProgress {
    feed: Feed,
    call: CallId,
}

impl FeedProgress {
    fn replace(&self, progress: Option<Progress>) {
        self.feed.0.send_if_modified(|published| {
            published.progress.retain(|reported| reported.call != self.call);
            let Some(progress) = progress else { return false };
            published.reports += 1;
            published.progress.push(Reported { number: published.reports, call: self.call, progress });
            published.has_live_readers.load(Relaxed)
        });
    }
}

impl Drop for FeedProgress {
    fn drop(&mut self) {
        self.replace(None);
    }
}

/// One reply's place in a feed. Followers get whatever they missed of it from its record.
pub(super) struct FeedDraft {
    feed: Feed,
    id: ReplyId,
}

impl FeedDraft {
    fn edit(&self, edit: impl FnOnce(&mut Unfinished)) {
        self.feed.0.send_if_modified(|published| {
            published.drafts.iter_mut().find(|draft| draft.id == self.id).map(edit);
            published.has_live_readers.load(Relaxed)
        });
    }
}

impl Draft for FeedDraft {
    fn text(&self, delta: &str) {
        self.edit(|draft| draft.text.push_str(delta));
    }

    fn reasoning(&self, delta: &str) {
        self.edit(|draft| draft.reasoning.push_str(delta));
    }

    fn retract(&self) -> bool {
        let mut is_unseen = false;
        self.edit(|draft| {
            is_unseen = !draft.is_seen.load(Relaxed);
            if is_unseen {
                draft.text.clear();
                draft.reasoning.clear();
            }
        });
        is_unseen
    }

    fn retrying(&self, cause: &str) {
        self.edit(|draft| {
            let attempt = draft.retry.as_ref().map_or(1, |retry| retry.attempt) + 1;
            draft.retry = Some(Retry { attempt, cause: cause.into() });
        });
    }
}

impl Drop for FeedDraft {
    fn drop(&mut self) {
        self.feed.edit_quietly(|drafts| drafts.retain(|draft| draft.id != self.id));
    }
}
