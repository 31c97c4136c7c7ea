//! Holdpoint's state machine, with no I/O, clock, randomness or async.
//!
//! It is three functions. [`Thread::handle`] turns a command into records or a refusal,
//! [`Thread::apply`] folds a record into the state, and [`Thread::effects`] lists the work now due.
//!
//! **Internal.** Nothing here is stable; depend on the `holdpoint` crate.

mod base;
mod checkpoint;
mod definition;
mod export;
mod machine;
mod model;
mod policy;
mod record;
mod refusal;
mod state;

pub use self::base::decoding;
pub use self::base::{
    Amount, CallId, Digest, Entropy, Expression, HoldId, MAX_DEPTH, MAX_WEIGHT, MalformedId, Meter, PathUse,
    Position, ReplyId, RunId, Schema, ThreadId, Timestamp, amount, comparable, is_redacted, is_too_deep,
    is_too_heavy, json_size, path_secrets, public_url, reads_as_a_word, rounds_an_integer, spell_duration,
    weight, weight_of, weight_of_field,
};
pub use self::checkpoint::Checkpoint;
pub use self::definition::{
    AGENTS_LABEL, Action, Agent, Approver, BUILT_IN_LABEL, BuiltIn, CLIENT_LABEL, ContextOptions,
    Definitions, Edge, Escalation, FUNCTIONS_LABEL, Finding, Graph, GroupChat, Handoff, Host, LoopSettings,
    Magentic, Manifest, Member, MemberBuilder, ModelSettings, Node, OWN_LABELS, OutputFormat, Pinned,
    ProgressLedger, Prompts, Requirement, ReviewTerms, Role, Setup, SetupBuilder, Tool, ToolChoice,
    ToolExecution, ToolSpec, Toolbox, Truncation, Workflow, WorkflowError,
};
pub use self::export::{BadExport, Export, weight_in_strings};
pub use self::machine::{
    Anchor, Answer, Availability, CallReport, CallerCommand, Command, Context, Controls, Edit, Handled,
    OutsideProposal, Receipt, Submission, Supersede, TeamProgress, parse_arguments,
};
pub use self::model::{
    Arguments, CallAccount, Compacted, Compaction, CompactionPlan, Conversation, CutOff, DataUrl, Exchange,
    FailureKind, Material, Message, ModelFailure, ModelOutput, ModelRequest, Part, Prompt, RawCall, Recap,
    Reply, ToolCall, ToolOutput, Usage,
};
pub use self::policy::{
    Address, Budget, DEFAULT_TOOL_TIMEOUT, Freeze, MalformedPattern, OnUnknown, Policy, PreviewOptions, Rule,
    RuleEffect, RuleInput, ServerPolicy, Summary, SummaryPart, SummaryTemplate, ToolOptions, ToolPattern,
    Verdict,
};
pub use self::record::{
    Audience, Author, Briefing, CallMatching, CallOrigin, CallerWords, CancelReason, Channel, Charge,
    Continuity, Coverage, Decision, DecodeError, DraftPiece, EarlierCall, Ending, EntryKey, Event, FORMAT,
    ForkPoint, FrameKind, FramePath, FrameRole, FrameStart, Generation, GrantBounds, GrantOffer,
    GrantRequest, GrantScope, Header, Input, InputMode, InputRequest, InputRound, Leeway, Likeness, Limit,
    Outcome, Output, Preview, PreviewRequest, Proposal, Record, RequestAttempt, RequestKey, RewindNotice,
    RuleTerms, RunStart, Runner, ServerState, SignInKey, StoreRewind, Subject, Task, Terms, ThreadKind,
    ToolName, TraceContext, Waiter, decode, encode, redact_tools,
};
pub use self::refusal::Refusal;
pub use self::state::{
    ApprovalTopic, Awaited, Batch, Call, CallState, CallerState, Content, Effect, Entry, Frame, FrameState,
    Grant, Hold, HoldStatus, Inconsistent, MemberRef, OutsideCall, PreviewStage, Provenance, Reservation,
    Resolution, RetryMatch, Run, Status, Thread, Vote,
};
