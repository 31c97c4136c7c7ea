//! What a request would cost, as far as its route tells.

use axum::http::Method;
use axum::http::request::Parts;
use holdpoint_runtime::base::limits::Lane;

use crate::guard::{is_for_protocol, is_under};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    /// It may start a run, and waits for it.
    Turn,
    /// It may start a run.
    Fork,
    Decision,
    Review,
    Other,
}

impl Demand {
    pub(super) fn of(parts: &Parts) -> Self {
        let path = parts.uri.path();
        if parts.method != Method::POST {
            let is_page = !is_for_protocol(parts);
            return if is_page || is_under(parts, "/api/v1/holds") { Self::Review } else { Self::Other };
        }
        match path.split('/').skip(1).take(6).collect::<Vec<_>>()[..] {
            ["v1", "responses"] | ["agui", "agent", _, "run"] => Self::Turn,
            ["api", "v1", "threads", _, "fork"] => Self::Fork,
            ["api", "v1", "holds", _, "decision" | "revoke"]
            | ["api", "v1", "threads", _, "cancel"]
            | ["v1", "responses", _, "cancel"]
            | ["agui", "agent", _, "stop", _] => Self::Decision,
            _ => Self::Other,
        }
    }

    pub(super) fn lane(self) -> Lane {
        match self {
            Self::Decision => Lane::Decision,
            Self::Review => Lane::Review,
            Self::Turn | Self::Fork | Self::Other => Lane::Work,
        }
    }
}
