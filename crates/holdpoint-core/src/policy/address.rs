//! Tells when two URLs lead to one server.

use url::Url;

use crate::base::tags;

/// A URL reduced to what picks the server.
///
/// It errs towards calling two URLs the same, because a match can only add rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: Option<u16>,
    /// As tags, so that a public URL has the address of the whole one.
    path: Vec<String>,
}

impl Address {
    /// Ignores the scheme, query, case, escapes, spare slashes, and how loopback is spelled.
    pub fn of(url: &Url) -> Self {
        let host = match url.host() {
            Some(url::Host::Ipv4(ip)) => ip_name(ip.into()),
            Some(url::Host::Ipv6(ip)) => ip_name(ip.to_canonical()),
            Some(url::Host::Domain(name)) => match name.trim_end_matches('.') {
                local if local.ends_with(".localhost") => "localhost".into(),
                name => name.into(),
            },
            None => String::new(),
        };
        let port = url.port().filter(|port| ![80, 443].contains(port));
        Self { host, port, path: tags(url.path()).collect() }
    }
}

fn ip_name(ip: std::net::IpAddr) -> String {
    if ip.is_loopback() || ip.is_unspecified() { "localhost".into() } else { ip.to_string() }
}
