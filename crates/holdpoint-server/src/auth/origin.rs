//! Tells the requests of other sites' pages from our own.
//!
//! A page can reach loopback from its visitor's browser. It gives itself away by `Origin` or, after
//! pointing its own name at 127.0.0.1, by `Host`. A proxy makes anyone look like a caller on loopback.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::header::{AsHeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Version, header};
use holdpoint_runtime::config::AuthSettings;
use holdpoint_runtime::services::sign_ins::OwnUrls;
use url::{Position, Url, form_urlencoded};

use crate::error::ApiError;

pub(crate) const MCP_CALLBACK: &str = "/auth/mcp/{server}/callback";
pub(crate) const MCP_CLIENT_METADATA: &str = "/auth/mcp/{server}/client.json";

/// It must fit in a cookie.
const MAX_NEXT_BYTES: usize = 2048;

/// Keeps web pages, proxies and other machines away from a server on which every caller is an administrator.
pub(crate) fn refuse_foreign(
    parts: &Parts,
    settings: &AuthSettings,
    cors_origin: Option<&HeaderValue>,
) -> Result<(), ApiError> {
    let host = host(parts);
    // An application that mounts the router may listen wherever it likes.
    if peer(parts).is_some_and(|peer| !peer.is_loopback()) && !settings.allows_anonymous {
        return Err(forbidden("without keys, only callers on the server's own machine are served"));
    }
    if let Some(sign) = sign_of_proxy(&parts.headers, parts.version).filter(|_| !settings.allows_anonymous) {
        return Err(forbidden(format!(
            "this request seems to come through a proxy, since it has {sign}: without keys, that would make \
             anyone an administrator. Add `[[auth.keys]]` or `[auth.oidc]`"
        )));
    }
    if settings.allows_anonymous && !is_beyond_a_pages_control(&host, settings) {
        return Err(forbidden(format!(
            "the Host {host:?} is refused: without keys, a domain is served only if `server.public_url` has it"
        )));
    }
    if !settings.allows_anonymous && !is_loopback(&host) {
        return Err(forbidden(format!(
            "the Host {host:?} is refused: without keys, only loopback names are served"
        )));
    }
    match text(parts, header::ORIGIN) {
        Some(origin) if !is_ours(&origin, &host, settings) && cors_origin.is_none() => {
            Err(forbidden(format!(
                "the Origin {origin:?} is refused: a page may use /agui if `server.cors_origins` lists it"
            )))
        }
        _ => Ok(()),
    }
}

/// Keeps another site from signing its visitor in as someone else, or out. Only browsers send these headers.
pub(crate) fn refuse_cross_site(parts: &Parts, settings: &AuthSettings) -> Result<(), ApiError> {
    let is_own = match (text(parts, "sec-fetch-site"), text(parts, header::ORIGIN)) {
        (Some(site), _) => matches!(&*site, "same-origin" | "none"),
        (None, Some(origin)) => is_ours(&origin, &host(parts), settings),
        (None, None) => true,
    };
    if is_own { Ok(()) } else { Err(forbidden("sign in and out on Holdpoint's own pages")) }
}

/// The path on this server that `next` names, read as a browser would read it, or else the inbox.
pub(crate) fn destination(next: Option<String>) -> String {
    let own_path = |next: String| {
        let here = Url::parse("http://holdpoint.invalid").ok()?;
        let url =
            here.join(&next).ok().filter(|url| next.starts_with('/') && url.origin() == here.origin())?;
        Some(url[Position::BeforePath..].to_owned())
    };
    // `/.//host` stays on this server, yet comes out as `//host`, which does not.
    let is_safe = |path: &String| !path.starts_with("//") && !path.starts_with("/auth/");
    next.and_then(own_path).filter(|path| is_safe(path) && path.len() <= MAX_NEXT_BYTES).unwrap_or("/".into())
}

/// Where the browser reaches us, with no `/` at the end. A `Host` is believed only if it is loopback.
pub(crate) fn base_url(parts: &Parts, settings: &AuthSettings) -> Option<String> {
    match &settings.public_url {
        Some(url) => Some(url.as_str().trim_end_matches('/').into()),
        None => Some(host(parts)).filter(|host| is_loopback(host)).map(|host| format!("http://{host}")),
    }
}

/// The path under which browsers reach us, as in `/holdpoint`. It is empty at the root of a host.
pub(crate) fn sub_path(settings: &AuthSettings) -> String {
    let path = settings.public_url.as_ref().map_or("", |url| url.path().trim_matches('/'));
    if path.is_empty() { String::new() } else { format!("/{path}") }
}

/// The address of one of our paths, as a client reaches it.
pub(crate) fn own_url(parts: &Parts, settings: &AuthSettings, path: &str) -> Option<Url> {
    Url::parse(&(base_url(parts, settings)? + path)).ok()
}

/// What an MCP server's authorization server is told of us. No two servers share an address, so that one
/// cannot pass off the code of another's issuer as its own.
pub(crate) fn mcp_client_urls(
    parts: &Parts,
    settings: &AuthSettings,
    server: &str,
) -> Result<OwnUrls, ApiError> {
    let base = base_url(parts, settings).ok_or_else(|| {
        let problem = "set `server.public_url`, so that a browser can be sent back here after its sign-in";
        ApiError::new(StatusCode::BAD_REQUEST, problem)
    })?;
    // A form has `+` for a space, and a path does not.
    let segment = form_urlencoded::byte_serialize(server.as_bytes()).collect::<String>().replace('+', "%20");
    let url = |route: &str| format!("{base}{}", route.replace("{server}", &segment));
    let metadata = base.starts_with("https:").then(|| url(MCP_CLIENT_METADATA));
    Ok(OwnUrls { callback: url(MCP_CALLBACK), metadata })
}

/// MCP has a server refuse other sites' pages. One that has pointed its own name at us must not pass for ours.
pub(crate) fn refuse_other_origin(parts: &Parts, settings: &AuthSettings) -> Result<(), ApiError> {
    let is_own = |origin: &str| {
        own_url(parts, settings, "").is_some_and(|own| own.origin().ascii_serialization() == origin)
    };
    match text(parts, header::ORIGIN) {
        Some(origin) if !is_own(&origin) => {
            Err(forbidden(format!("the Origin {origin:?} is refused: a gateway does not serve web pages")))
        }
        _ => Ok(()),
    }
}

/// CORS does not cover a WebSocket, so another site's page could read it if a proxy signed its visitor in.
pub(crate) fn refuse_foreign_socket(parts: &Parts, settings: &AuthSettings) -> Result<(), ApiError> {
    match text(parts, header::ORIGIN) {
        Some(origin) if !is_ours(&origin, &host(parts), settings) => Err(forbidden(format!(
            "the Origin {origin:?} is refused: other sites' pages may not open a WebSocket"
        ))),
        _ => Ok(()),
    }
}

/// Whether the request says that the browser sent it over HTTPS.
pub(super) fn came_over_https(parts: &Parts) -> bool {
    text(parts, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"))
        || text(parts, header::ORIGIN).is_some_and(|origin| origin.starts_with("https://"))
}

/// The other end of the connection, if whoever serves the router says.
pub(super) fn peer(parts: &Parts) -> Option<IpAddr> {
    parts.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip().to_canonical())
}

/// What shows that a request came through a proxy. Not every proxy leaves a sign.
pub(crate) fn sign_of_proxy(headers: &HeaderMap, version: Version) -> Option<String> {
    let is_added_by_proxy =
        |name: &&str| name.starts_with("x-forwarded-") || matches!(*name, "forwarded" | "via" | "x-real-ip");
    match headers.keys().map(|name| name.as_str()).find(is_added_by_proxy) {
        Some(name) => Some(format!("the header `{name}`")),
        // Before 1.29.7, nginx's bare `proxy_pass` adds no header, but speaks a version that no client still does.
        None => (version < Version::HTTP_11).then(|| format!("the version {version:?}")),
    }
}

fn is_ours(origin: &str, host: &str, settings: &AuthSettings) -> bool {
    let authority = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
    authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
        || settings.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
}

fn is_loopback(host: &str) -> bool {
    host_name(host)
        .is_some_and(|name| name == "localhost" || address(&name).is_some_and(|ip| ip.is_loopback()))
}

/// An address, a name without a dot such as a container's, or the operator's own domain.
fn is_beyond_a_pages_control(host: &str, settings: &AuthSettings) -> bool {
    let own = settings.public_url.as_ref().and_then(|url| url.host_str());
    host_name(host).is_some_and(|name| !name.contains('.') || address(&name).is_some() || own == Some(&name))
}

fn host_name(host: &str) -> Option<String> {
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().to_ascii_lowercase())
}

fn address(name: &str) -> Option<IpAddr> {
    name.trim_matches(['[', ']']).parse().ok()
}

fn host(parts: &Parts) -> Cow<'_, str> {
    text(parts, header::HOST).or_else(|| Some(parts.uri.authority()?.as_str().into())).unwrap_or_default()
}

fn text(parts: &Parts, name: impl AsHeaderName) -> Option<Cow<'_, str>> {
    parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

fn forbidden(problem: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, problem).code("forbidden")
}
