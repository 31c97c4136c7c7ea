//! How to reach an MCP server.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_core::{Digest, public_url};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use secrecy::SecretString;
use serde_json::json;
use url::Url;

/// An MCP server, with the credentials that it is reached with.
#[derive(Clone)]
pub(crate) enum Target {
    /// Streamable HTTP, or else HTTP+SSE. Every header is a secret, as is all that `public_url` hides.
    Http { url: Url, headers: HeaderMap, oauth: Option<Arc<ClientCredentials>> },
    /// A child process.
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, SecretString>, cwd: Option<PathBuf> },
}

/// How to get an access token.
pub(crate) struct ClientCredentials {
    pub(crate) token_url: Url,
    pub(crate) client_id: String,
    pub(crate) client_secret: SecretString,
    pub(crate) auth_method: AuthMethod,
    /// Left out if it is empty, like `resource`.
    pub(crate) scope: String,
    pub(crate) resource: String,
}

/// How an administrator signs in to a server that has no credentials in the configuration.
pub(crate) struct SignInSettings {
    pub(crate) server: String,
    /// The server's [identity](Target::identity). A sign-in is for no other.
    pub(crate) identity: Digest,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    /// That of a client which was registered by hand.
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<SecretString>,
    /// The only authorization server to accept.
    pub(crate) issuer: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    /// If there are none, the server says which to ask for.
    pub(crate) scopes: Vec<String>,
}

/// Where a token request carries the client's id and secret.
#[derive(Clone, Copy)]
pub(crate) enum AuthMethod {
    Basic,
    Post,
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

    /// Whether these fill the header that a token would go in.
    pub(crate) fn sets_authorization(url: &Url, headers: &HeaderMap) -> bool {
        headers.contains_key(AUTHORIZATION) || !url.username().is_empty() || url.password().is_some()
    }

    pub(crate) fn oauth(&self) -> Option<&Arc<ClientCredentials>> {
        if let Self::Http { oauth, .. } = self { oauth.as_ref() } else { None }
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
