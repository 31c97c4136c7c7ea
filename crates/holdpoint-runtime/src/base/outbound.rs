//! What all our HTTP clients have in common.

use std::error::Error;

use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

/// A client for one server. It follows no redirect, which could take its secrets to an address that nobody named.
pub fn client_for(url: &Url) -> ClientBuilder {
    if skips_proxy(url) { client_builder().no_proxy() } else { client_builder() }
}

/// The same for any server, through the proxy that the environment names.
pub(crate) fn client_builder() -> ClientBuilder {
    Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("holdpoint/", env!("CARGO_PKG_VERSION")))
}

/// A proxy would take loopback to mean its own machine.
pub(crate) fn skips_proxy(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        _ => is_loopback(url),
    }
}

/// Whether a URL plainly leads to this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The deepest cause of an error. The outer ones of a failed request only repeat its URL.
pub fn root_cause(error: &dyn Error) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// An error and all its causes, in one line.
pub fn with_causes(error: &dyn Error) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn causes(error: &dyn Error) -> impl Iterator<Item = &dyn Error> {
    std::iter::successors(Some(error), |&cause| cause.source())
}
