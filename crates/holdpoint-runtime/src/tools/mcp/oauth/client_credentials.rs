//! Access tokens by OAuth's client-credentials grant. They are kept only in memory.
//!
//! The token endpoint is the operator's to name. Finding it from an MCP server's metadata would let
//! that server choose who is sent the client's secret.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use oauth2::TokenResponse;
use parking_lot::Mutex;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthTokenResponse};
use rmcp::transport::{AuthError, ClientCredentialsConfig};
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::time::Instant;

use super::requests::Requests;
use super::tokens::{AccessToken, TokenSource, useful_life};
use crate::config::{AuthMethod, ClientCredentials};
use crate::tools::mcp::challenge::{Challenge, Revision};
use crate::tools::mcp::clients::Clients;
use crate::tools::mcp::secrets::Secrets;

/// One server's current token.
pub(in crate::tools::mcp) struct ClientTokens {
    credentials: Arc<ClientCredentials>,
    requests: Arc<Requests>,
    /// Whoever comes while it is under way shares its outcome, good or bad.
    latest: Mutex<Option<Fetch>>,
}

/// Gives a token, and when to replace it.
type Fetch = Shared<BoxFuture<'static, Result<(AccessToken, Option<Instant>), String>>>;

impl ClientTokens {
    pub(in crate::tools::mcp) fn new(
        credentials: Arc<ClientCredentials>,
        clients: Clients,
        secrets: Arc<Secrets>,
    ) -> Self {
        let requests = Requests::new(clients, secrets, None, &credentials.resource);
        Self { credentials, requests, latest: Mutex::default() }
    }

    fn begin_fetch(&self) -> Fetch {
        let (credentials, requests, asked_at) =
            (self.credentials.clone(), self.requests.clone(), Instant::now());
        let fetch = async move {
            let reply = exchange(&credentials, &requests).await;
            let reply = reply.map_err(|error| {
                format!("no access token could be had: {}", requests.explain(&error).words)
            })?;
            let secret = reply.access_token().secret().as_str().into();
            let token = AccessToken { revision: Revision(rand::random()), secret, other_secrets: Vec::new() };
            Ok((token, reply.expires_in().and_then(|life| asked_at.checked_add(useful_life(life)))))
        };
        let fetch = fetch.boxed().shared();
        // Left half done by a caller that gave up, it would hand the next one an old token or a timeout.
        tokio::spawn(fetch.clone());
        fetch
    }
}

#[async_trait]
impl TokenSource for ClientTokens {
    async fn token(&self) -> Result<Option<AccessToken>, String> {
        let fetch = {
            let mut latest = self.latest.lock();
            latest.take_if(|fetch| match fetch.peek() {
                Some(Ok((_, renew_at))) => renew_at.is_some_and(|time| time <= Instant::now()),
                outcome => outcome.is_some(),
            });
            latest.get_or_insert_with(|| self.begin_fetch()).clone()
        };
        Ok(Some(fetch.await?.0))
    }

    /// Only the refused token is dropped, so a late refusal does not cost its successor.
    async fn replace(&self, challenge: &Challenge) -> Result<bool, String> {
        let is_refused = |fetch: &mut Fetch| matches!(fetch.peek(), Some(Ok((token, _))) if Some(token.revision) == challenge.token);
        self.latest.lock().take_if(is_refused);
        Ok(!challenge.lacks_scope)
    }
}

async fn exchange(
    credentials: &ClientCredentials,
    requests: &Arc<Requests>,
) -> Result<OAuthTokenResponse, AuthError> {
    let ClientCredentials { token_url, client_id, client_secret, auth_method, scope, resource } = credentials;
    let method = match auth_method {
        AuthMethod::Basic => "client_secret_basic",
        AuthMethod::Post => "client_secret_post",
    };
    let mut metadata = AuthorizationMetadata::default();
    (metadata.authorization_endpoint, metadata.token_endpoint) =
        (token_url.to_string(), token_url.to_string());
    metadata.additional_fields.insert("token_endpoint_auth_methods_supported".into(), json!([method]));
    let config = ClientCredentialsConfig::ClientSecret {
        client_id: client_id.clone(),
        client_secret: client_secret.expose_secret().into(),
        scopes: scope.split_whitespace().map(String::from).collect(),
        resource: Some(resource.clone()),
    };
    let mut manager = requests.manager(token_url.as_str()).await?;
    manager.set_metadata(metadata);
    manager.configure_client_credentials(&config)?;
    manager.exchange_client_credentials(&config).await
}
