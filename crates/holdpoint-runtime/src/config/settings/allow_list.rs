//! The MCP servers that a request may name.

use holdpoint_core::public_url;
use url::Url;

/// With `None`, any server will do.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllowList(pub(crate) Option<Vec<AllowedUrl>>);

/// One URL, or with a path that ends in `/*` all those below it.
#[derive(Clone, Debug)]
pub(crate) struct AllowedUrl(Url);

impl AllowList {
    pub(crate) fn allows(&self, url: &Url) -> bool {
        self.0.as_ref().is_none_or(|entries| entries.iter().any(|entry| entry.covers(url)))
    }

    /// The entry that has this public URL, with the secrets in its path.
    pub(crate) fn whole_url(&self, public: &str) -> Option<&Url> {
        self.0.iter().flatten().map(|entry| &entry.0).find(|url| public_url(url) == public)
    }
}

impl AllowedUrl {
    pub(crate) fn new(url: Url) -> Result<Self, &'static str> {
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            Err("only a scheme, a host, a port and a path are compared")
        } else if url.as_str().strip_suffix("/*").unwrap_or(url.as_str()).contains('*') {
            Err("a `*` can only be the last part of the path")
        } else {
            Ok(Self(url))
        }
    }

    fn covers(&self, url: &Url) -> bool {
        let path = url.path();
        url.origin() == self.0.origin()
            && match self.0.path().strip_suffix('*') {
                Some(folder) => path.strip_prefix(folder).is_some_and(|rest| !could_climb(rest)),
                None => path == self.0.path(),
            }
    }
}

/// The parser has resolved plain `..`, but a proxy may decode or trim its way to another.
fn could_climb(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    ["..", "%2e", "%2f", "%5c", "%25"].iter().any(|sign| path.contains(sign))
}
