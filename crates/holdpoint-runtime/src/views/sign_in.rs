//! Sign-ins to MCP servers, as people see them. Nothing here is secret.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;

/// An MCP server that has a sign-in, or could take one.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "McpSignIn")]
pub struct SignInView {
    /// The server's name in the configuration.
    pub server: String,
    /// Its redacted URL. Null if the sign-in is `unused`.
    pub url: Option<String>,
    /// Where it stands.
    pub status: SignInStatus,
    /// What is wrong, in words.
    pub problem: Option<String>,
    /// Who signed in last.
    pub signed_in_by: Option<String>,
    /// When they did.
    pub signed_in_at: Option<Time>,
    /// The authorization server.
    pub issuer: Option<String>,
    /// Those that it granted.
    pub scopes: Vec<String>,
}

/// Where a server's sign-in stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "McpSignInStatus")]
pub enum SignInStatus {
    /// Nobody has signed in, and the server has not asked for it.
    SignedOut,
    /// Nobody has signed in, and the server has asked for it.
    Needed,
    /// Nothing is known to be wrong.
    SignedIn,
    /// The tokens have expired or were revoked.
    Lapsed,
    /// The server refuses the newest token.
    Refused,
    /// The server wants more scopes for some calls.
    NeedsScope,
    /// The last refresh failed. It is tried again.
    RefreshFailed,
    /// This node's key cannot decrypt the tokens.
    Unreadable,
    /// The configuration no longer has that server, or gives it another URL or other credentials.
    Unused,
}

/// A sign-in that has been begun.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "McpSignInAttempt")]
pub struct AttemptView {
    /// Nobody can guess it.
    pub id: String,
    /// The MCP server's name.
    pub server: String,
    /// `waiting`, `signed_in` or `failed`.
    pub status: &'static str,
    /// Where to send the browser. Only the reply that begins the attempt has it.
    pub url: Option<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// When it fails, unless it is complete by then.
    pub expires_at: Time,
}

impl SignInStatus {
    /// Whether calls are held up, or soon will be.
    pub fn needs_attention(self) -> bool {
        !matches!(self, Self::SignedOut | Self::SignedIn | Self::Unused)
    }

    /// What follows the server's name in a sentence.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::SignedOut => "has no sign-in",
            Self::Needed => "needs a sign-in",
            Self::SignedIn => "is signed in",
            Self::Lapsed => "has a sign-in that has lapsed",
            Self::Refused => "refuses its sign-in",
            Self::NeedsScope => "needs a sign-in with more scopes",
            Self::RefreshFailed => "has a sign-in that could not be refreshed",
            Self::Unreadable => "has a sign-in that this node cannot decrypt",
            Self::Unused => "has a sign-in that is no longer used",
        }
    }
}
