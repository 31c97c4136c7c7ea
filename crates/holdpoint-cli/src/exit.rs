//! How a command ends. docs/cli.md lists the statuses for scripts.

use std::fmt::Display;
use std::process::ExitCode;

/// How a command that runs the server or opens the store ends.
/// An error is printed as it displays, so its text must include its cause.
pub(crate) type Outcome = std::result::Result<ExitCode, Box<dyn std::error::Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Done = 0,
    Failed = 1,
    /// The same as for a command line that clap refuses.
    Invalid = 2,
    NotFound = 3,
    Forbidden = 4,
    Conflict = 5,
    /// A hold is still open.
    Pending = 6,
    Unreachable = 7,
    Interrupted = 130,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    /// The server's name for it.
    pub(crate) code: Option<String>,
    pub(crate) problem: String,
    pub(crate) fix: Option<String>,
}

pub(crate) type Result<T = Status> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(status: Status, problem: impl Display) -> Self {
        Self { status, code: None, problem: problem.to_string(), fix: None }
    }

    pub(crate) fn invalid(problem: impl Display) -> Self {
        Self::new(Status::Invalid, problem)
    }

    pub(crate) fn failed(problem: impl Display) -> Self {
        Self::new(Status::Failed, problem)
    }

    pub(crate) fn fix(self, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    /// Like `fix`, but keeps one that is already there.
    pub(crate) fn or_fix(self, fix: impl Display) -> Self {
        if self.fix.is_none() { self.fix(fix) } else { self }
    }

    /// Like `or_fix`, but only for a failure with this status.
    pub(crate) fn fix_for(self, status: Status, fix: impl Display) -> Self {
        if self.status == status { self.or_fix(fix) } else { self }
    }
}
