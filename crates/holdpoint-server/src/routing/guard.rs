//! Stands before every route. It finds out who is calling, and turns away whoever may not.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::HeaderValue;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use holdpoint_core::Digest;
use holdpoint_runtime::base::caller::Caller;
use holdpoint_runtime::base::clock;

use super::policy::{Audience, CookieUse, RoutePolicy};
use crate::access::{RequestContext, SignIn};
use crate::auth::{Authenticator, Credential, METADATA_PREFIX, cookies, origin};
use crate::error::ApiError;

/// How often the credential behind an open feed is checked again.
const RECHECK: Duration = Duration::from_secs(2);

pub(super) async fn admit(
    State((auth, policy)): State<(Arc<Authenticator>, &'static RoutePolicy)>,
    request: Request,
    next: Next,
) -> Response {
    let received_at = clock::now();
    let (mut parts, body) = request.into_parts();
    if is_reading(&parts)
        && matches!(policy.audience, Audience::Probes(is_probe) if is_probe(&parts, &auth.runtime))
    {
        return next.run(Request::from_parts(parts, body)).await;
    }
    let (has_body, has_query) = (!body.is_end_stream(), parts.uri.query().is_some());
    let credential = match Credential::bearer(&parts) {
        Credential::Missing if policy.cookie != CookieUse::Ignored => {
            Credential::session(&parts, &auth.settings())
        }
        // A bearer token wins over the cookie, even if it is wrong.
        bearer => bearer,
    };
    let challenge = challenge(&auth, policy, &parts);
    let has_cookie = matches!(credential, Credential::Session(_));
    let mut response = match identify(&auth, policy, &credential, &parts).await {
        Ok((caller, sign_in)) => {
            // A token cannot be revoked, and may well expire while a call runs.
            let has_key = caller.as_ref().is_some_and(|caller| caller.key.is_some());
            let is_revocable_call = has_key && matches!(policy.audience, Audience::Gateway);
            let may_be_feed = policy.rechecks_feeds && (is_reading(&parts) || is_revocable_call);
            let reader = caller.as_ref().filter(|_| may_be_feed).cloned().map(Box::new);
            if let Some(caller) = caller {
                let channel = (policy.channel)(&parts.headers, &sign_in);
                parts.extensions.insert(RequestContext { caller, channel, received_at });
            }
            parts.extensions.insert(sign_in);
            let response = next.run(Request::from_parts(parts, body)).await;
            match reader.filter(|_| is_event_stream(&response)) {
                Some(reader) => response.map(|body| cut_off_on_lapse(body, auth, credential, reader)),
                None => response,
            }
        }
        Err(error) => refusal(error, cors_origin(&auth, policy, &parts)),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    // These can come before the body is read, which ends the connection. Unwarned, a client would reuse it.
    let status = response.status().as_u16();
    if has_body && (matches!(status, 303 | 401 | 403..=405) || (status == 400 && has_query)) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    // Shared caches take `Authorization` as a sign of a private reply, but not a cookie.
    if has_cookie {
        response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

/// Who would be let in now with the request that opened a WebSocket.
pub(crate) async fn identify_again(auth: &Authenticator, parts: &Parts) -> Result<Caller, ApiError> {
    if !auth.keyring.is_required().await? {
        origin::refuse_foreign(parts, &auth.settings(), None)?;
    }
    auth.caller(&Credential::bearer(parts)).await
}

/// There is no caller for a stranger whom the policy lets through.
async fn identify(
    auth: &Authenticator,
    policy: &RoutePolicy,
    credential: &Credential,
    parts: &Parts,
) -> Result<(Option<Caller>, SignIn), ApiError> {
    let is_required = auth.keyring.is_required().await?;
    let mut sign_in = SignIn {
        is_required,
        has_oidc: auth.settings().oidc.as_ref().is_some_and(|oidc| oidc.client.is_some()),
        csrf_token: None,
    };
    if !is_required {
        origin::refuse_foreign(parts, &auth.settings(), cors_origin(auth, policy, parts))?;
    }
    if let Credential::Bearer(secret) = credential {
        auth.limit_guesses(parts, secret)?;
    }
    // A CORS preflight never has credentials.
    let is_preflight = policy.allows_cors && parts.method == Method::OPTIONS;
    let is_gateway = matches!(policy.audience, Audience::Gateway);
    if is_gateway {
        origin::refuse_other_origin(parts, &auth.settings())?;
    }
    let takes_own_tokens = is_gateway && auth.settings().oidc.is_some();
    let address =
        takes_own_tokens.then(|| origin::own_url(parts, &auth.settings(), parts.uri.path())).flatten();
    let caller = match auth.caller_at(credential, address.as_ref()).await {
        Ok(caller) => caller,
        Err(error) if (is_gateway || matches!(policy.audience, Audience::SignedIn)) && !is_preflight => {
            return Err(error);
        }
        Err(_) => return Ok((None, sign_in)),
    };
    if let Credential::Session(secret) = credential
        && is_required
    {
        let token = sign_in.csrf_token.insert(cookies::csrf_token(secret));
        if policy.cookie != CookieUse::AcceptedWithoutCsrfToken {
            refuse_forgery(parts, token)?;
        }
    }
    Ok((Some(caller), sign_in))
}

/// The `WWW-Authenticate` of a 401. An MCP client follows `resource_metadata` to the issuer.
fn challenge(auth: &Authenticator, policy: &RoutePolicy, parts: &Parts) -> HeaderValue {
    let has_metadata = matches!(policy.audience, Audience::Gateway) && auth.settings().oidc.is_some();
    let path = has_metadata.then(|| format!("{METADATA_PREFIX}{}", parts.uri.path()));
    let metadata = path.and_then(|path| origin::own_url(parts, &auth.settings(), &path));
    let challenge = metadata.and_then(|url| format!(r#"Bearer resource_metadata="{url}""#).try_into().ok());
    challenge.unwrap_or(HeaderValue::from_static("Bearer"))
}

/// A browser adds the cookie by itself, so a change must show that it comes from one of our pages.
fn refuse_forgery(parts: &Parts, token: &str) -> Result<(), ApiError> {
    let sent = parts.headers.get("x-csrf-token").map(|sent| Digest::of_bytes(sent.as_bytes()));
    if is_reading(parts) || sent == Some(Digest::of_bytes(token.as_bytes())) {
        return Ok(());
    }
    let problem = "a request with the console's cookie needs the page's `x-csrf-token`; reload the page";
    Err(ApiError::new(StatusCode::FORBIDDEN, problem).code("invalid_csrf_token"))
}

/// The request's `Origin`, if pages from there may use this route.
fn cors_origin<'a>(auth: &Authenticator, policy: &RoutePolicy, parts: &'a Parts) -> Option<&'a HeaderValue> {
    let origin = parts.headers.get(header::ORIGIN).filter(|_| policy.allows_cors)?;
    auth.runtime.boot().cors_origins.iter().any(|listed| origin == listed).then_some(origin)
}

fn refusal(error: ApiError, cors_origin: Option<&HeaderValue>) -> Response {
    let mut response = error.into_response();
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        let close = (header::CONNECTION, HeaderValue::from_static("close"));
        response.headers_mut().extend([(header::RETRY_AFTER, 1.into()), close]);
    }
    // It never passes the CORS layer, yet a page that may use the route must be able to read it.
    if let Some(origin) = cors_origin {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
    }
    response
}

/// Otherwise a revoked key would go on seeing new holds for as long as it kept the connection.
fn cut_off_on_lapse(
    body: Body,
    auth: Arc<Authenticator>,
    credential: Credential,
    reader: Box<Caller>,
) -> Body {
    let mut reloads = auth.runtime.reloads();
    Body::from_stream(body.into_data_stream().take_until(async move {
        // A reload can also give the key to someone else, or take a role from it.
        let is_as_before = |now: Caller| {
            (&now.tenant, &now.principal) == (&reader.tenant, &reader.principal)
                && reader.roles.iter().all(|role| now.has(*role))
        };
        // Boxed, since thousands of streams may be asleep here.
        while Box::pin(auth.caller(&credential)).await.is_ok_and(is_as_before) {
            let _ = tokio::time::timeout(RECHECK, reloads.changed()).await;
        }
    }))
}

fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

fn is_reading(parts: &Parts) -> bool {
    matches!(parts.method, Method::GET | Method::HEAD)
}
