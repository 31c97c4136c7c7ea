//! Commands: a command and a state give records, or a refusal.
//!
//! Each command is worked out against `&Thread`, which can refuse but cannot write. Only then are
//! its events folded in, which cannot be refused. So a refusal never leaves a trace.

mod advance;
mod built_in;
mod call_events;
mod compaction;
mod context;
mod controls;
mod decide;
mod dispatch;
mod edit;
mod frames;
mod freezes;
mod grants;
mod growth;
mod outside;
mod previews;
mod reply;
mod report;
mod rule_check;
mod store_rewind;
mod submit;

use std::sync::Arc;

use serde_json::Value;

pub use self::context::{Context, Receipt};
pub use self::controls::Controls;
pub use self::edit::Edit;
pub use self::frames::TeamProgress;
pub use self::outside::{CallerCommand, OutsideProposal};
pub use self::reply::parse_arguments;
pub use self::report::{Availability, CallReport};
pub use self::submit::{Anchor, Answer, Submission, Supersede};
use crate::base::{CallId, HoldId, Position, ReplyId, RunId};
use crate::model::{Compacted, Message, ModelFailure, ModelOutput};
use crate::record::{Author, CancelReason, Decision, DraftPiece, Ending, Event, FramePath, Record};
use crate::refusal::Refusal;
use crate::state::{Run, Thread};

/// Something that a client or a driver tells a thread.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "a variant's fields are described by their types")]
pub enum Command {
    /// Nothing. A driver sends it after loading a log, which may stop between any two records.
    Wake,
    /// A client's request: answers, new messages, or just a wish to catch up.
    Submit(Arc<Submission>),
    /// What the caller of an outside call does, in order. Only the first step may be one that can be refused.
    Caller(Vec<CallerCommand>),
    /// Answers a hold, with nobody watching what follows.
    Decide { hold: HoldId, decision: Decision, reason: Option<String>, by: Author },
    /// Says that these configured servers may now take their credentials, so the calls that wait for that are tried again.
    RetryParked { servers: Vec<String> },
    /// Withdraws the grant that was given on this hold.
    Revoke { hold: HoldId, by: Author },
    /// Ends the turn that has this [number](Thread::turn). With none, it ends whichever is under way.
    Cancel { turn: Option<u32>, by: Author },
    /// Replaces the client's data about the thread.
    Annotate { metadata: Value },
    /// Gives a new thread its earlier history, without starting a turn.
    Seed { messages: Vec<Message>, metadata: Value },
    /// Closes the thread here, so that it can go on in another store.
    Move { by: Author, to: Option<String> },
    /// Takes over a log that came from another store. It is only a copy unless it was moved, and `is_repeat`
    /// says that this store has taken the same move in before.
    Import { by: Author, is_repeat: bool },
    /// Changes the history between turns.
    Edit { edit: Edit, by: Author },
    /// Deletes a run that has ended.
    DeleteRun(RunId),
    /// Says that a run's client has gone without its reply.
    LoseReply(RunId),
    /// Brings more of the reply to the model request that [`Thread::draft_to_keep`] names.
    Draft { revision: Position, piece: DraftPiece },
    /// Reports on [`Effect::AskModel`](crate::Effect::AskModel).
    ModelEnded {
        frame: FramePath,
        revision: Position,
        id: ReplyId,
        result: Result<ModelOutput, ModelFailure>,
    },
    /// Reports on [`Effect::AskModel`](crate::Effect::AskModel) that its conversation had to be compacted.
    /// Without the reply to what was left, the request is due again.
    Compact {
        frame: FramePath,
        revision: Position,
        compactions: Vec<Compacted>,
        reply: Option<(ReplyId, ModelOutput)>,
    },
    /// Reports on [`Effect::PreparePreview`](crate::Effect::PreparePreview). `tool` was looked for, as `server/tool`.
    SendPreview { call: CallId, tool: String, availability: Availability },
    /// Reports on [`Effect::AwaitPreview`](crate::Effect::AwaitPreview), with `None` if it was not this driver's to send.
    PreviewEnded { call: CallId, sent_at: Position, report: Option<CallReport> },
    /// Reports on [`Effect::Prepare`](crate::Effect::Prepare).
    Dispatch { call: CallId, availability: Availability },
    /// Reports on [`Effect::AwaitResult`](crate::Effect::AwaitResult), in time or late.
    CallEnded { call: CallId, attempt: u32, report: CallReport },
}

/// A command that was not refused.
#[derive(Debug)]
pub struct Handled {
    /// What to append. Nothing may be shown or done about it until it is committed.
    pub records: Vec<Arc<Record>>,
    /// What to tell the sender then.
    pub receipt: Receipt,
}

impl Thread {
    /// Whether it would answer a command as the whole thread does, though it may be folded from a snapshot.
    ///
    /// Only the driver can know whether an older run has a submission's key.
    pub fn can_handle(&self, command: &Command) -> bool {
        self.folded_from() == 0
            || self.has_context()
                && match command {
                    Command::Submit(submission) => submission.is_within(self),
                    Command::Decide { hold, .. } => self.hold(*hold).is_some(),
                    Command::LoseReply(run) => self.run(*run).is_some(),
                    Command::CallEnded { call, .. } => self.call(*call).is_some(),
                    Command::Wake
                    | Command::Cancel { .. }
                    | Command::RetryParked { .. }
                    | Command::Draft { .. }
                    | Command::ModelEnded { .. }
                    | Command::Compact { .. }
                    | Command::SendPreview { .. }
                    | Command::PreviewEnded { .. }
                    | Command::Dispatch { .. } => true,
                    _ => false,
                }
    }

    /// Carries out a command, with everything that follows from it without I/O.
    ///
    /// The records are already folded into `self`. If they cannot be committed, load the log again.
    pub fn handle(&mut self, command: Command, context: &mut Context<'_>) -> Result<Handled, Refusal> {
        if !matches!(command, Command::Move { .. } | Command::Import { .. }) {
            self.check_is_here()?;
        }
        let is_from_client = matches!(
            command,
            Command::Submit(_) | Command::Annotate { .. } | Command::Seed { .. } | Command::Edit { .. }
        );
        if is_from_client && !matches!(command, Command::Annotate { .. }) {
            self.check_can_go_on()?;
        }
        let (events, receipt) = match command {
            Command::Caller(steps) => return self.handle_caller(steps, context),
            Command::Submit(submission) => submit::admit(self, &submission, context)?,
            Command::Wake => done(grants::void_outdated(self, context)),
            Command::Decide { hold, decision, reason, by } => {
                let decided = decide::check(self, hold, (&decision, &reason), &by, context)?;
                done(decided.into_iter().chain(self.resumptions()))
            }
            Command::RetryParked { servers } => done(dispatch::retry_parked(self, &servers, context)),
            Command::Revoke { hold, by } => {
                self.hold(hold).ok_or(Refusal::UnknownHold(hold))?;
                let is_granted = self.grants().iter().any(|grant| grant.hold == hold);
                done(is_granted.then_some(Event::GrantRevoked { hold, by }))
            }
            Command::Cancel { turn, by } => done(self.cancellation(turn, by)?),
            Command::Annotate { metadata } => done(Some(Event::Annotated { metadata })),
            Command::Seed { messages, metadata } => {
                let added = (!messages.is_empty()).then_some(Event::MessagesAdded { messages });
                done([Event::Annotated { metadata }].into_iter().chain(added))
            }
            Command::Move { .. } if self.is_moved() => done(None),
            Command::Move { by, to } => {
                // The other store would know nothing of the doubt.
                self.check_is_not_in_doubt(context.continuity)?;
                self.check_nothing_is_in_flight()?;
                done(Some(Event::Moved { by, to }))
            }
            Command::Import { by, is_repeat } => {
                let (is_copy, generation) = (is_repeat || !self.is_moved(), context.continuity.generation);
                done(Some(Event::Imported { by, is_copy, generation }))
            }
            Command::Edit { edit, by } => edit::history(self, edit, by)?,
            Command::DeleteRun(run) => edit::delete_run(self, run)?,
            Command::LoseReply(run) => done(
                self.run(run).is_some_and(Run::awaits_unmarked_client).then_some(Event::ReplyLost { run }),
            ),
            Command::Draft { revision, piece } => {
                done((self.draft_to_keep() == Some(revision)).then_some(Event::Drafted(piece)))
            }
            Command::ModelEnded { frame, revision, id, result } => {
                done(reply::record(self, frame, revision, id, result, context))
            }
            Command::Compact { frame, revision, compactions, reply } => {
                done(compaction::record(self, frame, revision, compactions, reply, context))
            }
            Command::SendPreview { call, tool, availability } => {
                done(previews::gate(self, call, tool, availability, context))
            }
            Command::PreviewEnded { call, sent_at, report } => {
                done(previews::conclude(self, call, sent_at, report))
            }
            Command::Dispatch { call, availability } => {
                done(dispatch::gate(self, call, availability, None, context))
            }
            Command::CallEnded { call, attempt, report } => {
                done(dispatch::conclude(self, call, attempt, report))
            }
        };
        if is_from_client {
            growth::check(self, &events, context.max_thread_weight)?;
        }
        Ok(Handled { records: self.record(events, context), receipt })
    }

    fn handle_caller(
        &mut self,
        steps: Vec<CallerCommand>,
        context: &mut Context<'_>,
    ) -> Result<Handled, Refusal> {
        let mut records = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            match outside::admit(self, step, context) {
                Ok(events) => records.extend(self.record(events, context)),
                Err(refusal) if index == 0 => return Err(refusal),
                Err(_) => break,
            }
        }
        Ok(Handled { records, receipt: Receipt::Done })
    }

    /// Folds the events in, and then all that follows from them.
    fn record(&mut self, events: Vec<Event>, context: &mut Context<'_>) -> Vec<Arc<Record>> {
        let mut records = Vec::new();
        let mut events = events.into_iter();
        while let Some(event) = events.next().or_else(|| advance::next(self, context)) {
            context.controls.note(&event);
            let record = Record { at: context.now, event };
            self.apply(&record).expect("a checked command gives only records that follow");
            records.push(Arc::new(record));
        }
        records
    }

    /// Gives no event if there is nothing to stop, or the turn has been stopped already.
    fn cancellation(&self, turn: Option<u32>, by: Author) -> Result<Option<Event>, Refusal> {
        let is_in_turn = self.root().is_in_turn();
        let is_stoppable = is_in_turn || self.root().ending() == Some(Ending::Cancelled);
        match turn {
            Some(turn) if !(1..=self.turn()).contains(&turn) => Err(Refusal::UnknownTurn(turn)),
            Some(turn) if turn < self.turn() || !is_stoppable => Err(Refusal::TurnEnded(turn)),
            _ => Ok(is_in_turn.then_some(Event::TurnCancelled { by, reason: CancelReason::Stopped })),
        }
    }
}

fn done(events: impl IntoIterator<Item = Event>) -> (Vec<Event>, Receipt) {
    (events.into_iter().collect(), Receipt::Done)
}
