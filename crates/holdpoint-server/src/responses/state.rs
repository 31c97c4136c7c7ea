//! Whether a response has ended, and how.

use axum::http::StatusCode;
use holdpoint_core::{Author, Ending, FailureKind, Hold, ModelFailure, Thread};

use super::items::Status;
use crate::error::ApiError;

pub(super) enum ResponseState {
    InProgress,
    /// Also where approvals are waiting: the API has no status for a pause.
    Completed,
    Incomplete(&'static str),
    Cancelled,
    Failed(ApiError),
}

impl ResponseState {
    /// That of a run that left the thread like this.
    pub(super) fn of(thread: &Thread, viewer: &Author) -> Self {
        if thread.waits_for_operator().is_some() {
            return Self::Incomplete("suspended");
        }
        if thread.waits_for_freeze() {
            return Self::Incomplete("frozen");
        }
        // The answer to a hold also tries a failed request again, so the hold comes first.
        if let Some(failure) = thread.failure().filter(|_| thread.open_holds().next().is_none()) {
            return Self::Failed(model_error(failure));
        }
        match thread.root().ending() {
            Some(Ending::Cancelled) => Self::Cancelled,
            Some(ending) if ending.falls_short() => Self::Incomplete(ending.name()),
            Some(Ending::Failed) => {
                let problem = thread.root().output.as_ref().map(|output| output.text()).unwrap_or_default();
                Self::Failed(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, problem).code("server_error"))
            }
            _ if thread.open_holds().any(Hold::is_unknown_outcome) => Self::Incomplete("outcome_unknown"),
            _ if thread.status() == holdpoint_core::Status::NeedsCredentials => {
                Self::Incomplete("needs_credentials")
            }
            _ if thread.waits_for_others_than(viewer) => Self::Incomplete("awaiting_approval"),
            _ => Self::Completed,
        }
    }

    pub(super) fn status(&self) -> Status {
        match self {
            Self::InProgress => Status::InProgress,
            Self::Completed => Status::Completed,
            Self::Incomplete(_) => Status::Incomplete,
            Self::Cancelled => Status::Cancelled,
            Self::Failed(_) => Status::Failed,
        }
    }

    /// The stream event that carries a response in this state.
    pub(super) fn event(&self) -> &'static str {
        match self {
            Self::InProgress => "response.in_progress",
            Self::Completed => "response.completed",
            // There is no event for a cancel.
            Self::Incomplete(_) | Self::Cancelled => "response.incomplete",
            Self::Failed(_) => "response.failed",
        }
    }
}

pub(super) fn model_error(failure: &ModelFailure) -> ApiError {
    let (status, code) = match failure.kind {
        FailureKind::Rejected | FailureKind::Filtered | FailureKind::SafetyStop => {
            (StatusCode::BAD_REQUEST, "invalid_prompt")
        }
        FailureKind::RateLimited => (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded"),
        FailureKind::Unavailable => (StatusCode::BAD_GATEWAY, "server_error"),
    };
    ApiError::new(status, &failure.message).code(failure.code.clone().unwrap_or_else(|| code.into()))
}
