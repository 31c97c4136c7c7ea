//! The OIDC provider: checks its tokens, and takes the console through its code flow.

use std::sync::Arc;

use holdpoint_runtime::config::{OidcClient, OidcSettings, Person};
use holdpoint_runtime::services::identity::Attempt;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::claims;
use super::discovery::{Discovery, Metadata, fetch_json};

const MAX_TOKEN_BYTES: usize = 32 << 10;
/// For clocks that disagree.
const LEEWAY_SECONDS: u64 = 30;

pub(crate) struct Provider {
    pub(crate) settings: OidcSettings,
    discovery: Arc<Discovery>,
}

/// Why nobody was signed in. Neither text quotes a token.
pub(crate) enum Rejection {
    /// The token is at fault.
    Invalid(String),
    /// The provider is.
    Unavailable(String),
}

/// One browser's way through the code flow.
pub(crate) struct Flow<'a> {
    pub(crate) client: &'a OidcClient,
    pub(crate) attempt: &'a Attempt,
    pub(crate) redirect_uri: String,
}

impl Provider {
    /// Nothing is fetched before the first token, so that keys work while the provider is down.
    ///
    /// After a reload it keeps the keys that the `last` one fetched, if the issuer is the same.
    pub(super) fn new(settings: OidcSettings, last: Option<&Self>) -> Self {
        let known =
            last.filter(|last| last.settings.issuer == settings.issuer).map(|last| last.discovery.clone());
        Self { discovery: known.unwrap_or_else(|| Discovery::new(settings.issuer.clone())), settings }
    }

    /// Whose access token this is, and its audiences. A gateway also takes those that are meant for its address.
    pub(super) async fn bearer(
        &self,
        token: &str,
        gateway: Option<&Url>,
    ) -> Result<(Person, Vec<String>), Rejection> {
        let accepted: Vec<_> =
            self.settings.audiences.iter().cloned().chain(gateway.map(Url::to_string)).collect();
        if accepted.is_empty() {
            return Err(invalid("this server takes no tokens (`auth.oidc.audience` is not set)"));
        }
        let claims = self.verify(token, &accepted).await?;
        let person = claims::person(&claims, &self.settings).map_err(Rejection::Invalid)?;
        Ok((person, claims::texts(&claims["aud"])))
    }

    /// Where to send the browser.
    pub(crate) async fn authorization_url(&self, flow: &Flow<'_>) -> Result<Url, Rejection> {
        let metadata = self.metadata().await?;
        let mut url = required(&metadata.authorization_endpoint, "authorization_endpoint")?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &flow.client.id),
            ("redirect_uri", &flow.redirect_uri),
            ("scope", &flow.client.scope),
            ("state", &flow.attempt.state()),
            ("nonce", &flow.attempt.nonce()),
            ("code_challenge", &flow.attempt.challenge()),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Whom the code that the browser came back with stands for. The provider's tokens are not kept.
    pub(crate) async fn redeem(&self, flow: &Flow<'_>, code: &str) -> Result<Person, Rejection> {
        let metadata = self.metadata().await?;
        let request = self.token_request(&metadata, flow, code)?;
        let tokens = fetch_json(request).await.map_err(Rejection::Unavailable)?;
        let id_token = tokens["id_token"].as_str().ok_or_else(|| invalid("no ID token was sent"))?;
        let mut claims = self.verify(id_token, std::slice::from_ref(&flow.client.id)).await?;
        if claims["nonce"] != flow.attempt.nonce() {
            return Err(invalid("its `nonce` is not that of this sign-in"));
        }
        if claims.get("azp").is_some_and(|party| *party != flow.client.id) {
            return Err(invalid("it was issued to another client"));
        }
        // Many providers keep the ID token small, and tell the rest only when asked.
        if !claims::are_complete(&claims, &self.settings)
            && let (Some(url), Some(token)) = (&metadata.userinfo_endpoint, tokens["access_token"].as_str())
        {
            let userinfo = fetch_json(self.http()?.get(url.clone()).bearer_auth(token)).await;
            if let Err(cause) = userinfo.and_then(|userinfo| claims::complete(&mut claims, userinfo)) {
                tracing::warn!(%cause, "cannot use the OIDC provider's userinfo");
            }
        }
        claims::person(&claims, &self.settings).map_err(Rejection::Invalid)
    }

    fn token_request(
        &self,
        metadata: &Metadata,
        flow: &Flow<'_>,
        code: &str,
    ) -> Result<reqwest::RequestBuilder, Rejection> {
        let mut request = self.http()?.post(required(&metadata.token_endpoint, "token_endpoint")?);
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &flow.redirect_uri),
            ("code_verifier", &flow.attempt.verifier()),
        ]);
        match flow.client.secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if !metadata.wants_secret_in_form => {
                // RFC 6749, section 2.3.1, has both parts form-encoded first.
                let encode =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(&flow.client.id), Some(encode(secret)));
            }
            secret => {
                form.append_pair("client_id", &flow.client.id);
                form.extend_pairs(secret.map(|secret| ("client_secret", secret)));
            }
        }
        Ok(request.header("content-type", "application/x-www-form-urlencoded").body(form.finish()))
    }

    /// The claims of a token that the provider has signed for one of these audiences.
    async fn verify(&self, token: &str, audiences: &[String]) -> Result<Value, Rejection> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Rejection::Invalid(format!("it is longer than {MAX_TOKEN_BYTES} bytes")));
        }
        let header = jsonwebtoken::decode_header(token).ok();
        let header = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
        let header = header.ok_or_else(|| invalid("it is not a JWT with an asymmetric signature"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(audiences);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);

        let decode = |metadata: &Metadata| {
            let mut outcomes =
                metadata.keys_for(&header).map(|key| jsonwebtoken::decode(token, key, &validation));
            outcomes.find(
                |outcome| !matches!(outcome, Err(error) if *error.kind() == ErrorKind::InvalidSignature),
            )
        };
        let outcome = match decode(&*self.metadata().await?) {
            Some(outcome) => Some(outcome),
            // The provider may have a new key.
            None => decode(&*self.discovery.refreshed().await.map_err(Rejection::Unavailable)?),
        };
        let outcome = outcome.ok_or_else(|| invalid("it is not signed with any of the provider's keys"))?;
        outcome.map(|token| token.claims).map_err(|error| explain(error.kind()))
    }

    async fn metadata(&self) -> Result<Arc<Metadata>, Rejection> {
        self.discovery.current().await.map_err(Rejection::Unavailable)
    }

    fn http(&self) -> Result<&reqwest::Client, Rejection> {
        self.discovery.client().map_err(Rejection::Unavailable)
    }
}

fn required(endpoint: &Option<Url>, name: &str) -> Result<Url, Rejection> {
    endpoint.clone().ok_or_else(|| Rejection::Unavailable(format!("the provider has no https `{name}`")))
}

fn explain(error: &ErrorKind) -> Rejection {
    match error {
        ErrorKind::ExpiredSignature => invalid("it has expired"),
        ErrorKind::ImmatureSignature => invalid("it is not valid yet"),
        ErrorKind::InvalidIssuer => invalid("it is from another issuer"),
        ErrorKind::InvalidAudience => invalid("it is meant for another audience"),
        ErrorKind::MissingRequiredClaim(name) => Rejection::Invalid(format!("it has no `{name}` claim")),
        _ => invalid("it is malformed"),
    }
}

fn invalid(problem: &str) -> Rejection {
    Rejection::Invalid(problem.into())
}
