//! Access tokens, and what a 401 proves.

use axum::Json;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use serde_json::Value;

use super::mock::{Mock, NEW, error, plain, text};
use super::*;
use crate::config::{AuthMethod, ClientCredentials};

/// An MCP server, and a token endpoint that has one reply for each of `grants`.
struct Guarded {
    mock: Mock,
    issuer: Mock,
    host: Arc<Server>,
}

impl Guarded {
    async fn start(auth_method: AuthMethod, grants: impl IntoIterator<Item = Value>) -> Self {
        let (mock, issuer) = (Mock::start(NEW).await, Mock::start(NEW).await);
        grants.into_iter().for_each(|grant| issuer.next("POST", |_| Json(grant).into_response()));
        let credentials = ClientCredentials {
            token_url: format!("http://{}/token", issuer.address).parse().unwrap(),
            client_id: "teller".into(),
            client_secret: "s3cret:5b1e+07d2".into(),
            auth_method,
            scope: "pay read".into(),
            resource: String::new(),
        };
        let mut target = mock.target();
        if let Target::Http { oauth, .. } = &mut target {
            *oauth = Some(credentials.into());
        }
        Self { mock, issuer, host: host(target) }
    }

    async fn with_tokens(count: usize) -> Self {
        Self::start(AuthMethod::Basic, (1..=count).map(grant)).await
    }

    fn tokens_of_calls(&self) -> Vec<String> {
        let calls = self.mock.seen("tools/call");
        calls.iter().map(|sent| sent.headers["authorization"].to_str().unwrap().into()).collect()
    }
}

fn grant(number: usize) -> Value {
    json!({"access_token": format!("access-token-{number}"), "token_type": "bearer", "expires_in": 3600})
}

#[tokio::test]
async fn the_secret_goes_in_the_header_or_in_the_form() {
    let basic = Guarded::with_tokens(1).await;
    let post = Guarded::start(AuthMethod::Post, [grant(1)]).await;
    for guarded in [&basic, &post, &post] {
        assert_eq!(call(&*guarded.host).await, returned("paid"));
    }

    let (basic, post) = (basic.issuer.first("POST").await, post.issuer.first("POST").await);
    let pair = data_encoding::BASE64.encode(b"teller:s3cret%3A5b1e%2B07d2");
    assert_eq!(basic.headers["authorization"], format!("Basic {pair}"));
    assert_eq!(basic.body, json!({"grant_type": "client_credentials", "scope": "pay read"}));
    assert_eq!(
        (post.headers.get("authorization"), &post.body["client_secret"]),
        (None, &json!("s3cret:5b1e+07d2"))
    );
}

#[tokio::test]
async fn calls_that_are_turned_away_together_share_one_new_token() {
    let guarded = Guarded::with_tokens(9).await;
    guarded.host.list(FRESH).await.unwrap();
    guarded.mock.state().revoked = Some("Bearer access-token-1");

    assert_eq!(join_all((0..8).map(|_| call(&*guarded.host))).await, vec![returned("paid"); 8]);

    let ran = guarded.tokens_of_calls().into_iter().filter(|token| token == "Bearer access-token-2");
    assert_eq!((ran.count(), guarded.issuer.count("POST")), (8, 2));
}

#[tokio::test]
async fn a_token_that_has_expired_is_replaced_before_it_is_sent() {
    let brief = |number| json!({"access_token": format!("brief-{number}"), "expires_in": "0"});
    let guarded = Guarded::start(AuthMethod::Basic, [brief(1), brief(2), grant(3)]).await;

    assert_eq!(call(&*guarded.host).await, returned("paid"));
    assert_eq!(guarded.tokens_of_calls(), ["Bearer access-token-3"]);
}

#[tokio::test]
async fn a_call_gets_only_one_new_token() {
    let guarded = Guarded::with_tokens(9).await;
    (0..3).for_each(|_| guarded.mock.next("tools/call", |_| plain(401, "")));

    assert!(matches!(call(&*guarded.host).await, CallReport::Unauthorised(_)));
    assert_eq!(guarded.mock.count("tools/call"), 2);
}

#[tokio::test]
async fn a_401_that_answers_the_call_is_not_resent() {
    let guarded = Guarded::with_tokens(2).await;
    guarded.mock.next("tools/call", |id| error(401, id, -32000, "the ledger refused us"));

    assert!(matches!(call(&*guarded.host).await, CallReport::Rejected { .. }));
    assert_eq!(guarded.mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_401_is_not_resent_with_the_same_fixed_header() {
    let mock = Mock::start(NEW).await;
    mock.next("tools/call", |_| plain(401, ""));

    assert!(matches!(call(&*host(mock.target())).await, CallReport::Unauthorised(_)));
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn a_reply_without_a_usable_token_is_explained_and_nothing_is_sent() {
    for (reply, cause) in [
        (
            json!({"error": "invalid_client", "error_description": "s3cret:5b1e+07d2?"}),
            "invalid_client: [redacted]?",
        ),
        (json!({"access_token": "bound-token", "token_type": "DPoP"}), "no bearer token"),
        (json!({"access_token": "two\nlines"}), "no bearer token"),
        (json!([]), "no bearer token"),
    ] {
        let guarded = Guarded::start(AuthMethod::Basic, [reply]).await;

        assert!(list_error(&*guarded.host).await.ends_with(&format!("answered HTTP 200 OK: {cause}")));
        assert_eq!(guarded.mock.state().connections, 0);
    }
}

#[tokio::test]
async fn a_token_that_the_server_repeats_is_redacted() {
    let guarded = Guarded::with_tokens(1).await;
    guarded.mock.next_result("tools/call", text("paid with access-token-1"));

    assert_eq!(call(&*guarded.host).await, returned("paid with [redacted]"));
}
