//! `/api/v1`: the reviewer's and the operator's side, and the calls API.

mod audit;
mod audit_csv;
mod budgets;
mod calls;
mod feed;
mod freezes;
mod gateways;
mod grants;
mod holds;
mod keys;
mod nodes;
mod openapi;
mod page;
mod params;
mod rules;
mod sign_ins;
mod threads;
mod transfer;
mod usage;

use holdpoint_core::Channel;

use self::openapi::Api;
use crate::routing::{Audience, CookieUse, RoutePolicy, Routes, own_client};

const POLICY: RoutePolicy = RoutePolicy {
    audience: Audience::SignedIn,
    cookie: CookieUse::Accepted,
    channel: |headers, sign_in| own_client(headers, sign_in).unwrap_or(Channel::Api),
    allows_cors: false,
    rechecks_feeds: true,
};

/// Every route, and `/openapi.json`, which describes them.
#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    Api::mount(register, routes, &POLICY);
    routes.reserve(&POLICY, "/api");
}

fn register(api: &mut Api) {
    holds::register(api);
    feed::register(api);
    threads::register(api);
    transfer::register(api);
    grants::register(api);
    budgets::register(api);
    freezes::register(api);
    audit::register(api);
    rules::register(api);
    usage::register(api);
    keys::register(api);
    calls::register(api);
    gateways::register(api);
    nodes::register(api);
    sign_ins::register(api);
}
