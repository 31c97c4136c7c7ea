//! The HTTP requests that rmcp's OAuth client makes, sent by our clients and under our limits.
//!
//! rmcp drops the cause of a failed request, and may quote a reply that holds a token. So the words for a
//! failure come from here where they can.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use oauth2::{HttpRequest, HttpResponse};
use parking_lot::Mutex;
use rmcp::transport::{
    AuthError, AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRequest,
};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::base::outbound::{root_cause, skips_proxy, with_causes};
use crate::tools::mcp::clients::Clients;
use crate::tools::mcp::secrets::Secrets;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
const FORM: &str = "application/x-www-form-urlencoded";

/// Serves one step of a flow. It follows no redirect.
pub(super) struct Requests {
    clients: Clients,
    secrets: Arc<Secrets>,
    /// The MCP server whose metadata chooses the addresses, or `None` if the operator does.
    named_by: Option<Url>,
    /// What token requests name, if anything. rmcp would add a `/` to a bare origin, which then names another.
    resource: String,
    failure: Mutex<Option<Failure>>,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub(super) words: String,
    /// The token endpoint's `error`.
    pub(super) code: Option<String>,
}

impl Requests {
    pub(super) fn new(
        clients: Clients,
        secrets: Arc<Secrets>,
        named_by: Option<Url>,
        resource: &str,
    ) -> Arc<Self> {
        Arc::new(Self { clients, secrets, named_by, resource: resource.into(), failure: Mutex::default() })
    }

    pub(super) async fn manager(self: &Arc<Self>, base: &str) -> Result<AuthorizationManager, AuthError> {
        AuthorizationManager::new_with_oauth_http_client(base, self.clone()).await
    }

    /// Why a step failed, in words that hold no secret.
    pub(super) fn explain(&self, error: &AuthError) -> Failure {
        let ours = self.failure.lock().take();
        let Failure { words, code } = ours.unwrap_or_else(|| match error {
            AuthError::MetadataError(words) => words.clone().into(),
            _ => with_causes(error).into(),
        });
        Failure { words: self.secrets.quote(&words), code }
    }

    /// Gives the reply, with a token reply in the one shape that rmcp reads.
    async fn send(&self, mut request: HttpRequest) -> Result<HttpResponse, Failure> {
        let is_for_token = request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == FORM);
        if is_for_token {
            let fields = form_urlencoded::parse(request.body()).filter(|(name, _)| name != "resource");
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs(fields);
            if !self.resource.is_empty() {
                form.append_pair("resource", &self.resource);
            }
            *request.body_mut() = form.finish().into_bytes();
        }
        let mut response = exchange(&self.clients, self.named_by.as_ref(), request).await?;
        if is_for_token {
            *response.body_mut() = read_token(&response)?.to_string().into_bytes();
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response.headers_mut().remove(CONTENT_LENGTH);
            *response.status_mut() = http::StatusCode::OK;
        }
        Ok(response)
    }
}

impl OAuthHttpClient for Requests {
    fn execute(&self, operation: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let outcome = self.send(operation.request).await;
            *self.failure.lock() = outcome.as_ref().err().cloned();
            outcome.map_err(|failure| failure.words.into())
        })
    }
}

impl From<String> for Failure {
    fn from(words: String) -> Self {
        Self { words, code: None }
    }
}

/// `named_by` is as in [`Requests`].
pub(super) async fn exchange(
    clients: &Clients,
    named_by: Option<&Url>,
    request: HttpRequest,
) -> Result<HttpResponse, Failure> {
    let mut request = reqwest::Request::try_from(request).map_err(|error| root_cause(&error))?;
    *request.timeout_mut() = Some(TIMEOUT);
    named_by.iter().try_for_each(|server| check_address(server, request.url()))?;
    let origin = request.url().origin().ascii_serialization();
    let unreached = |cause| format!("{origin} could not be reached: {cause}");
    let response = clients.reaching(request.url()).execute(request).await;
    let response = response.map_err(|error| unreached(root_cause(&error.without_url())))?;
    let (head, body) = http::Response::from(response).into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    let body =
        body.map_err(|error| format!("the reply of {origin} could not be read: {}", root_cause(&*error)))?;
    Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
}

/// Keeps a server's metadata from sending a browser or a secret where it should not go.
///
/// A name that leads to an inner address gets no further than TLS, which is why plain HTTP is so restricted.
pub(super) fn check_address(server: &Url, address: &Url) -> Result<(), String> {
    let is_near = address.host() == server.host() || (skips_proxy(address) && skips_proxy(server));
    let is_plain_and_near = address.scheme() == "http" && server.scheme() == "http" && is_near;
    let named = format!("{}://{}", address.scheme(), address.host_str().unwrap_or_default());
    if !(address.scheme() == "https" || is_plain_and_near) {
        return Err(format!("the server's metadata leads to {named}, which is not https"));
    }
    let policy = OAuthAddressPolicy::new(server).allowing_private_addresses();
    if policy.allows_url(address) && (skips_proxy(server) || !skips_proxy(address)) {
        return Ok(());
    }
    Err(format!("the server's metadata leads to {named}, which is a local or reserved address"))
}

/// Only a reply's two fields for errors are ever quoted, since the rest may hold a token.
fn read_token(response: &HttpResponse) -> Result<Value, Failure> {
    let (status, reply) = (response.status(), serde_json::from_slice::<Value>(response.body()));
    let reply = reply.unwrap_or_default();
    let text = |key: &str| reply[key].as_str().filter(|text| !text.is_empty());
    let is_bearer = text("token_type").is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
    let token = text("access_token").filter(|token| HeaderValue::try_from(*token).is_ok());
    let Some(token) = token.filter(|_| status.is_success() && is_bearer) else {
        let detail: Vec<_> = ["error", "error_description"].into_iter().filter_map(text).collect();
        let detail = if detail.is_empty() { "no bearer token".into() } else { detail.join(": ") };
        let words = format!("the token endpoint answered HTTP {status}: {detail}");
        return Err(Failure { words, code: text("error").map(String::from) });
    };
    // Some providers send the number as a string.
    let seconds = reply["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
    Ok(json!({
        "access_token": token,
        "token_type": "bearer",
        "expires_in": seconds,
        "refresh_token": text("refresh_token"),
        "scope": text("scope"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing connects: these are only parsed.
    #[test]
    fn metadata_may_lead_only_to_https_or_to_a_plain_server_s_own_host() {
        for (server, address, is_allowed) in [
            ("https://mcp.example/mcp", "https://login.example/token", true),
            ("https://mcp.example/mcp", "https://10.0.0.9/token", true),
            ("https://mcp.example/mcp", "http://login.example/token", false),
            ("https://mcp.example/mcp", "http://mcp.example/token", false),
            ("https://mcp.example/mcp", "javascript:alert(1)", false),
            ("https://mcp.example/mcp", "https://localhost/token", false),
            ("https://mcp.example/mcp", "https://127.0.0.1/token", false),
            ("https://mcp.example/mcp", "https://[fe80::1]/token", false),
            ("http://tools.internal/mcp", "http://tools.internal:8080/token", true),
            ("http://tools.internal/mcp", "http://other.internal/token", false),
            ("http://127.0.0.1:1/mcp", "http://localhost:2/token", true),
        ] {
            let checked = check_address(&server.parse().unwrap(), &address.parse().unwrap());
            assert_eq!(checked.is_ok(), is_allowed, "{server} {address}");
        }
    }
}
