//! The console's cookies.

use std::time::Duration;

use axum::http::header::{self, HeaderName};
use axum::http::request::Parts;
use cookie::{Cookie, SameSite};
use holdpoint_core::Digest;
use holdpoint_runtime::config::AuthSettings;

use super::origin;

pub(crate) const SESSION: &str = "holdpoint_session";
/// Holds a sign-in through the provider while it is under way.
pub(crate) const ATTEMPT: &str = "holdpoint_sign_in";

/// Reads one request's cookies, and writes those of its reply.
pub(crate) struct Jar<'a> {
    parts: &'a Parts,
    is_behind_https: bool,
    /// Other applications on the same host are not sent the cookies.
    sub_path: String,
}

impl<'a> Jar<'a> {
    pub(crate) fn new(parts: &'a Parts, settings: &AuthSettings) -> Self {
        Self {
            parts,
            is_behind_https: settings.public_url.as_ref().is_some_and(|url| url.scheme() == "https"),
            sub_path: origin::sub_path(settings),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let headers = self.parts.headers.get_all(header::COOKIE).into_iter();
        // Other applications on this host may have cookies that are not ASCII.
        let cookies = headers.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
        cookies.flatten().find(|cookie| cookie.name() == self.name(name)).map(|cookie| cookie.value().into())
    }

    pub(crate) fn set(&self, name: &str, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let cookie = Cookie::build((self.name(name), value))
            .path(if self.sub_path.is_empty() { "/" } else { &self.sub_path })
            .http_only(true)
            // With `Strict`, a link in a notification or the provider's redirect would arrive signed out.
            .same_site(SameSite::Lax)
            // Over plain HTTP some browsers drop a secure cookie, even on loopback.
            .secure(self.is_behind_https || origin::came_over_https(self.parts))
            .max_age(lifetime.try_into().unwrap_or(cookie::time::Duration::MAX));
        (header::SET_COOKIE, cookie.to_string())
    }

    pub(crate) fn remove(&self, name: &str) -> (HeaderName, String) {
        self.set(name, "", Duration::ZERO)
    }

    fn name(&self, name: &str) -> String {
        match (self.is_behind_https, self.sub_path.is_empty()) {
            // No neighbouring subdomain can plant such a cookie, but browsers take one only for the root.
            (true, true) => format!("__Host-{name}"),
            (true, false) => format!("__Secure-{name}"),
            (false, _) => name.into(),
        }
    }
}

/// Any process can work it out from the cookie, and nobody can from the store.
pub(crate) fn csrf_token(session_secret: &str) -> String {
    Digest::of_bytes(format!("csrf {session_secret}").as_bytes()).to_string()
}
