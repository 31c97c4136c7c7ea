//! A record, and every kind of event that one can hold.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Outcome, Proposal};
use super::charge::Charge;
use super::continuity::{Generation, StoreRewind};
use super::frame::{Ending, FrameKind, FramePath, FrameStart, Output};
use super::grant::GrantBounds;
use super::hold::{Decision, Subject};
use super::input::InputRound;
use super::outside::{CallOrigin, Waiter};
use super::people::{Author, Terms};
use super::preview::{Preview, PreviewRequest};
use super::run::{DraftPiece, RequestAttempt, RunStart};
use super::thread::Header;
use crate::base::{CallId, Digest, HoldId, Position, RunId, Timestamp};
use crate::model::{Arguments, Compaction, CutOff, Message, ModelFailure, Reply, Usage};

/// One entry of a thread's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// When it was written.
    pub at: Timestamp,
    /// What happened.
    pub event: Event,
}

/// Something that happened in a thread. Every prefix of a log is a state that can carry on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a variant's fields are described by their types")]
pub enum Event {
    /// The first record of a log, and the first that a fork adds to its parent's prefix.
    ThreadCreated(Header),
    /// The client replaced its own data about the thread.
    Annotated { metadata: Value },
    /// Messages joined the conversation. The model sees them after any batch that is still open.
    MessagesAdded { messages: Vec<Message> },
    /// The client went back to where the root's history had this many entries. The log loses nothing.
    HistoryRewound { keep: usize },
    /// The client took an entry out of the root's history. The log loses nothing.
    EntryRemoved { key: EntryKey },
    /// The client replaced the state that it shares with the agent.
    StateSet { state: Value },
    /// The root frame began a turn, as the lead of this setup.
    TurnStarted {
        #[serde(rename = "cast")]
        setup_id: Digest,
        name: String,
        kind: FrameKind,
        by: Author,
        #[serde(default, skip_serializing_if = "Generation::is_first")]
        generation: Generation,
        /// The heavy definitions that no earlier turn used, with their weights. They count towards the thread's.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        new_definitions: Vec<(Digest, usize)>,
    },
    /// A workflow or a call started a frame.
    FrameStarted { frame: FramePath, start: Arc<FrameStart> },
    /// A graph wrote to its state and sent a node's output on.
    NodeRouted {
        frame: FramePath,
        to: Vec<String>,
        #[serde(default, skip_serializing_if = "Arguments::is_empty")]
        set: Arguments,
    },
    /// An agent's answer did not fit its schema, and its model is told so.
    AnswerRefused { frame: FramePath, text: String },
    /// Someone ended the turn. Every unsettled call that is not already sent will never be.
    TurnCancelled { by: Author, reason: CancelReason },
    /// More of a reply that the root's model is writing, for a run that keeps drafts. It is never
    /// history, and it abandons any draft of another reply.
    Drafted(DraftPiece),
    /// A model's reply arrived whole, and its calls are proposed.
    ModelReplied {
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        frame: FramePath,
        reply: Arc<Reply>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<Proposal>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cut_off: Option<CutOff>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    },
    /// To make room for `frame`'s request, this takes the place of the start of the history of `of`, for every
    /// model that sees that history. The log loses nothing.
    Compacted {
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        frame: FramePath,
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        of: FramePath,
        compaction: Arc<Compaction>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// Why it has excerpts in place of a summary.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<String>,
    },
    /// A model request failed for good. The frame waits for a client to ask again, unless it was a
    /// safety stop: that ends the turn as a cancel does.
    ModelFailed {
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        frame: FramePath,
        failure: ModelFailure,
    },
    /// A client asked again after a failure.
    FrameResumed {
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        frame: FramePath,
    },
    /// A frame finished its work. Any frame beneath it is cancelled.
    FrameEnded {
        #[serde(default, skip_serializing_if = "FramePath::is_root")]
        frame: FramePath,
        ending: Ending,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Arc<Output>>,
    },
    /// An agent that runs elsewhere made the one call of this thread.
    CallProposed { proposal: Proposal, origin: Arc<CallOrigin> },
    /// A request of that call's caller began to wait for it.
    CallerWaits(Waiter),
    /// Such a request ended without an answer. A cancelled one would ignore any that still came.
    CallerLeft {
        waiter: Digest,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_cancelled: bool,
    },
    /// A request is answered with the call as it stands here: with its result, or with word that it goes on.
    CallerTold { waiter: Digest },
    /// The operator's values take the place of these arguments of a call. No earlier yes covers them.
    CallBound { call: CallId, values: Arc<Arguments> },
    /// A call is neither held nor sent until it has a new preview.
    PreviewWanted { call: CallId },
    /// The read-only call that gives it is about to be sent, since this rule allows that.
    PreviewSent {
        call: CallId,
        request: Arc<PreviewRequest>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
    },
    /// The call has its preview, or word that there is none. The next approval that it waits for shows that.
    PreviewMade { call: CallId, preview: Arc<Preview> },
    /// A call waits for a person.
    HoldOpened {
        hold: HoldId,
        call: CallId,
        subject: Subject,
        #[serde(default, skip_serializing_if = "Terms::is_empty")]
        terms: Terms,
    },
    /// A person answered, and more must agree. Any votes for another answer are void.
    VoteCast {
        hold: HoldId,
        decision: Decision,
        by: Author,
        /// For the record. A denial's is part of its decision, since the model is told it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// A person gave the answer that closes a hold.
    HoldDecided {
        hold: HoldId,
        decision: Decision,
        by: Author,
        /// As that of a vote.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// A hold is still open at the time of its reminder.
    HoldReminded { hold: HoldId },
    /// A hold has been open for this long, so more people may answer it.
    HoldEscalated { hold: HoldId, after: Duration },
    /// A hold's deadline passed.
    HoldExpired { hold: HoldId },
    /// The approval of this hold also covers later calls that have the same scope.
    GrantMade {
        hold: HoldId,
        scope: Digest,
        /// Format 1 has none: its grants cover all such calls of their thread.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bounds: Option<Arc<GrantBounds>>,
    },
    /// It covers this call. The hold may be another thread's.
    GrantUsed {
        hold: HoldId,
        call: CallId,
        /// The rule that would have held the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
        /// Who gave the grant.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        by: Vec<Author>,
    },
    /// It covers no more.
    GrantRevoked { hold: HoldId, by: Author },
    /// The same, because its rule has changed.
    GrantVoided { hold: HoldId },
    /// A call takes these from budgets, in place of whatever it had taken before.
    BudgetReserved { call: CallId, charges: Vec<Charge> },
    /// A call that is due may not go while this freeze, or any other that matches it, is in force.
    CallFrozen { call: CallId, freeze: String },
    /// Nothing stands in a call's way any more: we may send it, or the client may run it.
    CallReleased {
        call: CallId,
        /// The rule that allows it, if no person was asked and no dispatch follows.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
    },
    /// A call lacks credentials, or was turned away for them. The next request or sign-in tries it again.
    CallParked { call: CallId },
    /// A call is about to be sent. From here on it may have run.
    CallDispatched {
        call: CallId,
        /// A digest of the worker that is given leave, if the caller runs the call itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        worker: Option<Digest>,
        /// The rule that allows it, if no person was asked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
    },
    /// The server will not go on with a call until it is sent again, with answers. It may have acted.
    InputRequired { call: CallId, round: Arc<InputRound> },
    /// What became of a dispatched call cannot be known.
    CallLost {
        call: CallId,
        cause: String,
        /// Whether its server refuses to carry on after a request for input, so that a repeat begins without one.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        starts_afresh: bool,
    },
    /// A call got its one result. A hold that is still open on it closes with it.
    CallSettled { call: CallId, outcome: Outcome },
    /// A result came after the thread had gone on without it. It is kept for audit only.
    ResultCameLate { call: CallId, attempt: u32, outcome: Outcome },
    /// The thread left for another store. Nothing but an import may follow.
    Moved {
        by: Author,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<String>,
    },
    /// The records before this one came from another store, so they let no call out.
    Imported {
        by: Author,
        /// Whether the thread may have gone on where it came from, as it cannot after a move.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_copy: bool,
        #[serde(default, skip_serializing_if = "Generation::is_first")]
        generation: Generation,
    },
    /// The store lost commits here, so whatever was open or due from before may have run.
    StoreRewound(StoreRewind),
    /// The store may have lost commits. Holds take decisions and expire, but nothing follows from that.
    Suspended(StoreRewind),
    /// The doubt is over, or no longer concerns the thread.
    Unsuspended,
    /// A client began to watch.
    RunStarted(Arc<RunStart>),
    /// The thread came to rest, which ends every open run but those that wait for other people.
    RunsEnded,
    /// A client deleted a run that had ended, so it cannot be shown or continued.
    RunDeleted { run: RunId },
    /// A client sent a run's request again, and was given that run.
    RunRetried { run: RunId, attempt: RequestAttempt },
    /// The connection of a client whose retries carry no mark ended before it had a run's reply.
    ReplyLost { run: RunId },
}

impl Event {
    /// The setup that it pins, if any.
    pub fn setup_id(&self) -> Option<Digest> {
        if let Self::TurnStarted { setup_id, .. } = self { Some(*setup_id) } else { None }
    }
}

/// Names an entry of the root's history for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryKey {
    /// The position just after the record that added it.
    pub at: Position,
    /// How many entries that record added before it.
    pub ordinal: usize,
}

/// Why a turn was cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelReason {
    /// Someone stopped it.
    Stopped,
    /// The user sent a new message instead of answering.
    Superseded,
    /// The workflow ended while this part of it was still at work.
    Abandoned,
    /// A provider's safety system stopped the turn.
    SafetyStop,
    /// The caller of an outside call took it back.
    Withdrawn,
}
