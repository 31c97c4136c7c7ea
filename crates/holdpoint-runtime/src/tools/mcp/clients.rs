//! The HTTP clients that all servers share.

use reqwest::Client;
use url::Url;

use crate::base::outbound;

#[derive(Clone)]
pub(super) struct Clients {
    pub(super) direct: Client,
    pub(super) proxied: Client,
}

impl Clients {
    pub(super) fn reaching(&self, url: &Url) -> Client {
        if outbound::skips_proxy(url) { self.direct.clone() } else { self.proxied.clone() }
    }
}
