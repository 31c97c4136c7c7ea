//! The authorization-code flow of the MCP specification.
//!
//! Each step may run on another node, so each gives a value that has all that the next one needs. Those values
//! hold secrets, and are stored only encrypted.

use std::sync::Arc;

use holdpoint_core::Timestamp;
use http::header::{ACCEPT, CONTENT_TYPE};
use oauth2::TokenResponse;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig, OAuthTokenResponse};
use rmcp::transport::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, InMemoryStateStore,
    StateStore, StoredAuthorizationState, StoredCredentials,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::{Url, form_urlencoded};

use super::requests::{Failure, Requests, TIMEOUT, check_address, exchange};
use super::tokens::{AccessToken, useful_life};
use crate::base::clock::now;
use crate::base::outbound::skips_proxy;
use crate::config::{SignInSettings, Target};
use crate::tools::mcp::challenge::{Challenge, Revision};
use crate::tools::mcp::clients::Clients;
use crate::tools::mcp::secrets::{Secrets, form_encoded};

const OFFLINE_ACCESS: &str = "offline_access";
/// What a token endpoint calls a refresh token that will never work again. The second is GitHub's.
const DEAD_TOKEN_CODES: [&str; 2] = ["invalid_grant", "bad_refresh_token"];

/// Takes the steps of the flow for one server.
pub(crate) struct Authorizer {
    clients: Clients,
    settings: Arc<SignInSettings>,
}

/// What a sign-in starts from.
pub(crate) struct Request {
    pub(crate) redirect_uri: String,
    /// Where Holdpoint serves its own client metadata, if that is an https URL.
    pub(crate) own_metadata_url: Option<String>,
    /// The last `WWW-Authenticate`, for a server that refuses only some calls.
    pub(crate) challenge: Option<String>,
    /// Those that the server has asked for since the last sign-in.
    pub(crate) wanted_scopes: Vec<String>,
    /// The issuer and the scopes of the last sign-in, which a new one must not lose.
    pub(crate) earlier: Option<(String, Vec<String>)>,
}

/// Holdpoint as one authorization server knows it. Every later request goes to that server alone.
#[derive(Clone, Serialize, Deserialize)]
struct Client {
    metadata: AuthorizationMetadata,
    id: String,
    /// One that dynamic registration gave. That of the configuration is never stored.
    secret: Option<String>,
    redirect_uri: String,
    resource: String,
}

/// A sign-in that waits for a person's consent.
#[derive(Serialize, Deserialize)]
pub(crate) struct Consent {
    client: Client,
    state: StoredAuthorizationState,
}

/// What the browser brings back.
pub(crate) struct Callback {
    pub(crate) code: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) error: Option<String>,
}

/// A sign-in's tokens, and the means to refresh them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authorization {
    client: Client,
    tokens: OAuthTokenResponse,
    pub(crate) scopes: Vec<String>,
    /// When the tokens were asked for.
    pub(crate) issued_at: Timestamp,
}

pub(crate) enum RefreshError {
    /// Only a new sign-in will do.
    Lapsed(String),
    /// It may work later.
    Failed(String),
}

impl Authorizer {
    pub(in crate::tools::mcp) fn new(clients: Clients, settings: Arc<SignInSettings>) -> Self {
        Self { clients, settings }
    }

    /// Finds the authorization server, becomes its client, and gives the address to send a browser to.
    pub(crate) async fn begin(&self, request: Request) -> Result<(Url, Consent), String> {
        let requests = self.requests("", &[]);
        self.prepare(&requests, request).await.map_err(|error| requests.explain(&error).words)
    }

    async fn prepare(&self, requests: &Arc<Requests>, request: Request) -> Result<(Url, Consent), AuthError> {
        let settings = &*self.settings;
        let mut manager = requests.manager(&Target::resource(&settings.url)).await?;
        if let Some(issuer) = &settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let (states, probed) = (InMemoryStateStore::new(), self.probe().await);
        manager.set_state_store(states.clone());
        let challenge = probed.as_deref().or(request.challenge.as_deref());
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        // A server of 2025-03-26 may publish nothing, but then it does answer 401.
        if !found.source.is_discovered() && challenge.is_none() {
            return Err(AuthError::MetadataError(
                "the server asks for no sign-in, and names no place for one".into(),
            ));
        }
        let metadata = found.metadata;
        for endpoint in [&metadata.authorization_endpoint, &metadata.token_endpoint] {
            check_address(&settings.url, &endpoint.parse()?).map_err(AuthError::MetadataError)?;
        }
        manager.set_metadata(metadata.clone());

        let scopes = self.choose_scopes(&manager, &metadata, &request).await;
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let (id, secret) = self.identify(&mut manager, &metadata, &request, &scopes).await?;
        let url: Url = manager.get_authorization_url(&scopes).await?.parse()?;
        // The endpoint's own query comes first.
        let field =
            |name| url.query_pairs().filter(|(key, _)| key == name).last().unwrap_or_default().1.into_owned();
        let state = states.load(&field("state")).await?.ok_or(AuthError::AuthorizationRequired)?;
        let client =
            Client { metadata, id, secret, redirect_uri: request.redirect_uri, resource: field("resource") };
        Ok((url, Consent { client, state }))
    }

    /// The challenge that a request without a token gets. rmcp asks with a GET, which many servers do not take.
    async fn probe(&self) -> Option<String> {
        let SignInSettings { url, headers, .. } = &*self.settings;
        let request = self.clients.reaching(url).post(url.clone()).headers(headers.clone()).timeout(TIMEOUT);
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        let response =
            request.json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/list" })).send().await;
        Some(Challenge::of(&response.ok()?)?.header)
    }

    async fn choose_scopes(
        &self,
        manager: &AuthorizationManager,
        metadata: &AuthorizationMetadata,
        request: &Request,
    ) -> Vec<String> {
        let mut scopes = match &self.settings.scopes[..] {
            [] => manager.select_initial_scopes(&[]).await,
            configured => configured.to_vec(),
        };
        let earlier = request.earlier.iter().filter(|(issuer, _)| issuer == issuer_of(metadata));
        scopes.extend(earlier.flat_map(|(_, scopes)| scopes).chain(&request.wanted_scopes).cloned());
        // Some servers give no refresh token without it.
        if !scopes.is_empty()
            && metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE_ACCESS)
        {
            scopes.push(OFFLINE_ACCESS.into());
        }
        scopes.sort();
        scopes.dedup();
        scopes
    }

    /// Gives the client's id, and the secret of a dynamic registration.
    ///
    /// rmcp's `AuthorizationSession` makes the same choice, but keeps that secret to itself.
    async fn identify(
        &self,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
        Request { redirect_uri, own_metadata_url, .. }: &Request,
        scopes: &[&str],
    ) -> Result<(String, Option<String>), AuthError> {
        let can_register = metadata.registration_endpoint.is_some();
        // The authorization server may be unable to reach our own document, so that comes last.
        let document = self
            .settings
            .client_metadata_url
            .as_ref()
            .or(own_metadata_url.as_ref().filter(|_| !can_register));
        let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported");
        let id =
            self.settings.client_id.as_ref().or(document.filter(|_| takes_documents == Some(&json!(true))));
        let kind = if skips_proxy(&redirect_uri.parse()?) { "native" } else { "web" };
        // This is also the only way to tell rmcp which kind of client to register.
        let config = OAuthClientConfig::new(id.cloned().unwrap_or_default(), redirect_uri);
        manager.configure_client(config.with_application_type(kind))?;
        match id {
            Some(id) => Ok((id.clone(), None)),
            None if can_register => {
                let registered = manager.register_client("Holdpoint", redirect_uri, scopes).await?;
                Ok((registered.client_id, registered.client_secret))
            }
            None => Err(AuthError::RegistrationFailed(format!(
                "{} takes no new clients by itself. Register one there with the redirect URI {redirect_uri}, and \
                 give its `client_id` in `[mcp.{}.sign_in]`",
                issuer_of(metadata),
                self.settings.server
            ))),
        }
    }

    /// Checks who has answered, and exchanges the code for tokens.
    pub(crate) async fn finish(&self, consent: Consent, callback: Callback) -> Result<Authorization, String> {
        let Consent { client, state } = consent;
        let Some(code) = callback.code else {
            // Another issuer's words would pass for this one's.
            let is_genuine = match &callback.issuer {
                Some(issuer) => state.expected_issuer.as_ref() == Some(issuer),
                None => !state.require_issuer,
            };
            return Err(match callback.error.filter(|_| is_genuine) {
                Some(error) => format!("the authorization server answered {error:.200}"),
                None => "the authorization server sent no code".into(),
            });
        };
        let requests = self.requests(&client.resource, &[Some(&code), client.secret.as_ref()]);
        let exchange = async {
            let (mut manager, states) = (self.manager(&requests, &client).await?, InMemoryStateStore::new());
            let (key, issued_at) = (state.csrf_token.clone(), now());
            states.save(&key, state).await?;
            manager.set_state_store(states);
            let tokens =
                manager.exchange_code_for_token_with_issuer(&code, &key, callback.issuer.as_deref()).await?;
            Ok(Authorization { scopes: manager.get_current_scopes().await, client, tokens, issued_at })
        };
        exchange.await.map_err(|error| requests.explain(&error).words)
    }

    /// The old refresh token may be spent from here on, so the result must be stored.
    pub(crate) async fn refresh(&self, old: &Authorization) -> Result<Authorization, RefreshError> {
        let Authorization { client, tokens, scopes, .. } = old;
        let requests = self.requests(&client.resource, &old.secrets());
        let exchange = async {
            let (mut manager, store) =
                (self.manager(&requests, client).await?, InMemoryCredentialStore::new());
            let stored =
                StoredCredentials::new(client.id.clone(), Some(tokens.clone()), scopes.clone(), None);
            store.save(stored.with_issuer(Some(old.issuer().into()))).await?;
            manager.set_credential_store(store);
            let issued_at = now();
            Ok(Authorization { tokens: manager.refresh_token().await?, issued_at, ..old.clone() })
        };
        exchange.await.map_err(|error| match requests.explain(&error) {
            Failure { words, code: Some(code) } if DEAD_TOKEN_CODES.contains(&&*code) => {
                RefreshError::Lapsed(words)
            }
            Failure { words, .. } => RefreshError::Failed(words),
        })
    }

    /// It looks nothing up, so what the MCP server says by now cannot redirect a code or a token.
    async fn manager(
        &self,
        requests: &Arc<Requests>,
        client: &Client,
    ) -> Result<AuthorizationManager, AuthError> {
        let mut manager = requests.manager(&client.resource).await?;
        manager.set_metadata(client.metadata.clone());
        let mut config = OAuthClientConfig::new(&client.id, &client.redirect_uri);
        config.client_secret = client.secret(Some(&self.settings)).map(String::from);
        manager.configure_client(config)?;
        Ok(manager)
    }

    fn requests(&self, resource: &str, other_secrets: &[Option<&String>]) -> Arc<Requests> {
        let SignInSettings { url, headers, client_secret, .. } = &*self.settings;
        let secrets = Secrets::of(&Target::Http { url: url.clone(), headers: headers.clone(), oauth: None });
        let others = other_secrets.iter().flatten().map(|secret| secret.as_str());
        others
            .chain(client_secret.iter().map(|secret| secret.expose_secret()))
            .for_each(|secret| secrets.add_token(secret));
        Requests::new(self.clients.clone(), secrets.into(), Some(url.clone()), resource)
    }
}

impl Client {
    /// The configured secret goes only to the configured issuer, which a reload may have changed.
    fn secret<'a>(&'a self, settings: Option<&'a SignInSettings>) -> Option<&'a str> {
        let is_for_it = |settings: &&SignInSettings| {
            let issuer = settings.issuer.as_deref().map(|issuer| issuer.trim_end_matches('/'));
            settings.client_id.as_ref() == Some(&self.id)
                && issuer == Some(issuer_of(&self.metadata).trim_end_matches('/'))
        };
        self.secret
            .as_deref()
            .or_else(|| Some(settings.filter(is_for_it)?.client_secret.as_ref()?.expose_secret()))
    }
}

impl Consent {
    /// What its callback will bring as `state`.
    pub(crate) fn state(&self) -> &str {
        &self.state.csrf_token
    }
}

impl Authorization {
    pub(crate) fn access_token(&self, revision: Revision) -> AccessToken {
        let [access, others @ ..] = self.secrets();
        let other_secrets = others.into_iter().flatten().map(|secret| secret.as_str().into()).collect();
        AccessToken { revision, secret: access.map_or("", String::as_str).into(), other_secrets }
    }

    pub(crate) fn issuer(&self) -> &str {
        issuer_of(&self.client.metadata)
    }

    pub(crate) fn can_refresh(&self) -> bool {
        self.tokens.refresh_token().is_some()
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.tokens.expires_in().is_some_and(|life| self.issued_at.after(life) <= now())
    }

    /// Whether it is time to replace the access token.
    pub(crate) fn is_due(&self) -> bool {
        let is_old =
            self.tokens.expires_in().is_some_and(|life| self.issued_at.after(useful_life(life)) <= now());
        (is_old && self.can_refresh()) || self.has_expired()
    }

    /// Asks the authorization server to end a sign-in, as RFC 7009 has it, and says whether it did.
    pub(in crate::tools::mcp) async fn revoke(
        &self,
        clients: Clients,
        settings: Option<&SignInSettings>,
    ) -> bool {
        let Self { client, tokens, .. } = self;
        let field = |name| client.metadata.additional_fields.get(name);
        let Some(endpoint) = field("revocation_endpoint").and_then(|url| url.as_str()) else { return false };
        let token = tokens.refresh_token().map_or(tokens.access_token().secret(), |token| token.secret());
        let methods = field("token_endpoint_auth_methods_supported").and_then(|methods| methods.as_array());
        let takes_basic = methods.is_none_or(|methods| methods.contains(&json!("client_secret_basic")));
        let mut request =
            http::Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut fields = vec![("token", token.as_str())];
        match client.secret(settings) {
            Some(secret) if takes_basic => {
                let pair = format!("{}:{}", form_encoded(&client.id), form_encoded(secret));
                request = request.header(
                    "authorization",
                    format!("Basic {}", data_encoding::BASE64.encode(pair.as_bytes())),
                );
            }
            secret => fields.extend(
                [("client_id", &*client.id)].into_iter().chain(secret.map(|it| ("client_secret", it))),
            ),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let (Ok(request), Ok(server)) = (request.body(form.into_bytes()), client.resource.parse()) else {
            return false;
        };
        exchange(&clients, Some(&server), request).await.is_ok_and(|reply| reply.status().is_success())
    }

    fn secrets(&self) -> [Option<&String>; 3] {
        let refresh_token = self.tokens.refresh_token().map(|token| token.secret());
        [Some(self.tokens.access_token().secret()), refresh_token, self.client.secret.as_ref()]
    }
}

fn issuer_of(metadata: &AuthorizationMetadata) -> &str {
    metadata.issuer.as_deref().unwrap_or(&metadata.token_endpoint)
}
