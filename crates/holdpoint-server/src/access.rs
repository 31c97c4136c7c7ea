//! The extractors by which a handler says what it is for, and gets the runtime as its caller may use it.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use holdpoint_core::{Channel, Timestamp};
use holdpoint_runtime::base::caller::{Caller, Purpose};
use holdpoint_runtime::engine::{CallScope, Scope};
use holdpoint_runtime::node::Runtime;

use crate::auth::{no_credential, unauthorized};
use crate::error::ApiError;

macro_rules! purpose {
    ($(#[$doc:meta])* $name:ident, $purpose:expr) => {
        $(#[$doc])*
        pub(crate) struct $name(pub(crate) Scope);

        impl FromRequestParts<Runtime> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, ApiError> {
                let RequestContext { caller, channel, .. } = RequestContext::of(parts)?;
                let (parent, state) = trace_headers(parts);
                Ok(Self(runtime.scope(caller, *channel, $purpose)?.in_trace(parent, state.as_deref())))
            }
        }
    };
}

purpose!(
    /// Talks to agents and manages threads: the caller's own, or for an administrator all.
    Runner,
    Purpose::Run
);
purpose!(
    /// Looks at threads and decides holds: the caller's own, or for a reviewer all.
    Reviewer,
    Purpose::Review
);
purpose!(
    /// Reads the audit trail and the budgets, and freezes calls.
    Auditor,
    Purpose::Audit
);
purpose!(
    /// Moves threads between stores, manages keys, and lifts freezes.
    Admin,
    Purpose::Administer
);

/// Proposes and follows the calls of an agent that runs elsewhere.
pub(crate) struct OutsideCaller(pub(crate) CallScope);

impl FromRequestParts<Runtime> for OutsideCaller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, runtime: &Runtime) -> Result<Self, ApiError> {
        // An agent with a shell can reach loopback, where it would be an administrator.
        if parts.extensions.get::<SignIn>().is_none_or(|sign_in| !sign_in.is_required) {
            return Err(unauthorized(
                "this server has no sign-in, so an agent could approve its own calls. Run `holdpoint connect`, or \
                 add `[[auth.keys]]` with a key of the role call for the agent and another for its reviewer",
            ));
        }
        let RequestContext { caller, channel, .. } = RequestContext::of(parts)?;
        let (parent, state) = trace_headers(parts);
        Ok(Self(runtime.call_scope(caller, *channel)?.in_trace(parent, state.as_deref())))
    }
}

/// A request's `traceparent` and its `tracestate`, which may come on several lines.
pub(crate) fn trace_headers(parts: &Parts) -> (Option<&str>, Option<String>) {
    let lines = |name: &str| parts.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let state = lines("tracestate").map(String::from).reduce(|earlier, line| earlier + "," + &line);
    (lines("traceparent").next(), state)
}

/// What the guard leaves on a request whose caller it has recognised.
#[derive(Clone)]
pub(crate) struct RequestContext {
    pub(crate) caller: Caller,
    pub(crate) channel: Channel,
    /// When the request's head came, before anything that may wait for the store.
    pub(crate) received_at: Timestamp,
}

impl RequestContext {
    pub(crate) fn of(parts: &Parts) -> Result<&Self, ApiError> {
        parts.extensions.get().ok_or_else(no_credential)
    }
}

pub(crate) fn caller(parts: &Parts) -> Result<&Caller, ApiError> {
    RequestContext::of(parts).map(|context| &context.caller)
}

/// What the guard leaves on every request for the console's pages.
#[derive(Clone, Debug, Default)]
pub(crate) struct SignIn {
    /// Whether callers must sign in at all.
    pub(crate) is_required: bool,
    /// Whether they can do so through an OIDC provider, as well as with a key.
    pub(crate) has_oidc: bool,
    /// What a page that came with the cookie must send as `x-csrf-token` in order to change anything.
    pub(crate) csrf_token: Option<String>,
}
