//! How to reach an MCP server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_core::{Digest, public_url};
use http::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::Url;

use super::fault::Fault;
use super::oauth::ClientCredentials;

const MAX_HEADERS: usize = 100;
/// For the URL and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// An MCP server, with the credentials that it is reached with.
#[derive(Clone)]
pub(crate) enum Target {
    /// Streamable HTTP, or else HTTP+SSE. Every header is a secret, as is all that `public_url` hides.
    Http { url: Url, headers: HeaderMap, oauth: Option<Arc<ClientCredentials>> },
    /// A child process.
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, SecretString>, cwd: Option<PathBuf> },
}

impl Target {
    /// Covers what picks the server. It is stored with approvals, which must outlive a change of
    /// password, headers, environment or working directory.
    pub(crate) fn identity(&self) -> Digest {
        Digest::of_json(match self {
            Self::Http { url, .. } => {
                let mut url = url.clone();
                let _ = url.set_password(None);
                json!(["http", url.as_str()])
            }
            Self::Stdio { command, args, .. } => json!(["stdio", command, args]),
        })
    }

    /// A URL without its user info, query and fragment. Its path may still hold a secret.
    pub(crate) fn resource(url: &Url) -> String {
        url.origin().ascii_serialization() + url.path()
    }

    pub(super) fn oauth(&self) -> Option<&Arc<ClientCredentials>> {
        if let Self::Http { oauth, .. } = self { oauth.as_ref() } else { None }
    }

    /// A request can name a URL and headers of any size.
    pub(super) fn check_size(&self) -> Result<(), Fault> {
        let Self::Http { url, headers, .. } = self else { return Ok(()) };
        let header_bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if headers.len() > MAX_HEADERS || url.as_str().len() + header_bytes > MAX_HEAD_BYTES {
            let limit = MAX_HEAD_BYTES >> 10;
            return Err(Fault::Refused(format!(
                "the limit is {MAX_HEADERS} headers, and {limit} KiB for them and the URL together"
            )));
        }
        Ok(())
    }

    /// Covers the credentials too. Only targets with the same key may share anything.
    pub(super) fn key(&self, tenant: &str) -> Digest {
        let mut bytes = Vec::with_capacity(256);
        let mut add = |kind: u8, field: &[u8]| {
            bytes.push(kind);
            bytes.extend(field.len().to_le_bytes());
            bytes.extend(field);
        };
        add(b't', tenant.as_bytes());
        match self {
            Self::Http { url, headers, oauth } => {
                add(b'u', url.as_str().as_bytes());
                if let Some(oauth) = oauth {
                    let secret = oauth.client_secret.expose_secret();
                    for field in
                        [oauth.token_url.as_str(), &oauth.client_id, secret, &oauth.scope, &oauth.resource]
                    {
                        add(b'o', field.as_bytes());
                    }
                }
                let mut headers: Vec<_> = headers.iter().collect();
                headers.sort_by_key(|(name, _)| name.as_str());
                for (name, value) in headers {
                    add(b'n', name.as_ref());
                    add(b'v', value.as_bytes());
                }
            }
            Self::Stdio { command, args, env, cwd } => {
                cwd.iter().for_each(|cwd| add(b'd', cwd.as_os_str().as_encoded_bytes()));
                add(b'c', command.as_bytes());
                args.iter().for_each(|arg| add(b'a', arg.as_bytes()));
                for (name, value) in env {
                    add(b'n', name.as_bytes());
                    add(b'v', value.expose_secret().as_bytes());
                }
            }
        }
        Digest::of_bytes(&bytes)
    }
}

/// Names the server without its secrets. A command's arguments often hold one.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { url, .. } => f.write_str(&public_url(url)),
            Self::Stdio { command, .. } => write!(f, "`{command}`"),
        }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}
