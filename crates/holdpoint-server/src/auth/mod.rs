//! From a key, a token or a cookie to a caller.

mod claims;
pub(crate) mod cookies;
mod discovery;
pub(crate) mod origin;
pub(crate) mod provider;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use holdpoint_runtime::base::caller::Caller;
use holdpoint_runtime::config::{AuthSettings, OidcClient};
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::identity::Keyring;
use parking_lot::Mutex;
use url::Url;

use self::cookies::Jar;
pub(crate) use self::origin::destination;
use self::provider::{Provider, Rejection};
use crate::error::ApiError;

/// What a gateway's path has before its name.
pub(crate) const GATEWAY_PREFIX: &str = "/mcp/";

/// What comes before a gateway's path in that of its RFC 9728 metadata.
pub(crate) const METADATA_PREFIX: &str = "/.well-known/oauth-protected-resource";

/// All the ways to sign in to one router.
pub(crate) struct Authenticator {
    pub(crate) runtime: Runtime,
    pub(crate) keyring: Keyring,
    /// With the settings that it was made from.
    provider: Mutex<Option<(Arc<AuthSettings>, Arc<Provider>)>>,
}

/// What a request offers as proof of who sent it.
pub(crate) enum Credential {
    Missing,
    /// A key, or a token of the provider's.
    Bearer(String),
    /// The console's cookie.
    Session(String),
}

impl Authenticator {
    pub(crate) fn new(runtime: Runtime) -> Arc<Self> {
        if runtime.config().auth.allows_anonymous {
            tracing::warn!("until a key is made, whoever can reach this server is its administrator");
        }
        Arc::new(Self { keyring: runtime.keyring(), provider: Mutex::default(), runtime })
    }

    pub(crate) fn settings(&self) -> Arc<AuthSettings> {
        self.runtime.config().auth.clone()
    }

    /// Whose credential this is. Where nobody has to sign in, it is not looked at.
    pub(crate) async fn caller(&self, credential: &Credential) -> Result<Caller, ApiError> {
        self.caller_at(credential, None).await
    }

    /// The same, where a token may also be one that was issued for the gateway at this address.
    pub(crate) async fn caller_at(
        &self,
        credential: &Credential,
        gateway: Option<&Url>,
    ) -> Result<Caller, ApiError> {
        if !self.keyring.is_required().await? {
            return Ok(Caller::local());
        }
        match credential {
            Credential::Missing => Err(no_credential()),
            Credential::Bearer(secret) => self.bearer(secret, gateway).await,
            Credential::Session(secret) => {
                let holder = self.keyring.session_holder(secret).await?;
                holder.ok_or_else(|| unauthorized("the session has ended; sign in again"))
            }
        }
    }

    /// Slows down guesses at a short declared key. No other secret can be guessed, so none can be locked out.
    pub(crate) fn limit_guesses(&self, parts: &Parts, secret: &str) -> Result<(), ApiError> {
        if !self.settings().could_be_short_key(secret)
            || self.runtime.limits().admits_guess(origin::peer(parts), self.keyring.declares(secret))
        {
            return Ok(());
        }
        self.runtime.note_refusal("wrong_keys");
        let problem = "too many wrong keys have come from this address, so try again in a second. \
                       A key of 32 characters or more is never held up";
        Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, problem).code("too_many_wrong_keys"))
    }

    /// The provider, if the console signs in through it.
    pub(crate) fn console_client(&self) -> Option<(Arc<Provider>, OidcClient)> {
        let provider = self.provider()?;
        provider.settings.client.clone().map(|client| (provider, client))
    }

    fn provider(&self) -> Option<Arc<Provider>> {
        let settings = self.settings();
        let (oidc, mut kept) = (settings.oidc.as_ref()?, self.provider.lock());
        if !kept.as_ref().is_some_and(|(source, _)| Arc::ptr_eq(source, &settings)) {
            let provider = Provider::new(oidc.clone(), kept.as_ref().map(|(_, last)| &**last));
            *kept = Some((settings.clone(), provider.into()));
        }
        kept.as_ref().map(|(_, provider)| provider.clone())
    }

    /// It goes by the path alone, since a server has many names on loopback.
    fn is_gateway(&self, audience: &str) -> bool {
        let name = audience.trim_end_matches('/').rsplit_once(GATEWAY_PREFIX).map(|(_, name)| name);
        name.is_some_and(|name| self.runtime.config().gateways.contains_key(name))
    }

    async fn bearer(&self, secret: &str, gateway: Option<&Url>) -> Result<Caller, ApiError> {
        let is_jwt = secret.starts_with("ey") && secret.split('.').count() == 3;
        let is_declared = || self.keyring.declares(secret);
        let Some(provider) = self.provider().filter(|_| is_jwt && !is_declared()) else {
            let holder = self.keyring.key_holder(secret).await?;
            return holder.ok_or_else(|| unauthorized("the key is wrong, revoked or expired"));
        };
        let holder = provider.bearer(secret, gateway).await.and_then(|(person, audiences)| {
            // It is in an agent's hands, so it must never decide, whatever other audience it has.
            match audiences.iter().any(|audience| self.is_gateway(audience)) {
                false => Ok(provider.settings.caller(person)),
                true if gateway
                    .is_some_and(|url| audiences.iter().any(|audience| audience == url.as_str())) =>
                {
                    Ok(provider.settings.gateway_caller(person))
                }
                true => Err(Rejection::Invalid("it was issued for a gateway, and works only there".into())),
            }
        });
        match holder {
            Ok(caller) => Ok(caller),
            Err(Rejection::Invalid(problem)) => Err(unauthorized(format!("the token is refused: {problem}"))),
            // The cause is in the log. It names addresses that are no stranger's business.
            Err(Rejection::Unavailable(_)) => {
                let problem = "the identity provider's keys cannot be had; try again";
                Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, problem).code("unavailable"))
            }
        }
    }
}

impl Credential {
    /// Other schemes are a proxy's affair.
    pub(crate) fn bearer(parts: &Parts) -> Self {
        let header = parts.headers.get(header::AUTHORIZATION);
        let header = String::from_utf8_lossy(header.map_or(&[], |value| value.as_bytes()));
        match header.split_once(' ') {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => {
                Self::Bearer(secret.trim().into())
            }
            _ => Self::Missing,
        }
    }

    pub(crate) fn session(parts: &Parts, settings: &AuthSettings) -> Self {
        Jar::new(parts, settings).get(cookies::SESSION).map_or(Self::Missing, Self::Session)
    }
}

pub(crate) fn no_credential() -> ApiError {
    unauthorized("send a key or a token as `Authorization: Bearer …`")
}

pub(crate) fn unauthorized(problem: impl Display) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, problem).code("invalid_api_key")
}
