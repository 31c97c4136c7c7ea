//! One server's sign-in as it was last read.

use holdpoint_core::{Digest, Timestamp, public_url};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::store::Cipher;
use crate::store::sign_ins::SignInRow;
use crate::tools::mcp::{Authorization, Revision};
use crate::views::{SignInStatus, SignInView, Time};

pub(crate) const OTHER_KEY: &str =
    "it was encrypted under another key, so give every node the same `server.audit_key_file`";

pub(crate) struct SignIn {
    pub(crate) row: SignInRow,
    /// `None` if there are no tokens, or they cannot be decrypted.
    pub(crate) authorization: Option<Authorization>,
    pub(crate) about: Option<About>,
    pub(crate) problem: Option<Problem>,
}

/// It outlasts the tokens.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct About {
    pub(crate) by: String,
    pub(crate) at: Timestamp,
    pub(crate) issuer: String,
    pub(crate) scopes: Vec<String>,
    /// Those of earlier sign-ins. They are revoked only at the sign-out, since an issuer may revoke a whole grant,
    /// and this sign-in with it.
    #[serde(default)]
    pub(crate) replaced: Vec<EncryptedTokens>,
}

/// The `identity` and `tokens` of a row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EncryptedTokens {
    identity: Digest,
    tokens: String,
}

impl EncryptedTokens {
    pub(crate) fn decrypt(&self, server: &str, cipher: &Cipher) -> Option<Authorization> {
        cipher.decrypt(&self.context(server), &self.tokens)
    }

    /// Puts them under the newest key, if any key decrypts them.
    pub(super) fn encrypt_anew(&mut self, server: &str, cipher: &Cipher) {
        if let Some(authorization) = self.decrypt(server, cipher) {
            self.tokens = cipher.encrypt(&self.context(server), &authorization);
        }
    }

    fn context(&self, server: &str) -> String {
        SignIn::context(&SignInRow::empty(server, self.identity))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(super) status: SignInStatus,
    pub(super) words: String,
    pub(super) since: Timestamp,
    /// The tool whose call was refused, or `None` for a listing. The problem is over once that works.
    pub(super) tool: Option<String>,
    /// The server's last `WWW-Authenticate`.
    pub(crate) challenge: Option<String>,
    /// All that it has asked for since the last sign-in.
    pub(crate) scopes: Vec<String>,
}

impl SignIn {
    pub(super) fn read(row: SignInRow, cipher: Option<&Cipher>) -> Self {
        Self {
            authorization: row
                .tokens
                .as_ref()
                .and_then(|tokens| cipher?.decrypt(&Self::context(&row), tokens)),
            about: row.about.as_ref().and_then(|about| serde_json::from_str(about).ok()),
            problem: row.problem.as_ref().and_then(|problem| serde_json::from_str(problem).ok()),
            row,
        }
    }

    /// Ties tokens to their server's name and URL, even against someone who can write to the store.
    pub(crate) fn context(row: &SignInRow) -> String {
        json!(["tokens", row.server, row.identity]).to_string()
    }

    /// Its own tokens and those that it has replaced, which is all that a sign-out must revoke.
    pub(crate) fn all_tokens(&self) -> impl Iterator<Item = EncryptedTokens> {
        let own =
            self.row.tokens.clone().map(|tokens| EncryptedTokens { identity: self.row.identity, tokens });
        own.into_iter().chain(self.about.iter().flat_map(|about| about.replaced.iter().cloned()))
    }

    pub(super) fn revision(&self) -> Revision {
        Revision(self.row.revision)
    }

    /// Whether someone has signed in, whatever has come of it since.
    pub(crate) fn exists(&self) -> bool {
        self.row.revision != 0
    }

    pub(crate) fn status(&self) -> SignInStatus {
        match (&self.row.tokens, &self.authorization, &self.problem) {
            (None, ..) if self.exists() => SignInStatus::Lapsed,
            (None, _, Some(_)) => SignInStatus::Needed,
            (None, _, None) => SignInStatus::SignedOut,
            (Some(_), None, _) => SignInStatus::Unreadable,
            (.., Some(problem)) => problem.status,
            (.., None) => SignInStatus::SignedIn,
        }
    }

    /// Whether a refresh is under way, has failed, or was left unfinished by a node that died.
    pub(crate) fn is_unsettled(&self) -> bool {
        self.row.busy_until != Timestamp(0)
    }

    /// Why there is no token, and what to do about it.
    pub(super) fn advice(&self) -> String {
        let (status, server) = (self.status(), &self.row.server);
        let words = self.words().map(|words| format!(" ({words})")).unwrap_or_default();
        let opening = match status {
            SignInStatus::SignedIn => return "its sign-in is being refreshed, which is taking long".into(),
            SignInStatus::RefreshFailed => "Holdpoint keeps trying, or an",
            _ => "an",
        };
        format!(
            "it {}{words}; {opening} administrator can run `holdpoint mcp login {server}`",
            status.phrase()
        )
    }

    /// `url` is the server's, or `None` if the configuration has no use for this sign-in.
    pub(crate) fn view(&self, url: Option<&Url>) -> SignInView {
        let about = self.about.as_ref();
        SignInView {
            server: self.row.server.clone(),
            url: url.map(public_url),
            status: url.map_or(SignInStatus::Unused, |_| self.status()),
            problem: url.and(self.words()).map(String::from),
            signed_in_by: about.map(|about| about.by.clone()),
            signed_in_at: about.map(|about| Time::of(about.at)),
            issuer: about.map(|about| about.issuer.clone()),
            scopes: about.map(|about| about.scopes.clone()).unwrap_or_default(),
        }
    }

    fn words(&self) -> Option<&str> {
        match self.status() {
            SignInStatus::Unreadable => Some(OTHER_KEY),
            _ => self.problem.as_ref().map(|problem| &*problem.words),
        }
    }

    /// A new problem, which keeps what the server has asked for so far.
    pub(super) fn problem(&self, status: SignInStatus, words: String, now: Timestamp) -> Problem {
        let last = self.problem.as_ref();
        Problem {
            status,
            words,
            since: last.filter(|last| last.status == status).map_or(now, |last| last.since),
            tool: None,
            challenge: last.and_then(|last| last.challenge.clone()),
            scopes: last.map(|last| last.scopes.clone()).unwrap_or_default(),
        }
    }
}
