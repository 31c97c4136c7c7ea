//! Why a command changed nothing.

use crate::base::{CallId, HoldId, Position, RunId, ThreadId};
use crate::record::Decision;

/// A command was refused. Nothing was recorded, and every open hold can still be answered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Refusal {
    #[error("this thread has no hold {0}")]
    UnknownHold(HoldId),
    #[error("this thread has no function call {0}")]
    UnknownCall(CallId),
    #[error("this thread has no run {0}")]
    UnknownRun(RunId),
    #[error("this thread has no turn {0}")]
    UnknownTurn(u32),
    #[error("turn {0} had already ended, so nothing was stopped")]
    TurnEnded(u32),
    #[error("{hold} is of kind {kind}, so the action must be one of: {}", allowed.join(", "))]
    WrongAction { hold: HoldId, kind: &'static str, allowed: &'static [&'static str] },
    #[error("the arguments do not fit the tool's schema: {0}")]
    InvalidArguments(String),
    #[error("{call} cannot be claimed: {why}")]
    NotReady { call: CallId, why: String },
    #[error("{0} has been claimed already")]
    AlreadyClaimed(CallId),
    #[error("{0} may have been claimed in records that the store has lost, so it cannot be withdrawn")]
    MayHaveRun(CallId),
    #[error("this worker has not claimed {0}, so it cannot report on it")]
    NotClaimed(CallId),
    #[error(
        "this thread holds one call of an agent that runs elsewhere, so it cannot be continued or forked"
    )]
    OutsideThread,
    #[error("this thread holds no call of an agent that runs elsewhere")]
    NoOutsideCall,
    #[error("the edited arguments do not fit the tool's schema: {0}")]
    InvalidEdit(String),
    #[error(
        "the server has already begun this call, so it cannot be edited; approve it as it is, or deny it"
    )]
    EditedMidCall,
    #[error("the argument `{0}` is bound by the operator, so it cannot be edited")]
    BoundEdited(String),
    #[error(
        "this cannot be remembered: it is not a call of an agent that runs here, its rule restricts who approves or allows no grant, a rule failed to evaluate, a budget is spent, or the edit meets another rule"
    )]
    CannotRemember,
    #[error("{0}")]
    InvalidGrant(String),
    #[error(
        "a call of this thread waits, because an operator has frozen calls like it; it goes on once the freeze is lifted"
    )]
    Frozen,
    #[error("you may not decide {hold}: it needs {needs}")]
    NotEntitled { hold: HoldId, needs: String },
    #[error(
        "{by} has edited the arguments of {hold}; look at it again, and send the `arguments` that you approve"
    )]
    EditPending { hold: HoldId, by: String },
    #[error("{0} can no longer be decided: its deadline has passed")]
    HoldExpired(HoldId),
    #[error("the edited call is denied by the rule {0:?}")]
    ForbiddenEdit(String),
    #[error("the answer does not fit the question's schema: {0}")]
    InvalidAnswer(String),
    #[error("a plan cannot be edited; answer with `revise` and say what should change")]
    PlanEdited,
    #[error("`revise` needs feedback that says what should change")]
    NoFeedback,
    #[error(
        "a new message cannot join a workflow's turn; send the answers alone, and the message once it has finished"
    )]
    MidWorkflow,
    #[error(
        "this answer cannot be regenerated, because its workflow would send its calls again; send a new message"
    )]
    WouldRepeat,
    #[error("{hold} was already decided: {}", describe(decision))]
    AlreadyDecided { hold: HoldId, decision: Decision },
    #[error("{0} can no longer be decided: its turn was cancelled, or its call has a result")]
    HoldCancelled(HoldId),
    #[error(
        "{hold} can no longer be decided: its call may have run before this store was restored, or where this thread was copied from{}",
        successor.map(|hold| format!("; check that, and decide {hold} instead")).unwrap_or_default()
    )]
    HoldRewound { hold: HoldId, successor: Option<HoldId> },
    #[error(
        "this thread waits for an operator, because the store is in doubt: {0}; it goes on after `holdpoint store confirm`"
    )]
    Suspended(String),
    #[error("the request answers {0} twice, in different ways")]
    Contradictory(String),
    #[error("{0} already has another result, or its turn was cancelled")]
    AlreadySettled(CallId),
    #[error("a new message cannot go on while calls are waiting")]
    Unanswered { approvals: Vec<HoldId>, other_holds: Vec<HoldId>, functions: Vec<CallId> },
    #[error("a call is waiting for its credentials; send them with empty input first, or cancel the thread")]
    NeedsCredentials,
    #[error(
        "this thread is full: the request would take its history to {} MiB, past the limit of {} MiB (which follows from `server.max_body`); start a new thread. Decisions that are sent alone are still taken",
        weight.div_ceil(1 << 20),
        limit >> 20
    )]
    ThreadTooLarge { weight: usize, limit: usize },
    #[error("the idempotency key was already used for a different request")]
    KeyReused,
    #[error("this thread has been moved; go on {}", whereabouts(to.as_deref()))]
    Moved { to: Option<String> },
    #[error("{0} is on its way to its tool; try again once it has a result")]
    InFlight(CallId),
    #[error(
        "this store has another history of the thread, from record {0} on; go on with that, or delete it and import again"
    )]
    Diverged(Position),
    #[error("{0} already has this thread's AG-UI id or one of its idempotency keys")]
    NameTaken(ThreadId),
    #[error("this thread has no checkpoint {0}")]
    UnknownCheckpoint(Position),
    #[error(
        "a fork cannot start at {position}, where a call has no result, a turn rests on its approvers' answer, or the thread is away; the nearest checkpoint that works is {nearest}"
    )]
    Unforkable { position: Position, nearest: Position },
    /// A fork would carry on a workflow that lacks the approvers which it now has.
    #[error(
        "a fork cannot start inside this turn, since the approvers of {0:?} have changed; fork where a turn has ended"
    )]
    ReviewChanged(String),
}

fn whereabouts(to: Option<&str>) -> String {
    to.map_or("where its export was imported".into(), |to| format!("at {to:?}"))
}

fn describe(decision: &Decision) -> &'static str {
    match decision {
        Decision::Approve { arguments: Some(_), .. } => "approve, with edited arguments",
        Decision::Approve { grant: Some(_), .. } => "approve, with a grant",
        other => other.action(),
    }
}
