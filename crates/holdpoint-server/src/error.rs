//! Errors on the wire. Every route uses OpenAI's shape.

use std::borrow::Cow;
use std::fmt::Display;

use axum::Json;
use axum::http::header::{ACCESS_CONTROL_EXPOSE_HEADERS, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use holdpoint_core::Refusal;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::base::limits::Overload;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

/// Messages quote what was sent, which may be huge.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct ApiError {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    /// In seconds.
    #[serde(skip)]
    pub(crate) retry_after: Option<u16>,
    pub(crate) message: String,
    r#type: &'static str,
    /// The field or parameter that is at fault.
    pub(crate) param: Option<String>,
    /// A stable name for the cause, such as `already_decided`.
    pub(crate) code: Option<Cow<'static, str>>,
    /// The response that failed, from which a client can carry on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    response_id: Option<Box<str>>,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        let r#type = match status {
            StatusCode::FAILED_DEPENDENCY => "external_connector_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let mut message = message.to_string();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self { status, retry_after: None, message, r#type, param: None, code: None, response_id: None }
    }

    /// A 400 about one field.
    pub(crate) fn invalid(param: impl Display, problem: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format_args!("{param}: {problem}")).param(param)
    }

    pub(crate) fn missing(param: impl Display) -> Self {
        Self::invalid(param, "this is required").code("missing_required_parameter")
    }

    /// A 400 for a feature that would do harm if it were ignored.
    pub(crate) fn unsupported(param: impl Display, feature: impl Display) -> Self {
        Self::invalid(param, format_args!("Holdpoint does not support {feature}"))
            .code("unsupported_parameter")
    }

    pub(crate) fn not_found(what: &str, id: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {what} {id:?}")).code("not_found")
    }

    pub(crate) fn param(self, param: impl Display) -> Self {
        Self { param: Some(param.to_string()), ..self }
    }

    pub(crate) fn code(self, code: impl Into<Cow<'static, str>>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    /// The same failure, for a request that would run its calls again if it were sent again.
    ///
    /// Not every client reads `x-should-retry`. In a stream, the AI SDK goes by the words in the type and the code.
    pub(crate) fn not_to_be_retried(self) -> Self {
        if !self.status.is_server_error() && !matches!(self.status.as_u16(), 408 | 409 | 429) {
            return self;
        }
        Self {
            status: StatusCode::FAILED_DEPENDENCY,
            message: format!(
                "{}. Calls may have run, or may yet, so do not start over.",
                self.message.trim_end_matches('.')
            ),
            r#type: "invalid_request_error",
            code: self
                .code
                .map(|code| if code.contains("rate_limit") { "server_error".into() } else { code }),
            ..self
        }
    }

    pub(crate) fn of_response(self, id: String) -> Self {
        Self { response_id: Some(id.into()), ..self }
    }
}

/// Whether a fault only says that an id leads nowhere.
pub(crate) fn is_unknown_id(fault: &Fault) -> bool {
    matches!(
        fault,
        Fault::UnknownThread(_)
            | Fault::Refused(Refusal::UnknownHold(_) | Refusal::UnknownRun(_) | Refusal::NoOutsideCall)
    )
}

/// Describes such a fault in terms of the id that the client gave.
pub(crate) fn or_not_found(what: &str, id: &str) -> impl FnOnce(Fault) -> ApiError {
    move |fault| if is_unknown_id(&fault) { ApiError::not_found(what, id) } else { fault.into() }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        let (status, code) = match &fault {
            Fault::Refused(refusal) => return refusal.into(),
            Fault::Overloaded(overload) => return (*overload).into(),
            Fault::InvalidField { field, problem } => return Self::invalid(field, problem),
            Fault::Invalid(_) => return Self::new(StatusCode::BAD_REQUEST, fault),
            Fault::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Fault::UnknownThread(_) => (StatusCode::NOT_FOUND, "not_found"),
            Fault::UnknownModel { .. } => return Self::invalid("model", fault).code("model_not_found"),
            Fault::BadExport(_) => (StatusCode::BAD_REQUEST, "invalid_export"),
            Fault::Unlisted { .. } => (StatusCode::FAILED_DEPENDENCY, "http_error"),
            Fault::SignIn { .. } => (StatusCode::FAILED_DEPENDENCY, "sign_in_failed"),
            Fault::AmbiguousRetry(_) => (StatusCode::CONFLICT, "ambiguous_retry"),
            Fault::Newer { .. } => (StatusCode::SERVICE_UNAVAILABLE, "newer_format"),
            Fault::Busy => (StatusCode::BAD_REQUEST, "conversation_locked"),
            Fault::Contended | Fault::TryingRules | Fault::Store(_) | Fault::Closed => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "server_error"),
        };
        Self::new(status, fault).code(code)
    }
}

impl From<Overload> for ApiError {
    fn from(overload: Overload) -> Self {
        let (code, seconds) = match overload {
            Overload::Rate { wait, .. } => ("rate_limit_exceeded", wait.as_secs_f64().ceil() as u16),
            Overload::Runs(_) => ("too_many_runs", 1),
            Overload::Followers(_) => ("too_many_followers", 1),
            Overload::Holds(_) => ("too_many_holds", 60),
            Overload::Waiting(_) => ("too_many_waiting", 1),
        };
        let message = format_args!("{overload}; nothing was changed, so try again");
        Self { retry_after: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, message).code(code) }
    }
}

impl From<&Refusal> for ApiError {
    fn from(refusal: &Refusal) -> Self {
        let conflict = |code| Self::new(StatusCode::CONFLICT, refusal).code(code);
        match refusal {
            Refusal::AlreadyDecided { .. } => conflict("already_decided"),
            Refusal::HoldCancelled(_) => conflict("hold_cancelled"),
            Refusal::HoldRewound { .. } => conflict("hold_rewound"),
            Refusal::Suspended(_) => conflict("thread_suspended"),
            Refusal::HoldExpired(_) => conflict("hold_expired"),
            Refusal::TurnEnded(_) => conflict("turn_ended"),
            Refusal::UnknownTurn(_) => Self::invalid("turn", refusal),
            Refusal::EditPending { .. } => conflict("edit_pending"),
            Refusal::NotEntitled { .. } => Self::new(StatusCode::FORBIDDEN, refusal).code("not_an_approver"),
            Refusal::InvalidGrant(_) => Self::invalid("grant", refusal),
            Refusal::Frozen => conflict("frozen"),
            Refusal::CannotRemember => Self::invalid("remember", refusal),
            Refusal::AlreadySettled(_) => conflict("already_settled"),
            Refusal::ThreadTooLarge { .. } => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, refusal).code("thread_too_large")
            }
            Refusal::KeyReused => conflict("idempotency_key_reused"),
            Refusal::InvalidArguments(_) => Self::invalid("arguments", refusal),
            Refusal::NotReady { .. } => conflict("not_ready"),
            Refusal::AlreadyClaimed(_) | Refusal::MayHaveRun(_) => conflict("already_claimed"),
            Refusal::NotClaimed(_) => conflict("not_claimed"),
            Refusal::OutsideThread => conflict("outside_call"),
            Refusal::Moved { .. } => conflict("thread_moved"),
            Refusal::InFlight(_) => conflict("call_in_flight"),
            Refusal::Diverged(_) => conflict("thread_diverged"),
            Refusal::NameTaken(_) => conflict("name_taken"),
            Refusal::Unforkable { .. } | Refusal::ReviewChanged(_) => conflict("cannot_fork"),
            Refusal::UnknownCheckpoint(_) => Self::new(StatusCode::NOT_FOUND, refusal).code("not_found"),
            Refusal::WrongAction { .. } => Self::invalid("action", refusal),
            Refusal::InvalidEdit(_)
            | Refusal::EditedMidCall
            | Refusal::PlanEdited
            | Refusal::BoundEdited(_)
            | Refusal::ForbiddenEdit(_) => Self::invalid("arguments", refusal),
            Refusal::InvalidAnswer(_) => Self::invalid("value", refusal),
            Refusal::NoFeedback => Self::invalid("feedback", refusal),
            Refusal::NeedsCredentials => {
                Self::new(StatusCode::BAD_REQUEST, refusal).code("needs_credentials")
            }
            _ => Self::new(StatusCode::BAD_REQUEST, refusal),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({ "error": self }))).into_response();
        // OpenAI's SDKs resend after these. A conflict would not change, and a failed response has had
        // its retries: sent again, a first request would start a second run.
        if self.status == StatusCode::CONFLICT || self.response_id.is_some() {
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response.headers_mut().extend(self.retry_after.into_iter().flat_map(retry_after));
        response
    }
}

pub(crate) fn retry_after(seconds: u16) -> [(HeaderName, HeaderValue); 2] {
    [(RETRY_AFTER, seconds.into()), (ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"))]
}
