//! What can go wrong outside the core.

use std::fmt;

use holdpoint_core::{FORMAT, Refusal, RunId, ThreadId};

use super::limits::Overload;

/// Something could not be done. The message says why, and holds no secret.
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Fault);

/// Shows the message, because this is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An id or a name leads nowhere.
    NotFound,
    /// The input is wrong. Nothing changed, and any hold can still be decided.
    InvalidInput,
    /// A rule reserves the hold for other people. It stays open.
    Forbidden,
    /// The thread's state rules it out, as when a hold was decided otherwise. Nothing changed.
    Conflict,
    /// The configuration or a builder is wrong.
    Config,
    /// The store or a server is out of reach, or Holdpoint is closed. It may work later.
    Unavailable,
    /// Anything else, such as a damaged store.
    Other,
}

impl Error {
    /// What can be done about it.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Fault::UnknownThread(_)
            | Fault::UnknownModel { .. }
            | Fault::Refused(
                Refusal::UnknownHold(_)
                | Refusal::UnknownCall(_)
                | Refusal::NoOutsideCall
                | Refusal::UnknownRun(_)
                | Refusal::UnknownCheckpoint(_),
            ) => ErrorKind::NotFound,
            Fault::Forbidden(_) | Fault::Refused(Refusal::NotEntitled { .. }) => ErrorKind::Forbidden,
            Fault::Busy
            | Fault::AmbiguousRetry(_)
            | Fault::Refused(
                Refusal::AlreadyDecided { .. }
                | Refusal::HoldCancelled(_)
                | Refusal::HoldRewound { .. }
                | Refusal::Suspended(_)
                | Refusal::Frozen
                | Refusal::HoldExpired(_)
                | Refusal::TurnEnded(_)
                | Refusal::EditPending { .. }
                | Refusal::AlreadySettled(_)
                | Refusal::Unanswered { .. }
                | Refusal::NeedsCredentials
                | Refusal::KeyReused
                | Refusal::NotReady { .. }
                | Refusal::AlreadyClaimed(_)
                | Refusal::MayHaveRun(_)
                | Refusal::NotClaimed(_)
                | Refusal::OutsideThread
                | Refusal::Moved { .. }
                | Refusal::InFlight(_)
                | Refusal::Diverged(_)
                | Refusal::NameTaken(_)
                | Refusal::Unforkable { .. }
                | Refusal::ReviewChanged(_),
            ) => ErrorKind::Conflict,
            Fault::Invalid(_) | Fault::InvalidField { .. } | Fault::BadExport(_) | Fault::Refused(_) => {
                ErrorKind::InvalidInput
            }
            Fault::Misdefined(_) | Fault::Misconfigured(_) => ErrorKind::Config,
            Fault::Unlisted { .. }
            | Fault::SignIn { .. }
            | Fault::Overloaded(_)
            | Fault::Contended
            | Fault::TryingRules
            | Fault::Store(_)
            | Fault::Newer { .. }
            | Fault::Unopened { .. }
            | Fault::Closed => ErrorKind::Unavailable,
            Fault::Damaged { .. } | Fault::Http(_) => ErrorKind::Other,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

/// An [`Error`] in the detail that a protocol needs to translate it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Invalid(String),
    #[error("{field}: {problem}")]
    InvalidField { field: &'static str, problem: String },
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    BadExport(String),
    #[error("there is no thread {0}")]
    UnknownThread(ThreadId),
    #[error("there is no agent or model named {name:?}; {hint}")]
    UnknownModel { name: String, hint: String },
    #[error("the tools of the MCP server {label:?} could not be listed: {cause}")]
    Unlisted { label: String, cause: String },
    #[error("cannot sign in to the MCP server `{server}`: {cause}")]
    SignIn { server: String, cause: String },
    #[error("the definition is faulty: {0}")]
    Misdefined(String),
    #[error("{0}")]
    Misconfigured(String),
    #[error("the thread is still working on an earlier request; try again when that has finished")]
    Busy,
    #[error("this is a retry, and it cannot be told whether a recent request like it was its first attempt")]
    AmbiguousRetry(Vec<RunId>),
    #[error(transparent)]
    Overloaded(Overload),
    #[error("other requests kept changing the thread; try again")]
    Contended,
    #[error("the server is trying out other rules; try again in a few seconds")]
    TryingRules,
    #[error("the store is unavailable: {0}")]
    Store(String),
    #[error("{thread} cannot be read: {problem}")]
    Damaged { thread: ThreadId, problem: String },
    #[error(
        "{thread} has records of format {format}, and this version reads up to {FORMAT}; upgrade Holdpoint"
    )]
    Newer { thread: ThreadId, format: u32 },
    #[error("cannot open the store {store}: {cause}")]
    Unopened { store: String, cause: String },
    #[error("cannot set up HTTP: {0}")]
    Http(String),
    #[error("Holdpoint is shutting down")]
    Closed,
}

impl Fault {
    /// Whether it is only one thread that this process cannot read, which must not hold up the others.
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Newer { .. })
    }
}
