//! The log's format. Whatever a release has written, every later one must read.

mod call;
mod charge;
mod continuity;
mod event;
mod frame;
mod grant;
mod hold;
mod input;
mod outside;
mod people;
mod preview;
mod redaction;
mod run;
mod thread;

use std::sync::Arc;

pub use self::call::{Outcome, Proposal, Runner, ToolName};
pub use self::charge::Charge;
pub use self::continuity::{Continuity, Generation, RewindNotice, StoreRewind};
pub use self::event::{CancelReason, EntryKey, Event, Record};
pub use self::frame::{Briefing, Ending, FrameKind, FramePath, FrameRole, FrameStart, Limit, Output, Task};
pub use self::grant::{
    Audience, Coverage, GrantBounds, GrantOffer, GrantRequest, GrantScope, Leeway, RuleTerms,
};
pub use self::hold::{Decision, Subject};
pub use self::input::{Input, InputMode, InputRequest, InputRound, ServerState};
pub use self::outside::{CallMatching, CallOrigin, CallerWords, EarlierCall, Likeness, Waiter};
pub use self::people::{Author, Channel, SignInKey, Terms, TraceContext};
pub use self::preview::{Preview, PreviewRequest};
pub(crate) use self::redaction::redact_texts;
pub use self::redaction::redact_tools;
pub use self::run::{DraftPiece, RequestAttempt, RequestKey, RunStart};
pub use self::thread::{ForkPoint, Header, ThreadKind};

/// The version of the record format, stored beside every batch of records.
pub const FORMAT: u32 = 2;

/// Stored records could not be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// A newer release wrote them.
    #[error("its records have format {0}, and this version reads up to {FORMAT}; upgrade Holdpoint")]
    Newer(u32),
    /// They are damaged.
    #[error("its records are damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}

/// Writes records in [`FORMAT`].
pub fn encode(records: &[Arc<Record>]) -> String {
    serde_json::to_string(records).expect("records have only string keys")
}

/// Reads records that were written in `format`.
pub fn decode(format: u32, text: &str) -> Result<Vec<Arc<Record>>, DecodeError> {
    if format > FORMAT {
        return Err(DecodeError::Newer(format));
    }
    let mut records: Vec<_> = serde_json::from_str(text)?;
    if format == 1 {
        records.iter_mut().for_each(redact_texts);
    }
    Ok(records)
}
