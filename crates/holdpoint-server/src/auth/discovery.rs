//! Fetches and keeps what an OIDC provider publishes: its endpoints and its signing keys.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use holdpoint_core::is_too_heavy;
use holdpoint_runtime::base::outbound::{client_for, with_causes};
use jsonwebtoken::jwk::{Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

/// How long a key that the provider has withdrawn still works.
const REFRESH_AFTER: Duration = Duration::from_mins(5);
/// The same, while the provider cannot be reached.
const DISCARD_AFTER: Duration = Duration::from_hours(1);
/// Anyone can send a token with an unknown key id, so this bounds what they can make us fetch.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Discovery {
    issuer: String,
    client: OnceLock<Result<Client, String>>,
    latest: Mutex<Option<Arc<Metadata>>>,
    /// When the last fetch ended. It is locked during one, so that those who wait share it.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

pub(super) struct Metadata {
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) token_endpoint: Option<Url>,
    pub(super) userinfo_endpoint: Option<Url>,
    /// Whether the client's secret must go in the form, since the provider does not take it as a header.
    pub(super) wants_secret_in_form: bool,
    keys: Vec<(Jwk, DecodingKey)>,
    fetched: Instant,
}

impl Discovery {
    pub(super) fn new(issuer: String) -> Arc<Self> {
        Arc::new(Self { issuer, client: OnceLock::new(), latest: None.into(), last_fetch: None.into() })
    }

    pub(super) async fn current(self: &Arc<Self>) -> Result<Arc<Metadata>, String> {
        let is_being_fetched = || self.last_fetch.try_lock().is_err();
        match self.usable() {
            Some(known) if known.fetched.elapsed() < REFRESH_AFTER || is_being_fetched() => Ok(known),
            _ => self.refreshed().await,
        }
    }

    /// Fetches again, unless that has only just been done.
    pub(super) async fn refreshed(self: &Arc<Self>) -> Result<Arc<Metadata>, String> {
        // A task, so that a caller who hangs up cannot abort the fetch and start another.
        let _ = tokio::spawn(self.clone().refresh()).await;
        self.usable().ok_or_else(|| format!("nothing could be fetched from {}", self.issuer))
    }

    pub(super) fn client(&self) -> Result<&Client, String> {
        let build = || {
            let issuer = Url::parse(&self.issuer).map_err(|error| error.to_string())?;
            client_for(&issuer).timeout(TIMEOUT).build().map_err(describe)
        };
        self.client.get_or_init(build).as_ref().map_err(String::clone)
    }

    fn usable(&self) -> Option<Arc<Metadata>> {
        self.latest.lock().clone().filter(|known| known.fetched.elapsed() < DISCARD_AFTER)
    }

    async fn refresh(self: Arc<Self>) {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_some_and(|time| time.elapsed() < MIN_FETCH_INTERVAL) {
            return;
        }
        match self.fetch().await {
            Ok(metadata) => *self.latest.lock() = Some(Arc::new(metadata)),
            Err(cause) => {
                tracing::warn!(issuer = self.issuer, %cause, "cannot read the OIDC provider's keys")
            }
        }
        *last_fetch = Some(Instant::now());
    }

    async fn fetch(&self) -> Result<Metadata, String> {
        let address = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let document = fetch_json(self.client()?.get(address)).await?;
        if document["issuer"] != self.issuer {
            return Err(format!(
                "it calls itself {}, which `auth.oidc.issuer` must match",
                document["issuer"]
            ));
        }
        let is_plain = self.issuer.starts_with("http://");
        let endpoint = |name: &str| {
            let url = Url::parse(document[name].as_str()?).ok()?;
            (url.scheme() == "https" || (is_plain && url.scheme() == "http")).then_some(url)
        };
        let jwks = fetch_json(self.client()?.get(endpoint("jwks_uri").ok_or("it has no https `jwks_uri`")?));
        let jwks = jwks.await?;
        let keys = jwks["keys"].as_array().ok_or("its JWKS has no `keys`")?;
        let methods = document["token_endpoint_auth_methods_supported"].as_array();
        let takes = |method: &str| methods.is_some_and(|methods| methods.iter().any(|each| each == method));
        Ok(Metadata {
            authorization_endpoint: endpoint("authorization_endpoint"),
            token_endpoint: endpoint("token_endpoint"),
            userinfo_endpoint: endpoint("userinfo_endpoint"),
            wants_secret_in_form: takes("client_secret_post") && !takes("client_secret_basic"),
            keys: keys.iter().filter_map(signing_key).collect(),
            fetched: Instant::now(),
        })
    }
}

impl Metadata {
    /// The keys that could have signed a token with this header.
    pub(super) fn keys_for(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let suits = |(jwk, key): &&(Jwk, DecodingKey)| {
            key.family() == header.alg.family()
                && jwk.common.key_algorithm.is_none_or(|only| only == KeyAlgorithm::from(header.alg))
                && (header.kid.is_none() || header.kid == jwk.common.key_id)
        };
        self.keys.iter().filter(suits).map(|(_, key)| key)
    }
}

/// A key that we cannot use does not spoil the others. A published shared secret would let anyone sign.
fn signing_key(json: &Value) -> Option<(Jwk, DecodingKey)> {
    let jwk = Jwk::deserialize(json).ok()?;
    let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature)).then_some((jwk, key))
}

/// Of a failure's body it quotes only OAuth's error code, since the rest may echo a secret.
pub(super) async fn fetch_json(request: RequestBuilder) -> Result<Value, String> {
    let mut response = request.header("accept", "application/json").send().await.map_err(describe)?;
    let (status, path, mut body) = (response.status(), response.url().path().to_owned(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(format!("{path} sent more than {MAX_REPLY_BYTES} bytes"));
        }
        body.extend(chunk);
    }
    if is_too_heavy(&body) {
        return Err(format!("{path} sent too many values"));
    }
    let json = serde_json::from_slice::<Value>(&body);
    if status.is_success() {
        return json.map_err(|_| format!("{path} did not send JSON"));
    }
    let json = json.unwrap_or_default();
    Err(format!("{path} answered {status} {:.64}", json["error"].as_str().unwrap_or_default()))
}

fn describe(error: reqwest::Error) -> String {
    with_causes(&error.without_url())
}
