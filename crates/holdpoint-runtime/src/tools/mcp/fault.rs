//! What a failed request proves.
//!
//! Taking a call that ran for one that did not could repeat its effects, while the opposite mistake
//! only asks a person. So whatever is not listed here as a refusal is [`Fault::Lost`].

use holdpoint_core::CallReport;
use http::StatusCode;
use rmcp::model::{ErrorCode, ErrorData};

use super::challenge::Challenge;
use super::secrets::Secrets;
use crate::base::limits::{Excess, MAX_REPLY_BYTES};
use crate::base::outbound::root_cause;

/// How the official servers, and their example code, word a 400 for a session that they do not
/// have. Each is sent before the request is dispatched. A text that only contains one proves nothing.
const UNKNOWN_SESSION: [&str; 5] = [
    "Bad Request: No valid session ID provided",
    "Bad Request: Server not initialized",
    "Bad Request: Missing session ID",
    "Bad Request: Mcp-Session-Id header is required",
    "No transport found for sessionId",
];

/// How they word the 404.
const SESSION_NOT_FOUND: &str = "Session not found";

/// Our own JSON-RPC error, which stands in for an answer that was too large to read.
pub(super) const TOO_LARGE: ErrorCode = ErrorCode(i32::MIN);
/// Likewise for an answer that made no sense.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(i32::MIN + 1);

/// The Python server's JSON-RPC error for a session whose handshake it has not seen.
const NOT_INITIALISED: &str = "Received request before initialization was complete";

/// Why a request has no result. The texts hold no secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Fault {
    /// It did not run, because the session or connection had ended. A new one may take it.
    #[error("{0}")]
    Stale(String),
    /// It did not run.
    #[error("{0}")]
    Refused(String),
    /// It did not run, because its fixed credentials were refused.
    #[error("{0}")]
    Unauthorised(String),
    /// It did not run, because its token or the lack of one was refused. A new token may do.
    #[error("{0}")]
    Challenged(String, Box<Challenge>),
    /// It did not run, for want of a token.
    #[error("{0}")]
    NoToken(String),
    /// The server answered it with a JSON-RPC error.
    #[error("the server answered with error {code}: {message}")]
    Rejected { code: i32, message: String },
    /// The same, in a reply that also asks for a scope. The tool may have run part of the way.
    #[error("{0}")]
    RejectedForScope(Box<Self>, Box<Challenge>),
    /// The server will not carry on from where it stopped to ask for input.
    #[error("{0}")]
    Forgotten(String),
    /// It may have run.
    #[error("{0}")]
    Lost(String),
}

/// An HTTP reply whose status is not a success.
pub(super) struct HttpFailure<'a> {
    pub(super) status: StatusCode,
    /// Whether the request named a session.
    pub(super) had_session: bool,
    pub(super) body: &'a str,
    /// The JSON-RPC error in the body.
    pub(super) error: Option<&'a ErrorData>,
    /// Whether that error has the request's id.
    pub(super) is_answer: bool,
}

impl Fault {
    /// Classifies a JSON-RPC error that answers the request.
    pub(super) fn of_error(error: &ErrorData, secrets: &Secrets) -> Self {
        if error.code == TOO_LARGE {
            return Self::Lost(secrets.quote(&error.message));
        }
        if error.code == UNREADABLE {
            return Self::malformed();
        }
        if error.code == ErrorCode::INVALID_PARAMS && error.message == NOT_INITIALISED {
            return Self::Stale("the server has forgotten the session".into());
        }
        Self::Rejected { code: error.code.0, message: secrets.quote(&error.message) }
    }

    /// Classifies an HTTP failure. The status comes first: after a 5xx, no body shows what ran.
    pub(super) fn of_http(failure: &HttpFailure<'_>, secrets: &Secrets) -> Self {
        let HttpFailure { status, had_session, body, error, is_answer } = *failure;
        let message = error.map_or(body, |error| &error.message).trim();
        let text = match message {
            _ if status.is_redirection() => {
                format!(
                    "the server answered HTTP {status}; redirects are not followed, so give its final URL"
                )
            }
            "" => format!("the server answered HTTP {status}"),
            _ => format!("the server answered HTTP {status}: {}", secrets.quote(message)),
        };
        match (status.as_u16(), error) {
            // A 404 that answers the request may be the tool's own "not found".
            (404, _) if had_session && (!is_answer || message.eq_ignore_ascii_case(SESSION_NOT_FOUND)) => {
                Self::Stale(text)
            }
            (400, _) if UNKNOWN_SESSION.contains(&message) => Self::Stale(text),
            // Likewise a 401 or 403 may be one that the tool itself was given, part of the way through.
            (401, _) if !is_answer => Self::Unauthorised(text),
            (403, _) if !is_answer => Self::Refused(text),
            // Since 2026-07-28, an ordinary JSON-RPC error may come with a matching status.
            (400..500, Some(error)) if is_answer => Self::of_error(error, secrets),
            _ if is_answer => Self::Lost(text),
            (400, Some(error))
                if [ErrorCode::PARSE_ERROR, ErrorCode::INVALID_REQUEST].contains(&error.code) =>
            {
                Self::Refused(text)
            }
            // 302 and 303 are missing because they also follow a POST that was carried out.
            (301 | 307 | 308 | 404..=407 | 411 | 413..=415 | 421 | 429 | 431, _) => Self::Refused(text),
            _ => Self::Lost(text),
        }
    }

    /// Classifies a failure to get a whole HTTP reply. Once connected, the request may have been read.
    pub(super) fn of_transfer(error: reqwest::Error, secrets: &Secrets) -> Self {
        let error = error.without_url();
        let cause = secrets.quote(&root_cause(&error));
        if error.is_connect() || error.is_builder() {
            Self::Refused(format!("could not connect: {cause}"))
        } else {
            Self::Lost(format!("the connection broke: {cause}"))
        }
    }

    /// Adds what a refusal says of its token.
    pub(super) fn with(self, challenge: Option<Challenge>) -> Self {
        match (self, challenge) {
            (Self::Unauthorised(text) | Self::Refused(text), Some(challenge)) => {
                Self::Challenged(text, challenge.into())
            }
            (fault @ Self::Rejected { .. }, Some(challenge)) if challenge.lacks_scope => {
                Self::RejectedForScope(fault.into(), challenge.into())
            }
            (fault, _) => fault,
        }
    }

    pub(super) fn malformed() -> Self {
        Self::Lost("the reply is not a valid MCP answer to the request".into())
    }
}

impl From<Excess> for Fault {
    fn from(excess: Excess) -> Self {
        Self::Lost(match excess {
            Excess::Size => format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20),
            _ => format!("the server sent a reply of {excess}"),
        })
    }
}

/// What rmcp is given in place of such a reply.
pub(super) fn excess_error(excess: Excess) -> ErrorData {
    ErrorData::new(TOO_LARGE, Fault::from(excess).to_string(), None)
}

impl From<Fault> for CallReport {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Stale(text) | Fault::Refused(text) => Self::NotRun(text),
            Fault::Unauthorised(text) | Fault::Challenged(text, _) | Fault::NoToken(text) => {
                Self::Unauthorised(text)
            }
            Fault::Rejected { code, message } => Self::Rejected { code, message },
            Fault::RejectedForScope(fault, _) => Self::from(*fault),
            Fault::Forgotten(text) => Self::Forgotten(text),
            Fault::Lost(text) => Self::Lost(text),
        }
    }
}
