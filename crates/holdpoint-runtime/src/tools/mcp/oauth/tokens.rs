//! Puts a token on each request to a server, and tries another when it is refused.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};

use crate::tools::mcp::challenge::{Challenge, Revision};
use crate::tools::mcp::fault::Fault;
use crate::tools::mcp::secrets::Secrets;

/// How long before its expiry a token is replaced, or half its life if that is less.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// The tool that is called, or `None` for a listing. A server may want other scopes for each.
pub(crate) type Operation<'a> = Option<&'a str>;

/// Where one server's tokens come from. Its texts are stored and shown, so they hold no secret.
#[async_trait]
pub(crate) trait TokenSource: Send + Sync {
    /// With `None`, the request goes without one.
    async fn token(&self) -> Result<Option<AccessToken>, String>;

    /// Gets past the token that was refused, and says whether another try may do.
    async fn replace(&self, challenge: &Challenge) -> Result<bool, String>;

    /// No token will do. Gives what to tell people, in place of the server's own `words`.
    async fn give_up(&self, _operation: Operation<'_>, _challenge: Challenge, words: String) -> String {
        words
    }

    /// The server has taken the request.
    async fn note_success(&self, _operation: Operation<'_>) {}
}

#[derive(Clone)]
pub(crate) struct AccessToken {
    pub(crate) revision: Revision,
    pub(crate) secret: SecretString,
    /// Such as its refresh token, which a server that issued it could repeat too.
    pub(crate) other_secrets: Vec<SecretString>,
}

/// How long a token is used that is good for `life`.
pub(super) fn useful_life(life: Duration) -> Duration {
    life - RENEWAL_MARGIN.min(life / 2)
}

pub(in crate::tools::mcp) struct Tokens {
    source: Arc<dyn TokenSource>,
    secrets: Arc<Secrets>,
    /// The last token that `secrets` was told of.
    known: Mutex<Option<Revision>>,
}

impl Tokens {
    pub(in crate::tools::mcp) fn new(source: Arc<dyn TokenSource>, secrets: Arc<Secrets>) -> Self {
        Self { source, secrets, known: Mutex::default() }
    }

    pub(in crate::tools::mcp) async fn send(&self, mut request: RequestBuilder) -> Result<Response, Fault> {
        let token = self.source.token().await.map_err(Fault::NoToken)?;
        if let Some(token) = &token {
            let mut known = self.known.lock();
            if known.replace(token.revision) != Some(token.revision) {
                let secrets = token.other_secrets.iter().chain([&token.secret]);
                secrets.for_each(|secret| self.secrets.add_token(secret.expose_secret()));
            }
            request = request.bearer_auth(token.secret.expose_secret());
        }
        let mut response = request.send().await.map_err(|error| Fault::of_transfer(error, &self.secrets))?;
        if let Some(token) = token {
            response.extensions_mut().insert(token.revision);
        }
        Ok(response)
    }

    /// Tries once more if the server turned the first try away unrun, and there is a better token.
    pub(in crate::tools::mcp) async fn retrying<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        operation: Operation<'_>,
        attempt: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut outcome = attempt().await;
        if let Err(Fault::Challenged(_, challenge)) = &outcome
            && self.source.replace(challenge).await.map_err(Fault::NoToken)?
        {
            outcome = attempt().await;
        }
        match outcome {
            Err(Fault::Challenged(words, challenge)) => {
                Err(Fault::NoToken(self.give_up(operation, *challenge, words).await))
            }
            Err(Fault::RejectedForScope(fault, challenge)) => {
                let advice = self.give_up(operation, *challenge, fault.to_string()).await;
                // What waits for a token is sent again, which is safe only for a listing.
                Err(if operation.is_none() { Fault::NoToken(advice) } else { *fault })
            }
            Ok(done) => {
                self.source.note_success(operation).await;
                Ok(done)
            }
            failed => failed,
        }
    }

    async fn give_up(&self, operation: Operation<'_>, mut challenge: Challenge, words: String) -> String {
        challenge.header = self.secrets.quote(&challenge.header);
        let scopes = self.secrets.quote(&challenge.scopes.join(" "));
        challenge.scopes.retain(|scope| scopes.contains(scope));
        self.source.give_up(operation, challenge, words).await
    }
}
