//! Reads a stretch of a log record by record, the same whether it is live or long over.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use holdpoint_core::{
    CallId, CallState, Definitions, Digest, Event, FailureKind, FramePath, Position, Record, Refusal,
    ReplyId, RunId, RunStart, Setup, Thread, ThreadId, Timestamp,
};

use super::feed::{Published, Retry, Subscription};
use super::shared::Engine;
use crate::base::error::Fault;
use crate::config::Config;
use crate::tools::Progress;

/// One step of a thread.
#[derive(Debug)]
pub enum Update {
    /// More of a reply's reasoning. All of it comes before the reply's record.
    Reasoning(Delta),
    /// More of a reply's text. All of it comes before the reply's record.
    Text(Delta),
    /// A reply that was shown in part will never be finished.
    Abandoned(ReplyId),
    /// A running call's latest progress. Only a live follower gets it, and a slow one misses steps.
    Progress(CallId, Progress),
    /// A committed record, which is already folded into [`Follower::thread`].
    Record(Arc<Record>),
}

/// A piece of a reply.
#[derive(Debug)]
pub struct Delta {
    pub frame: FramePath,
    pub reply: ReplyId,
    pub text: String,
}

/// A run, and a follower at its start.
#[derive(Debug)]
pub struct Watch {
    pub run: Arc<RunStart>,
    pub started: Timestamp,
    /// It finishes where the run ends.
    pub follower: Follower,
}

/// A reader with its own fold of the thread.
#[derive(Debug)]
pub struct Follower {
    engine: Arc<Engine>,
    subscription: Subscription,
    /// Without one, it reads until it has caught up with a thread that is at rest.
    run: Option<Arc<RunStart>>,
    thread: Thread,
    definitions: Definitions,
    is_live: bool,
    shown: Vec<Shown>,
    /// The number of the last progress that was given.
    progress_shown: u64,
    /// Whether the last record added to the thread's draft, and that has yet to be given.
    has_new_piece: bool,
}

/// How much of an unfinished reply a follower has been given.
#[derive(Debug)]
struct Shown {
    frame: FramePath,
    reply: ReplyId,
    reasoning: usize,
    text: usize,
}

impl Watch {
    /// `setup` is the request's own, which the store lacks if the thread is not to be kept.
    pub(super) fn new(
        engine: Arc<Engine>,
        subscription: Subscription,
        id: RunId,
        setup: Option<Setup>,
    ) -> Result<Self, Fault> {
        let (run, started) = start_of(&subscription, id)?;
        let mut follower = Follower::at(engine, subscription, id.thread(), run.from)?;
        follower.run = Some(run.clone());
        follower.definitions.extend(setup.map(|setup| (setup.digest(), setup)));
        Ok(Self { run, started, follower })
    }

    /// Whether its fold has all that the model was shown when the run began. A response may repeat that.
    pub(super) fn has_context(&self) -> bool {
        self.follower.thread.has_context()
    }
}

impl Follower {
    pub(super) fn at(
        engine: Arc<Engine>,
        subscription: Subscription,
        id: ThreadId,
        position: Position,
    ) -> Result<Self, Fault> {
        let thread = subscription.published.borrow().log.fold(id, position)?;
        let (definitions, shown, progress_shown) = Default::default();
        Ok(Self {
            engine,
            subscription,
            run: None,
            thread,
            definitions,
            is_live: false,
            shown,
            progress_shown,
            has_new_piece: false,
        })
    }

    /// Goes to the start of another run in the records that it has, and folds on from here if it can.
    pub fn move_to(mut self, id: RunId) -> Result<Watch, Fault> {
        let (run, started) = start_of(&self.subscription, id)?;
        if run.from < self.thread.position() {
            return Watch::new(self.engine, self.subscription, id, None);
        }
        self.run = None;
        while self.thread.position() < run.from && self.next_ready()?.is_some() {}
        (self.run, self.shown, self.has_new_piece) = (Some(run.clone()), Vec::new(), false);
        Ok(Watch { run, started, follower: self })
    }

    /// Asks for replies while they are written. A model request cannot be retried once a client has
    /// seen some of it, so only streams should.
    pub fn go_live(&mut self) {
        self.is_live = true;
        self.subscription.published.borrow().has_live_readers.store(true, Relaxed);
    }

    /// The thread as of the last update.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// The configuration that is in force.
    pub fn config(&self) -> Arc<Config> {
        self.engine.config()
    }

    /// Definitions that cover what the thread is doing, and these setups besides.
    pub async fn definitions(
        &mut self,
        setup_ids: impl IntoIterator<Item = Digest>,
    ) -> Result<(&Thread, &Definitions), Fault> {
        let setup_ids = self.thread.setup_ids().chain(setup_ids).collect();
        self.engine
            .definitions
            .complete(&*self.engine.store, &mut self.definitions, self.thread.id(), setup_ids)
            .await?;
        Ok((&self.thread, &self.definitions))
    }

    /// A model request that this node is making again, and that has given no text yet.
    pub fn retry(&self) -> Option<Retry> {
        let published = self.subscription.published.borrow();
        let mut empty =
            published.drafts.iter().filter(|draft| draft.text.is_empty() && draft.reasoning.is_empty());
        empty.find_map(|draft| draft.retry.clone())
    }

    /// Whether the records that its own command made have all been given.
    pub fn is_past_command(&self) -> bool {
        self.thread.position() >= self.subscription.own.end
    }

    pub fn is_finished(&self) -> bool {
        let position = self.thread.position();
        match &self.run {
            Some(run) => {
                run.until.or_else(|| self.thread.run(run.id)?.end).is_some_and(|end| position >= end)
            }
            None => position == self.subscription.published.borrow().log.end() && self.thread.is_at_rest(),
        }
    }

    /// Waits for the next update, or gives `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Update>, Fault> {
        loop {
            let update = self.next_ready()?;
            if update.is_some() || self.is_finished() {
                return Ok(update);
            }
            self.subscription.published.changed().await.map_err(|_| Fault::Closed)?;
        }
    }

    /// The next update, if it is there already.
    pub fn next_ready(&mut self) -> Result<Option<Update>, Fault> {
        if self.is_finished() {
            return Ok(None);
        }
        if let Some(draft) = self.thread.draft().filter(|_| self.has_new_piece) {
            match place(&mut self.shown, &FramePath::ROOT, draft.reply).advance(&draft.reasoning, &draft.text)
            {
                None => self.has_new_piece = false,
                piece => return Ok(piece),
            }
        }
        let published = self.subscription.published.borrow_and_update();
        let Some(record) = published.log.get(self.thread.position()).cloned() else {
            return match &published.last_failure {
                Some(fault) if published.failures > self.subscription.failures => Err(fault.clone()),
                _ if self.is_live => Ok(read_drafts(&mut self.shown, &published, &self.thread)
                    .or_else(|| read_progress(&mut self.progress_shown, &published, &self.thread))),
                _ => Ok(None),
            };
        };
        drop(published);
        if let Some(update) = self.due_before(&record.event) {
            return Ok(Some(update));
        }
        let (id, next) = (self.thread.id(), self.thread.position() + 1);
        if self.thread.apply(&record).is_err() {
            // The record reaches back past this fold's snapshot. The actor has had to read the rest for it.
            self.thread = self.subscription.published.borrow().log.fold(id, next)?;
        }
        self.has_new_piece = matches!(record.event, Event::Drafted(_));
        Ok(Some(Update::Record(record)))
    }

    /// Finishes or abandons the replies that a record closes.
    fn due_before(&mut self, event: &Event) -> Option<Update> {
        let (frame, id, reply) = match event {
            Event::ModelReplied { frame, reply, .. } => (Some(frame), reply.id.parse().ok(), Some(reply)),
            Event::Drafted(piece) => (None, Some(piece.reply), None),
            Event::ModelFailed { failure, .. } if failure.kind == FailureKind::SafetyStop => {
                (None, None, None)
            }
            Event::ModelFailed { frame, .. } | Event::FrameEnded { frame, .. } => (Some(frame), None, None),
            Event::TurnCancelled { .. } | Event::StoreRewound(_) | Event::Suspended(_) => (None, None, None),
            _ => return None,
        };
        let is_abandoned =
            |shown: &Shown| frame.is_none_or(|frame| shown.frame.is_within(frame)) && Some(shown.reply) != id;
        if let Some(index) = self.shown.iter().position(is_abandoned) {
            return Some(Update::Abandoned(self.shown.remove(index).reply));
        }
        let (reply, id) = (reply?, id?);
        let rest = place(&mut self.shown, frame?, id).advance(&reply.reasoning, &reply.text);
        if rest.is_none() {
            self.shown.retain(|shown| shown.reply != id);
        }
        rest
    }
}

fn start_of(subscription: &Subscription, id: RunId) -> Result<(Arc<RunStart>, Timestamp), Refusal> {
    let published = subscription.published.borrow();
    let start = published.log.records().iter().rev().find_map(|record| match &record.event {
        Event::RunStarted(run) if run.id == id => Some((run.clone(), record.at)),
        _ => None,
    });
    start.ok_or(Refusal::UnknownRun(id))
}

fn read_drafts(shown: &mut Vec<Shown>, published: &Published, thread: &Thread) -> Option<Update> {
    // The draft of a frame that was cancelled stays until its task has gone.
    let is_wanted = |frame| thread.frame(frame).is_some_and(|frame| frame.is_in_turn());
    let mut begun = published
        .drafts
        .iter()
        .filter(|draft| is_wanted(&draft.frame) && draft.text.len() + draft.reasoning.len() > 0);
    begun.find_map(|draft| {
        draft.is_seen.store(true, Relaxed);
        place(shown, &draft.frame, draft.id).advance(&draft.reasoning, &draft.text)
    })
}

fn read_progress(shown: &mut u64, published: &Published, thread: &Thread) -> Option<Update> {
    // A call that has timed out is still listened to, but no longer shown as running.
    let is_running = |call| thread.call(call).is_some_and(|call| call.state == CallState::Dispatched);
    let update =
        published.progress.iter().find(|reported| reported.number > *shown && is_running(reported.call))?;
    *shown = update.number;
    Some(Update::Progress(update.call, update.progress.clone()))
}

fn place<'a>(shown: &'a mut Vec<Shown>, frame: &FramePath, reply: ReplyId) -> &'a mut Shown {
    let index = shown.iter().position(|shown| shown.reply == reply).unwrap_or_else(|| {
        shown.push(Shown { frame: frame.clone(), reply, reasoning: 0, text: 0 });
        shown.len() - 1
    });
    &mut shown[index]
}

impl Shown {
    fn advance(&mut self, reasoning: &str, text: &str) -> Option<Update> {
        let (frame, reply) = (&self.frame, self.reply);
        let rest = |whole: &str, shown: &mut usize| {
            let rest = whole.get(*shown..).filter(|rest| !rest.is_empty())?;
            *shown = whole.len();
            Some(Delta { frame: frame.clone(), reply, text: rest.into() })
        };
        rest(reasoning, &mut self.reasoning)
            .map(Update::Reasoning)
            .or_else(|| rest(text, &mut self.text).map(Update::Text))
    }
}
