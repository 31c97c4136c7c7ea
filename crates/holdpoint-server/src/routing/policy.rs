//! What a group of routes declares about who may call it.

use axum::http::HeaderMap;
use axum::http::request::Parts;
use holdpoint_core::Channel;
use holdpoint_runtime::node::Runtime;

use crate::access::SignIn;

/// It has no default, so that a new protocol must answer each of these.
pub(crate) struct RoutePolicy {
    pub(crate) audience: Audience,
    pub(crate) cookie: CookieUse,
    /// How the audit trail says that a request came.
    pub(crate) channel: fn(&HeaderMap, &SignIn) -> Channel,
    /// Whether pages from `server.cors_origins` may call it.
    pub(crate) allows_cors: bool,
    /// Whether an event stream that answers a GET, or a key's call to a gateway, is cut off once its credential has lapsed.
    pub(crate) rechecks_feeds: bool,
}

/// Whose requests reach a handler. In none does a stranger get a scope.
pub(crate) enum Audience {
    /// A stranger gets 401.
    SignedIn,
    /// The same, but a token that was issued for the route's own address counts too, and a 401 says where to get one.
    Gateway,
    Anyone,
    /// Anyone. A GET that passes this test also skips sign-in and limits, so it needs no store.
    Probes(fn(&Parts, &Runtime) -> bool),
}

/// Whether the console's cookie signs a caller in.
#[derive(PartialEq, Eq)]
pub(crate) enum CookieUse {
    Ignored,
    /// A request that may change anything needs the page's CSRF token too.
    Accepted,
    /// Only for a route that does nothing in the caller's name.
    AcceptedWithoutCsrfToken,
}

impl RoutePolicy {
    /// For what a browser opens, such as the console, which sends strangers to its sign-in page.
    pub(crate) const PAGES: Self = Self {
        audience: Audience::Anyone,
        cookie: CookieUse::Accepted,
        channel: |_, _| Channel::Console,
        allows_cors: false,
        rechecks_feeds: true,
    };
}

/// The console or the CLI, if the request is theirs. The cookie shows the console. Other clients can only say what
/// they are, so nothing but the record may depend on that.
pub(crate) fn own_client(headers: &HeaderMap, sign_in: &SignIn) -> Option<Channel> {
    let claims = |channel: Channel| headers.get("holdpoint-via").is_some_and(|via| via == channel.name());
    if sign_in.csrf_token.is_some() || (!sign_in.is_required && claims(Channel::Console)) {
        return Some(Channel::Console);
    }
    claims(Channel::Cli).then_some(Channel::Cli)
}
