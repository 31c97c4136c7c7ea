//! The positions of a log that mean something to a person, and forks from them.

use std::sync::Arc;

use crate::base::{CallId, Position, ThreadId, Timestamp};
use crate::model::Part;
use crate::record::{
    Author, Event, ForkPoint, FramePath, Generation, Header, Outcome, Record, Runner, Subject, ThreadKind,
};
use crate::refusal::Refusal;
use crate::state::{Call, Entry, Inconsistent, Thread};

/// How much of a message a description quotes.
const EXCERPT_CHARS: usize = 60;

/// A point in a thread's own log. Nobody needs one to resume.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// How many records lead up to it.
    pub position: Position,
    /// When it was reached.
    pub time: Timestamp,
    /// The public name of what had just happened.
    pub kind: &'static str,
    /// The same in words.
    pub description: String,
    /// Whether a fork can start here.
    pub can_fork: bool,
}

impl Checkpoint {
    /// A log's checkpoints, oldest first. Those in a fork's prefix are its parent's, and are left out.
    pub fn all(log: &[Arc<Record>]) -> Result<Vec<Self>, Inconsistent> {
        let start =
            log.iter().rposition(|record| matches!(record.event, Event::ThreadCreated(_))).unwrap_or(0);
        let mut thread = Thread::replay(log.get(..=start).unwrap_or_default())?;
        let mut checkpoints = Vec::new();
        for (index, record) in log.iter().enumerate().skip(start) {
            if index > start {
                thread.apply(record)?;
            }
            let next = log.get(index + 1).map(|next| &next.event);
            checkpoints.extend(describe(&thread, &record.event, next).map(|(kind, description)| Self {
                position: thread.position(),
                time: record.at,
                kind,
                description,
                can_fork: thread.check_can_go_on().is_ok() && !thread.blocks_fork(),
            }));
        }
        Ok(checkpoints)
    }

    /// The one at this position.
    pub fn find(checkpoints: &[Self], position: Position) -> Result<&Self, Refusal> {
        let found = checkpoints.iter().find(|checkpoint| checkpoint.position == position);
        found.ok_or(Refusal::UnknownCheckpoint(position))
    }
}

impl Thread {
    /// Where a fork leaves this thread, which has these checkpoints: at one of them, or else at its end.
    pub fn fork_point(&self, checkpoints: &[Checkpoint], at: Option<Position>) -> Result<ForkPoint, Refusal> {
        self.check_can_go_on()?;
        let (position, can_fork) = match at {
            Some(position) => (position, Checkpoint::find(checkpoints, position)?.can_fork),
            None => (self.position(), !self.blocks_fork()),
        };
        if can_fork {
            return Ok(ForkPoint { thread: self.id(), position, history_end: None });
        }
        // Of two that are as near, the later has the call's result.
        let usable = checkpoints.iter().rev().filter(|checkpoint| checkpoint.can_fork);
        let nearest =
            usable.map(|checkpoint| checkpoint.position).min_by_key(|other| other.abs_diff(position));
        Err(Refusal::Unforkable { position, nearest: nearest.unwrap_or(self.start() + 1) })
    }

    /// The records with which a fork from `point` begins, after the prefix that it shares.
    pub fn fork_records(
        &self,
        point: ForkPoint,
        id: ThreadId,
        by: Author,
        at: Timestamp,
        generation: Generation,
    ) -> Vec<Arc<Record>> {
        let (tenant, owner) = (self.header().tenant.clone(), by.principal.clone());
        let header = Header {
            id,
            tenant,
            owner,
            kind: ThreadKind::Conversation,
            alias: None,
            parent: Some(point),
            generation,
        };
        // A prefix that stops short of an import is no more to be trusted for that.
        let is_before_import = self.transfer.imported_at > point.position;
        let imported = is_before_import.then_some(Event::Imported { by, is_copy: false, generation });
        let events = [Event::ThreadCreated(header)].into_iter().chain(imported);
        events.map(|event| Arc::new(Record { at, event })).collect()
    }
}

/// The kind and the description of the checkpoint after `event`, if there is one.
fn describe(thread: &Thread, event: &Event, next: Option<&Event>) -> Option<(&'static str, String)> {
    let name = |path: &FramePath| thread.frame(path).map(|frame| frame.name());
    let tool = |call: CallId| thread.call(call).map(Call::tool_name);
    Some(match event {
        Event::ThreadCreated(Header { parent: None, .. }) => ("created", "Created".into()),
        Event::ThreadCreated(Header { parent: Some(parent), .. }) => {
            ("created", format!("Forked from {} at {}", parent.thread, parent.position))
        }
        Event::MessagesAdded { messages } if !matches!(next, Some(Event::TurnStarted { .. })) => {
            ("messages_added", format!("Messages added: {}", messages.len()))
        }
        Event::TurnStarted { name, .. } => {
            ("turn_started", format!("{name} began a turn{}", excerpt(thread)))
        }
        Event::ModelReplied { frame, calls, .. } if !calls.is_empty() => {
            let tools: Vec<_> = calls.iter().filter_map(|proposal| tool(proposal.call.id)).collect();
            ("calls_proposed", format!("{} asked for {}", name(frame)?, tools.join(", ")))
        }
        Event::CallProposed { proposal, .. } => {
            ("calls_proposed", format!("{} asked for {}", name(&FramePath::ROOT)?, tool(proposal.call.id)?))
        }
        Event::HoldOpened { call, subject, .. } => {
            let wanted = match subject {
                Subject::Approval { .. } => format!("the approval of {}", tool(*call)?),
                Subject::PlanReview => "a plan review".into(),
                Subject::Question { question, .. } => format!("an answer to {}", quote(question)),
                Subject::UnknownOutcome { .. } => {
                    format!("a decision on the unknown outcome of {}", tool(*call)?)
                }
            };
            ("hold_opened", format!("Waiting for {wanted}"))
        }
        Event::HoldDecided { decision, by, .. } => {
            ("hold_decided", format!("{} decided: {}", by.principal, decision.action()))
        }
        Event::VoteCast { decision, by, .. } => {
            ("vote_cast", format!("{} voted: {}", by.principal, decision.action()))
        }
        Event::HoldExpired { .. } => ("hold_expired", "A hold's deadline passed".into()),
        Event::GrantRevoked { by, .. } => ("approval_revoked", format!("{} revoked a grant", by.principal)),
        // The core's own calls show as holds and as steps.
        Event::CallSettled { call, outcome } if thread.call(*call)?.runner() != Some(Runner::Core) => {
            let result = match outcome {
                Outcome::Unknown { .. } => "has an unknown outcome",
                _ if outcome.denies_running() => "did not run",
                _ if outcome.output().is_error => "failed",
                _ => "has its result",
            };
            ("call_settled", format!("{} {result}", tool(*call)?))
        }
        Event::FrameEnded { frame, ending, .. } => {
            let kind = if frame.is_root() { "turn_ended" } else { "step_ended" };
            (kind, format!("{} ended: {}", name(frame)?, ending.name()))
        }
        Event::TurnCancelled { by, .. } => ("turn_cancelled", format!("{} cancelled the turn", by.principal)),
        Event::ModelFailed { frame, .. } => ("model_failed", format!("The model of {} failed", name(frame)?)),
        Event::Moved { by, .. } => ("moved", format!("{} moved the thread away", by.principal)),
        Event::Imported { by, .. } => ("imported", format!("{} imported the thread", by.principal)),
        Event::StoreRewound(_) => ("store_rewound", "The store went back in time".into()),
        _ => return None,
    })
}

/// The user's message that a turn answers, if it has just come.
fn excerpt(thread: &Thread) -> String {
    let prompt = thread.root().entries().last().and_then(Entry::prompt);
    prompt.map(|prompt| format!(" on {}", quote(&Part::join(&prompt.parts)))).unwrap_or_default()
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
