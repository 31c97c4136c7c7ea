//! The routes by which a browser gets and gives up the console's cookie.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::{map_response, map_response_with_state};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use data_encoding::BASE64URL_NOPAD;
use holdpoint_runtime::base::caller::Role;
use holdpoint_runtime::base::limits::RequestClass::{Review, Work};
use holdpoint_runtime::config::{OidcClient, Person};
use holdpoint_runtime::services::identity::Attempt;
use url::form_urlencoded;

use crate::auth::cookies::{ATTEMPT, Jar, SESSION};
use crate::auth::origin::{base_url, refuse_cross_site};
use crate::auth::provider::{Flow, Provider, Rejection};
use crate::auth::{Authenticator, destination};
use crate::error::ApiError;
use crate::routing::{CookieUse, RoutePolicy, Routes, prefix_paths};
use crate::upload::receive_from_stranger;

/// Signing in makes no use of the cookie, and has its own check for other sites' forms.
const KEY_FORM: RoutePolicy =
    RoutePolicy { cookie: CookieUse::AcceptedWithoutCsrfToken, ..RoutePolicy::PAGES };

const CALLBACK: &str = "/auth/callback";
/// How long someone may take at the provider.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(10);
const MAX_FORM_BYTES: usize = 16 << 10;

#[inline]
pub(crate) fn mount(routes: &mut Routes) {
    let auth = routes.auth.clone();
    let no_store = map_response(async |reply: Response| ([(header::CACHE_CONTROL, "no-store")], reply));
    let layers = (no_store, map_response_with_state(auth.clone(), prefix_paths));
    let uncached = |methods: MethodRouter<_>| methods.route_layer(layers.clone()).with_state(auth.clone());
    routes.add(&KEY_FORM, [(Work, "/auth/key", uncached(post(with_key)))]);
    let table = [
        (Review, "/auth/oidc", uncached(get(begin))),
        (Review, CALLBACK, uncached(get(finish))),
        (Work, "/auth/sign-out", uncached(post(sign_out))),
    ];
    routes.add(&RoutePolicy::PAGES, table);
}

async fn with_key(
    State(auth): State<Arc<Authenticator>>,
    parts: Parts,
    body: Body,
) -> Result<Response, ApiError> {
    refuse_cross_site(&parts, &auth.settings())?;
    let (form, _memory) = receive_from_stranger(body, &auth.runtime, MAX_FORM_BYTES).await?;
    let next = destination(field(&form, "next"));
    let key = field(&form, "key").unwrap_or_default();
    auth.limit_guesses(&parts, key.trim())?;
    match auth.keyring.open_key_session(key.trim()).await? {
        Some(secret) => enter(&auth, &parts, &secret, &next).await,
        None => Ok(back_to_sign_in("bad_key", &next)),
    }
}

async fn begin(State(auth): State<Arc<Authenticator>>, parts: Parts) -> Response {
    let (attempt, next) = (Attempt::begin(), destination(parameter(&parts, "next")));
    let url = async {
        let (provider, client) = console_client(&auth)?;
        provider.authorization_url(&flow(&auth, &parts, &client, &attempt)?).await
    };
    match url.await {
        Ok(url) => {
            let kept = format!("{}.{}", attempt.seed, BASE64URL_NOPAD.encode(next.as_bytes()));
            let cookie = Jar::new(&parts, &auth.settings()).set(ATTEMPT, &kept, ATTEMPT_LIFETIME);
            ([cookie], Redirect::to(url.as_str())).into_response()
        }
        Err(rejection) => failed(rejection, &next),
    }
}

async fn finish(State(auth): State<Arc<Authenticator>>, parts: Parts) -> Result<Response, ApiError> {
    let jar = Jar::new(&parts, &auth.settings());
    let kept = jar.get(ATTEMPT).unwrap_or_default();
    let (seed, next) = kept.split_once('.').unwrap_or_default();
    let attempt = Attempt { seed: seed.into() };
    let next = BASE64URL_NOPAD.decode(next.as_bytes()).ok().and_then(|next| String::from_utf8(next).ok());
    let next = destination(next);
    if seed.is_empty() || parameter(&parts, "state") != Some(attempt.state()) {
        return Ok(back_to_sign_in("expired", &next));
    }
    let response = match redeem(&auth, &parts, &attempt).await {
        Ok(Some(person)) => {
            enter(&auth, &parts, &auth.keyring.open_oidc_session(person).await?, &next).await?
        }
        Ok(None) => back_to_sign_in("no_role", &next),
        Err(rejection) => failed(rejection, &next),
    };
    Ok((AppendHeaders([jar.remove(ATTEMPT)]), response).into_response())
}

async fn sign_out(State(auth): State<Arc<Authenticator>>, parts: Parts) -> Result<Response, ApiError> {
    refuse_cross_site(&parts, &auth.settings())?;
    let jar = Jar::new(&parts, &auth.settings());
    end_session(&auth, &jar).await?;
    Ok((StatusCode::NO_CONTENT, [jar.remove(SESSION)]).into_response())
}

/// Whom the provider's answer stands for, unless they have no role.
async fn redeem(auth: &Authenticator, parts: &Parts, attempt: &Attempt) -> Result<Option<Person>, Rejection> {
    let (provider, client) = console_client(auth)?;
    if parameter(parts, "iss").is_some_and(|issuer| issuer != provider.settings.issuer) {
        return Err(Rejection::Invalid("the answer is from another issuer".into()));
    }
    let code = parameter(parts, "code").ok_or_else(|| {
        let error = parameter(parts, "error").unwrap_or_default();
        Rejection::Unavailable(format!("the provider sent no code, but the error `{error:.64}`"))
    })?;
    let person = provider.redeem(&flow(auth, parts, &client, attempt)?, &code).await?;
    let caller = provider.settings.caller(person.clone());
    if caller.roles.iter().all(|role| *role == Role::Call) {
        tracing::info!(principal = caller.principal, groups = ?caller.groups, "no role in `auth.oidc.roles`");
        return Ok(None);
    }
    Ok(Some(person))
}

fn console_client(auth: &Authenticator) -> Result<(Arc<Provider>, OidcClient), Rejection> {
    auth.console_client().ok_or_else(|| Rejection::Unavailable("`auth.oidc.client_id` is not set".into()))
}

fn flow<'a>(
    auth: &Authenticator,
    parts: &Parts,
    client: &'a OidcClient,
    attempt: &'a Attempt,
) -> Result<Flow<'a>, Rejection> {
    let base = base_url(parts, &auth.settings());
    let base = base.ok_or_else(|| Rejection::Unavailable("`server.public_url` is not set".into()))?;
    Ok(Flow { client, attempt, redirect_uri: format!("{base}{CALLBACK}") })
}

/// Gives the browser its new session in place of any that it had.
async fn enter(auth: &Authenticator, parts: &Parts, secret: &str, next: &str) -> Result<Response, ApiError> {
    let jar = Jar::new(parts, &auth.settings());
    end_session(auth, &jar).await?;
    Ok(([jar.set(SESSION, secret, auth.settings().session_lifetime)], Redirect::to(next)).into_response())
}

async fn end_session(auth: &Authenticator, jar: &Jar<'_>) -> Result<(), ApiError> {
    let Some(secret) = jar.get(SESSION) else { return Ok(()) };
    Ok(auth.keyring.end_session(&secret).await?)
}

fn failed(rejection: Rejection, next: &str) -> Response {
    match rejection {
        Rejection::Invalid(cause) => tracing::warn!(%cause, "an OIDC sign-in was refused"),
        Rejection::Unavailable(cause) => tracing::warn!(%cause, "an OIDC sign-in failed"),
    }
    back_to_sign_in("oidc_failed", next)
}

fn back_to_sign_in(error: &str, next: &str) -> Response {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let query = query.extend_pairs([("error", error), ("next", next)]).finish();
    Redirect::to(&format!("/sign-in?{query}")).into_response()
}

fn parameter(parts: &Parts, name: &str) -> Option<String> {
    field(parts.uri.query()?.as_bytes(), name)
}

fn field(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
