//! Follows each gated or held call through its log, to tell what one decision led to.
//!
//! A call's final state cannot tell that: it may be approved twice, on other arguments, and sent under
//! only one of the approvals.

use std::collections::HashMap;
use std::sync::Arc;

use holdpoint_core::{Arguments, Call, CallId, Event, Outcome, Position, Record, Subject, Thread};
use schemars::JsonSchema;
use serde::Serialize;

/// What came of a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditOutcome {
    /// The call has no result yet.
    Pending,
    /// It ran.
    Succeeded,
    /// It was sent, and the tool or its server answered with an error.
    Failed,
    /// It may have run.
    Unknown,
    /// A different answer voided the vote, or the call had to be approved again.
    Superseded,
    /// A person denied it.
    Denied,
    /// A person gave its result, or said that it failed.
    Substituted,
    /// A question or a plan review got its answer.
    Answered,
    /// Its deadline passed.
    Expired,
    /// A rule, a cancel or an unreachable server kept it from running.
    NotRun,
    /// Its thread left for another store before it had a result.
    Moved,
}

/// What followed one record, up to the next decision that took the call over.
pub(super) struct Followup<'a> {
    /// Those that the call went out with.
    pub(super) arguments: Option<&'a Arguments>,
    pub(super) result: AuditOutcome,
}

impl Followup<'_> {
    pub(super) const VOID: Self = Self { arguments: None, result: AuditOutcome::Superseded };
}

enum Step {
    Sent {
        attempt: u32,
        arguments: Arguments,
    },
    Lost,
    /// An approval was asked for, which no earlier one stands in for.
    Asked,
    /// A person said what follows a loss.
    Resolved,
    Settled(AuditOutcome),
    CameLate {
        attempt: u32,
        result: AuditOutcome,
    },
}

/// Each call's steps, with the positions of their records.
pub(super) struct CallHistories(HashMap<CallId, Vec<(Position, Step)>>);

impl CallHistories {
    pub(super) fn of(log: &[Arc<Record>]) -> Self {
        let mut histories = Self(HashMap::new());
        let Some(Ok(mut thread)) = log.get(..1).map(Thread::replay) else { return histories };
        for record in &log[1..] {
            if thread.apply(record).is_err() {
                break;
            }
            histories.note(&thread, &record.event);
        }
        histories
    }

    /// `thread` has just had the event folded in.
    fn note(&mut self, thread: &Thread, event: &Event) -> Option<()> {
        let sent = |call: &Call| Step::Sent { attempt: call.attempts, arguments: call.arguments().clone() };
        let (call, step) = match event {
            Event::CallDispatched { call, .. } => {
                (call, sent(thread.call(*call).filter(|call| call.is_gated() || call.has_asked)?))
            }
            // What the core runs itself, such as another agent, is never dispatched.
            Event::CallReleased { call } => {
                (call, sent(thread.call(*call).filter(|call| call.is_gated() && !call.is_outbound())?))
            }
            Event::CallParked { call } => return self.take_back(*call),
            Event::CallLost { call, .. }
            | Event::HoldOpened { call, subject: Subject::UnknownOutcome { .. }, .. } => (call, Step::Lost),
            Event::HoldOpened { call, subject: Subject::Approval { .. }, .. } => {
                if !thread.call(*call)?.is_outbound() {
                    self.take_back(*call);
                }
                (call, Step::Asked)
            }
            Event::HoldDecided { hold, .. } => {
                (&thread.hold(*hold).filter(|(hold, _)| hold.is_unknown_outcome())?.0.call, Step::Resolved)
            }
            Event::CallSettled { call, outcome } => {
                if AuditOutcome::of(outcome) == AuditOutcome::NotRun {
                    self.take_back(*call);
                }
                (call, Step::Settled(AuditOutcome::of(outcome)))
            }
            Event::ResultCameLate { call, attempt, outcome } => {
                (call, Step::CameLate { attempt: *attempt, result: AuditOutcome::of(outcome) })
            }
            _ => return None,
        };
        self.0.entry(*call).or_default().push((thread.position() - 1, step));
        Some(())
    }

    /// Forgets a dispatch that provably ran nothing.
    fn take_back(&mut self, call: CallId) -> Option<()> {
        self.0.get_mut(&call)?.pop_if(|(_, step)| matches!(step, Step::Sent { .. })).map(drop)
    }

    /// What the record at `position` led to.
    pub(super) fn after(&self, call: CallId, position: Position) -> Followup<'_> {
        let steps = self.0.get(&call).into_iter().flatten();
        let steps = steps.filter(|(at, _)| *at > position).map(|(_, step)| step);
        let (mut sent, mut result) = (None, AuditOutcome::Pending);
        for step in steps.clone() {
            match step {
                Step::Sent { attempt, arguments } => {
                    (sent, result) = (Some((*attempt, arguments)), AuditOutcome::Pending)
                }
                Step::Lost => result = AuditOutcome::Unknown,
                Step::Settled(settled) => result = *settled,
                Step::CameLate { .. } => {}
                Step::Asked if result == AuditOutcome::Pending => {
                    result = AuditOutcome::Superseded;
                    break;
                }
                Step::Asked | Step::Resolved => break,
            }
        }
        let mut late = steps.filter_map(|step| match step {
            Step::CameLate { attempt, result } if Some(*attempt) == sent.map(|(last, _)| last) => {
                Some(*result)
            }
            _ => None,
        });
        let result = late.next_back().unwrap_or(result);
        Followup { arguments: sent.map(|(_, arguments)| arguments), result }
    }
}

impl AuditOutcome {
    fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Returned(output) if output.is_error => Self::Failed,
            Outcome::Rejected { .. } => Self::Failed,
            Outcome::Returned(_) | Outcome::StateUpdated | Outcome::HandedOff { .. } => Self::Succeeded,
            Outcome::Substituted { .. } | Outcome::SubstitutedError { .. } => Self::Substituted,
            Outcome::Answered { .. } => Self::Answered,
            Outcome::Denied { .. } => Self::Denied,
            Outcome::Expired | Outcome::Lapsed => Self::Expired,
            Outcome::Unknown { .. } => Self::Unknown,
            Outcome::Invalid { .. }
            | Outcome::Forbidden { .. }
            | Outcome::Repeated
            | Outcome::OverLimit
            | Outcome::NotRun { .. } => Self::NotRun,
        }
    }
}
