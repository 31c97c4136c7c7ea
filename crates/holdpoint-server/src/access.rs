//! The extractors by which a handler says what it is for, and gets the runtime as its caller may use it.

use axum::extract::FromRequestParts;
use axum::http::Extensions;
use axum::http::request::Parts;
use holdpoint_core::{Channel, Timestamp};
use holdpoint_runtime::base::caller::{Caller, Purpose};
use holdpoint_runtime::engine::Scope;

use crate::auth::no_credential;
use crate::{ApiError, App};

macro_rules! purpose {
    ($(#[$doc:meta])* $name:ident, $purpose:expr) => {
        $(#[$doc])*
        pub(crate) struct $name(pub(crate) Scope);

        impl FromRequestParts<App> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
                Ok(Self(app.scope(caller(parts)?, channel(parts), $purpose)?.reserving(parts.extensions.remove())))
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
    /// Reads the audit trail.
    Auditor,
    Purpose::Audit
);
purpose!(
    /// Moves threads between stores, and manages keys.
    Admin,
    Purpose::Administer
);

/// Whoever the guard has recognised.
pub(crate) fn caller(parts: &Parts) -> Result<&Caller, ApiError> {
    parts.extensions.get().ok_or_else(no_credential)
}

/// The guard marks a request that came with the console's cookie.
///
/// Other clients of `/api/v1` can only say what they are, so nothing but the record may depend on that.
pub(crate) fn channel(parts: &Parts) -> Channel {
    let claims =
        |channel: Channel| parts.headers.get("holdpoint-via").is_some_and(|via| via == channel.name());
    let has_no_cookies = || parts.extensions.get::<SignIn>().is_some_and(|sign_in| !sign_in.is_required);
    match (parts.uri.path(), parts.extensions.get()) {
        (_, Some(&marked)) => marked,
        (path, _) if path.starts_with("/v1/") => Channel::Responses,
        (path, _) if path.starts_with("/agui/") => Channel::AgUi,
        (path, _) if !path.starts_with("/api/") => Channel::Console,
        _ if claims(Channel::Console) && has_no_cookies() => Channel::Console,
        _ if claims(Channel::Cli) => Channel::Cli,
        _ => Channel::Api,
    }
}

/// When a request's head came, before anything that may wait for the store.
#[derive(Clone, Copy)]
pub(crate) struct Arrival(pub(crate) Timestamp);

impl Arrival {
    pub(crate) fn now() -> Self {
        Self(Timestamp(jiff::Timestamp::now().as_millisecond()))
    }

    /// As the guard has noted it.
    pub(crate) fn of(extensions: &Extensions) -> Timestamp {
        extensions.get().copied().unwrap_or_else(Self::now).0
    }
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
