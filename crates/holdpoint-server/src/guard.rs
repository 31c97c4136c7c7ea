//! Stands before every route. It finds out who is calling, and turns away whoever may not.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use holdpoint_core::{Channel, Digest};

use crate::access::{Arrival, SignIn};
use crate::auth::{Credential, Gate, KEY_SIGN_IN, cookies, origin};
use crate::{ApiError, metrics};

/// How often the credential behind an open feed is checked again.
const RECHECK: Duration = Duration::from_secs(2);

pub(crate) async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    parts.extensions.insert(Arrival::now());
    // A probe has no key, and needs its answer while the store is down.
    let is_probe =
        matches!(parts.uri.path(), "/healthz" | "/readyz") || metrics::is_scrape(&parts, &gate.app);
    if is_reading(&parts) && is_probe {
        return next.run(Request::from_parts(parts, body)).await;
    }
    let (has_body, has_query) = (!body.is_end_stream(), parts.uri.query().is_some());
    let credential = Arc::new(Credential::of(&parts, &gate.app.config().auth));
    let mut response = match identify(&gate, &credential, &mut parts).await {
        Ok(()) => {
            // A stream under /v1 ends with its run, which should not hang on the lifetime of a token.
            let may_be_endless = is_reading(&parts) && !is_under(&parts, "/v1");
            let response = next.run(Request::from_parts(parts, body)).await;
            if may_be_endless && is_event_stream(&response) {
                response.map(|body| cut_off_on_lapse(body, gate, credential.clone()))
            } else {
                response
            }
        }
        Err(error) => {
            let mut response = refusal(&gate, &parts, error);
            if response.status() == StatusCode::TOO_MANY_REQUESTS {
                let close = (header::CONNECTION, HeaderValue::from_static("close"));
                response.headers_mut().extend([(header::RETRY_AFTER, 1.into()), close]);
            }
            response
        }
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    // These can come before the body is read, which ends the connection. Unwarned, a client would reuse it.
    let status = response.status().as_u16();
    if has_body && (matches!(status, 303 | 401 | 403..=405) || (status == 400 && has_query)) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    // Shared caches take `Authorization` as a sign of a private reply, but not a cookie.
    if matches!(*credential, Credential::Session(_)) {
        response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

/// Leaves a [`SignIn`] on the request, and its caller if it has one.
async fn identify(gate: &Gate, credential: &Credential, parts: &mut Parts) -> Result<(), ApiError> {
    let is_required = gate.keyring.is_required().await?;
    let mut sign_in = SignIn { is_required, has_oidc: gate.console_client().is_some(), csrf_token: None };
    if !is_required {
        origin::refuse_foreign(parts, &gate.app)?;
    }
    if let Credential::Bearer(secret) = credential {
        gate.limit_guesses(parts, secret)?;
    }
    match gate.caller(credential).await {
        Ok(caller) => {
            if let Credential::Session(secret) = credential
                && is_required
            {
                let token = cookies::csrf_token(secret);
                refuse_forgery(parts, &token)?;
                sign_in.csrf_token = Some(token);
                if !is_under(parts, "/agui") {
                    parts.extensions.insert(Channel::Console);
                }
            }
            parts.extensions.insert(caller);
        }
        // The console sends strangers to its sign-in page, and a CORS preflight never has credentials.
        Err(_) if !is_for_protocol(parts) => {}
        Err(_) if parts.method == Method::OPTIONS && is_under(parts, "/agui") => {}
        Err(error) => return Err(error),
    }
    parts.extensions.insert(sign_in);
    Ok(())
}

/// A browser adds the cookie by itself, so a change must show that it comes from one of our pages.
fn refuse_forgery(parts: &Parts, token: &str) -> Result<(), ApiError> {
    let sent = parts.headers.get("x-csrf-token").map(|sent| Digest::of_bytes(sent.as_bytes()));
    // Signing in makes no use of the cookie, and has its own check.
    if is_reading(parts)
        || parts.uri.path() == KEY_SIGN_IN
        || sent == Some(Digest::of_bytes(token.as_bytes()))
    {
        return Ok(());
    }
    let problem = "a request with the console's cookie needs the page's `x-csrf-token`; reload the page";
    Err(ApiError::new(StatusCode::FORBIDDEN, problem).code("invalid_csrf_token"))
}

/// It never passes AG-UI's CORS layer, yet a page that may use /agui must be able to read it.
pub(crate) fn refusal(gate: &Gate, parts: &Parts, error: ApiError) -> Response {
    let mut response = error.into_response();
    if let Some(origin) = origin::listed_for_cors(parts, &gate.app) {
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
            (header::VARY, HeaderValue::from_static("origin")),
        ]);
    }
    response
}

/// Otherwise a revoked key would go on seeing new holds for as long as it kept the connection.
fn cut_off_on_lapse(body: Body, gate: Arc<Gate>, credential: Arc<Credential>) -> Body {
    Body::from_stream(body.into_data_stream().take_until(async move {
        while gate.caller(&credential).await.is_ok() {
            tokio::time::sleep(RECHECK).await;
        }
    }))
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

fn is_reading(parts: &Parts) -> bool {
    matches!(parts.method, Method::GET | Method::HEAD)
}

/// Any other request is for a page, a sign-in or a probe.
pub(crate) fn is_for_protocol(parts: &Parts) -> bool {
    ["/v1", "/api", "/agui"].iter().any(|prefix| is_under(parts, prefix))
}

pub(crate) fn is_under(parts: &Parts, prefix: &str) -> bool {
    parts.uri.path().strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
