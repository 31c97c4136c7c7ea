//! Access tokens by OAuth's client-credentials grant. They are kept only in memory.
//!
//! The token endpoint is the operator's to name. Finding it from an MCP server's metadata would let
//! that server choose who is sent the client's secret.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::time::Instant;
use url::form_urlencoded;

use super::fault::Fault;
use super::large_messages::read_text;
use super::secrets::{Secrets, form_encoded};
use crate::config::{AuthMethod, ClientCredentials};

const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long before its expiry a token is replaced, or half its life if that is less.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

/// One server's current token.
pub(super) struct Tokens {
    credentials: Arc<ClientCredentials>,
    client: Client,
    secrets: Arc<Secrets>,
    /// Whoever comes while it is under way shares its outcome, good or bad.
    latest: Mutex<Option<Fetch>>,
}

type Fetch = Shared<BoxFuture<'static, Result<Arc<Token>, Fault>>>;

pub(super) struct Token {
    pub(super) header: HeaderValue,
    renew_at: Option<Instant>,
    is_rejected: AtomicBool,
}

impl Token {
    /// Only this token is marked, so a late refusal does not cost its successor.
    pub(super) fn reject(&self) {
        self.is_rejected.store(true, Ordering::Relaxed);
    }

    fn is_good(&self) -> bool {
        !self.is_rejected.load(Ordering::Relaxed) && self.renew_at.is_none_or(|time| Instant::now() < time)
    }
}

impl Tokens {
    pub(super) fn new(credentials: Arc<ClientCredentials>, client: Client, secrets: Arc<Secrets>) -> Self {
        Self { credentials, client, secrets, latest: Mutex::default() }
    }

    pub(super) async fn get(&self) -> Result<Arc<Token>, Fault> {
        let fetch = {
            let mut latest = self.latest.lock();
            latest.take_if(|fetch| {
                fetch.peek().is_some_and(|got| !got.as_ref().is_ok_and(|token| token.is_good()))
            });
            latest.get_or_insert_with(|| self.begin_fetch()).clone()
        };
        fetch.await
    }

    fn begin_fetch(&self) -> Fetch {
        let (request, secrets) = (self.request(), self.secrets.clone());
        let fetch = async move {
            let token = fetch(request, &secrets).await;
            token
                .map(Arc::new)
                .map_err(|cause| Fault::NoToken(format!("no access token could be had: {cause}")))
        };
        let fetch = fetch.boxed().shared();
        // Left half done by a caller that gave up, it would hand the next one an old token or a timeout.
        tokio::spawn(fetch.clone());
        fetch
    }

    fn request(&self) -> RequestBuilder {
        let ClientCredentials { token_url, client_id, client_secret, auth_method, scope, resource } =
            &*self.credentials;
        let mut fields = vec![("grant_type", "client_credentials"), ("scope", scope), ("resource", resource)];
        let mut request = self.client.post(token_url.clone());
        match auth_method {
            AuthMethod::Basic => {
                request = request
                    .basic_auth(form_encoded(client_id), Some(form_encoded(client_secret.expose_secret())));
            }
            AuthMethod::Post => {
                fields.extend([
                    ("client_id", client_id.as_str()),
                    ("client_secret", client_secret.expose_secret()),
                ]);
            }
        }
        fields.retain(|(_, value)| !value.is_empty());
        request
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
            .timeout(TOKEN_TIMEOUT)
    }
}

/// Only a reply's two fields for errors are ever quoted, since the rest may hold a token.
async fn fetch(request: RequestBuilder, secrets: &Secrets) -> Result<Token, String> {
    let asked_at = Instant::now();
    let response = request.send().await.map_err(|error| Fault::of_transfer(error, secrets).to_string())?;
    let status = response.status();
    let body = read_text(response, secrets).await.map_err(Fault::from).flatten();
    let body = body.map_err(|fault| fault.to_string())?;
    let reply: Value = serde_json::from_str(&body).unwrap_or_default();

    let is_bearer = reply["token_type"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
    let token =
        reply["access_token"].as_str().filter(|token| status.is_success() && is_bearer && !token.is_empty());
    let Some((token, mut header)) =
        token.and_then(|token| Some((token, HeaderValue::try_from(format!("Bearer {token}")).ok()?)))
    else {
        let detail: Vec<_> =
            ["error", "error_description"].iter().filter_map(|key| reply[key].as_str()).collect();
        let detail =
            if detail.is_empty() { "no bearer token".into() } else { secrets.quote(&detail.join(": ")) };
        return Err(format!("the token endpoint answered HTTP {status}: {detail}"));
    };
    header.set_sensitive(true);
    secrets.add_token(token);

    // Some providers send the number as a string.
    let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    let life = seconds.map(Duration::from_secs);
    let renew_at = life.and_then(|life| asked_at.checked_add(life - RENEWAL_MARGIN.min(life / 2)));
    Ok(Token { header, renew_at, is_rejected: AtomicBool::new(false) })
}
