//! `/api/v1`: the reviewer's and the operator's side, and the calls API.

mod audit;
mod calls;
mod feed;
mod gateways;
mod holds;
mod keys;
mod openapi;
mod page;
mod params;
mod threads;
mod transfer;

use axum::http::HeaderMap;
use holdpoint_core::Channel;

use self::openapi::Api;
use crate::access::SignIn;
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes};

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::SignedIn,
    cookie: CookieUse::Accepted,
    channel,
    allows_cors: false,
    rechecks_feeds: true,
};

/// Every route, and `/openapi.json`, which describes them.
#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    let mut api = Api::new();
    holds::register(&mut api);
    feed::register(&mut api);
    threads::register(&mut api);
    transfer::register(&mut api);
    audit::register(&mut api);
    keys::register(&mut api);
    calls::register(&mut api);
    gateways::register(&mut api);
    api.mount(routes, &POLICY);
    routes.reserve(&POLICY, "/api");
}

/// The cookie shows the console. Other clients can only say what they are, so nothing but the record may depend on that.
fn channel(headers: &HeaderMap, sign_in: &SignIn) -> Channel {
    let claims = |channel: Channel| headers.get("holdpoint-via").is_some_and(|via| via == channel.name());
    if sign_in.csrf_token.is_some() || (!sign_in.is_required && claims(Channel::Console)) {
        return Channel::Console;
    }
    if claims(Channel::Cli) { Channel::Cli } else { Channel::Api }
}
