//! Holdpoint's state machine, with no I/O, clock, randomness or async.
//!
//! It is three functions. [`Thread::handle`] turns a command into records or a refusal,
//! [`Thread::apply`] folds a record into the state, and [`Thread::effects`] lists the work now due.
//!
//! **Internal.** Nothing here is stable; depend on the `holdpoint` crate.

mod agent;
mod blueprint;
mod budget;
mod built_in;
mod checkpoint;
mod continuity;
mod definition;
mod digest;
mod export;
mod export_text;
mod expression;
mod file;
mod id;
mod input;
mod json;
mod lenient;
mod machine;
mod message;
mod model;
mod policy;
mod public_url;
mod record;
mod schema;
mod schema_cost;
mod sign_in_key;
mod state;
mod toolbox;
mod whole_urls;
mod workflow;

pub use agent::{Agent, Conduct, ModelSettings, OutputFormat, ToolChoice, ToolExecution};
pub use blueprint::{Blueprint, Candidate};
pub use built_in::{AGENTS_LABEL, BUILT_IN_LABEL, BuiltIn, OWN_LABELS};
pub use checkpoint::Checkpoint;
pub use continuity::{Continuity, Gap, GapNotice, Generation};
pub use definition::{Cast, Definitions, Member, Pinned, Role, Setup};
pub use digest::Digest;
pub use export::{BadExport, Export};
pub use export_text::weight_in_strings;
pub use expression::{Expression, PathUse};
pub use file::DataUrl;
pub use id::{CallId, Entropy, HoldId, MalformedId, Position, ReplyId, RunId, ThreadId, Timestamp};
pub use input::{Input, InputMode, InputRequest, InputRound, ServerState};
pub use json::{
    MAX_DEPTH, MAX_WEIGHT, is_too_deep, is_too_heavy, json_size, rounds_an_integer, weight, weight_of,
    weight_of_field,
};
pub use machine::{
    Anchor, Answer, Availability, CallReport, Command, Context, Edit, Handled, Receipt, Refusal, Submission,
    Supersede, TeamProgress, parse_arguments,
};
pub use message::{Arguments, Exchange, Message, Part, Prompt, Reply, ToolCall, ToolOutput};
pub use model::{CutOff, FailureKind, ModelFailure, ModelOutput, ModelRequest, RawCall, Usage};
pub use policy::{
    Address, Case, DEFAULT_TOOL_TIMEOUT, MalformedPattern, OnUnknown, Policy, Rule, RuleEffect, ServerPolicy,
    ToolOptions, ToolPattern, Verdict,
};
pub use public_url::{is_redacted, path_secrets, public_url};
pub use record::{
    Approver, Author, Briefing, CancelReason, Channel, Decision, DecodeError, DraftPiece, Duty, Ending,
    EntryKey, Event, FORMAT, ForkPoint, FrameKind, FramePath, FrameStart, Header, Limit, Outcome, Output,
    Proposal, Record, RequestAttempt, RequestKey, Requirement, RunStart, Runner, Subject, Task, Terms,
    ThreadKind, ToolName, decode, encode,
};
pub use schema::Schema;
pub use sign_in_key::SignInKey;
pub use state::{
    Batch, Call, CallState, Casting, Closure, Content, Effect, Entry, Fit, Frame, FrameState, Grant, Hold,
    HoldStatus, Inconsistent, Provenance, Run, Status, Thread, Vote,
};
pub use toolbox::{CLIENT_LABEL, Host, Tool, ToolSpec, Toolbox};
pub use whole_urls::redact_tools;
pub use workflow::{
    Action, Edge, FUNCTIONS_LABEL, Finding, Flaw, Graph, GroupChat, Handoff, Magentic, Node, ProgressLedger,
    Prompts, Workflow,
};
