//! Errors, retries, timeouts, limits and secrets.

use std::time::Instant;

use holdpoint_core::FailureKind::{RateLimited, Rejected, Unavailable};
use http::StatusCode;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;

use super::*;
use crate::model::fault::Fault;

const KEY: &str = "sk-very-secret";

async fn retrying(answers: impl IntoIterator<Item = Response>) -> Server {
    let mut server = Server::start(answers).await;
    server.settings.max_retries = 2;
    server
}

fn with_header(mut answer: Response, name: &'static str, value: &str) -> Response {
    answer.headers_mut().insert(name, value.parse().unwrap());
    answer
}

fn half_a_reply() -> String {
    chunk(json!({"content": "Hal"}), None)
}

#[tokio::test]
async fn only_a_failure_that_may_pass_is_retried_and_only_within_the_bound() {
    let cases = [
        (307, Unavailable, 1),
        (400, Rejected, 1),
        (401, Unavailable, 1),
        (404, Rejected, 1),
        (408, Unavailable, 3),
        (429, RateLimited, 3),
        (503, Unavailable, 3),
    ];
    for (status, kind, attempts) in cases {
        let server = retrying((0..4).map(|_| with_header(refusal(status, "no"), "location", "/moved"))).await;
        assert_eq!(server.greet().await.unwrap_err().kind, kind, "{status}");
        assert_eq!(server.bodies().len(), attempts, "{status}");
    }
}

#[tokio::test]
async fn a_retry_is_never_sooner_than_the_provider_asked() {
    let server = retrying([with_header(refusal(429, "slow down"), "retry-after", "0.6"), says("Hi")]).await;
    let (model, start) = (server.model(), Instant::now());
    assert_eq!(model.reply(&request(vec![user("Hi")]), &Page::default()).await.unwrap().text, "Hi");
    assert!(start.elapsed() >= Duration::from_millis(600));
}

#[tokio::test]
async fn a_provider_can_rule_out_a_retry() {
    let in_an_hour = Timestamp::from_second(Timestamp::now().as_second() + 3600).unwrap();
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&in_an_hour).unwrap();
    let headers = [
        ("x-should-retry", "false"),
        ("retry-after", "3600"),
        ("retry-after", &date),
        ("retry-after-ms", "3600000"),
    ];
    for (name, value) in headers {
        let server = retrying([with_header(refusal(429, "slow down"), name, value), says("Hi")]).await;
        assert_eq!(server.greet().await.unwrap_err().kind, RateLimited, "{name}: {value}");
    }
}

#[test]
fn a_senseless_retry_after_is_ignored() {
    for value in ["-1", "NaN", "inf", "1e99", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let answer = with_header(refusal(429, ""), "retry-after", value);
        let fault = Fault::of_response(StatusCode::TOO_MANY_REQUESTS, answer.headers(), b"");
        assert_eq!(fault.retry_after, Some(Duration::ZERO), "{value}");
    }
}

#[tokio::test]
async fn an_error_under_http_200_fails_the_attempt() {
    let after_half = |ending: String| pieces([half_a_reply(), ending, DONE.into()]);
    let cases = [
        (after_half(event(&json!({"error": {"message": "boom"}}))), Unavailable, "reported an error: boom"),
        (after_half(event(&json!({"error": "boom", "choices": []}))), Unavailable, "reported an error: boom"),
        (
            after_half(event(&json!({"object": "error", "message": "boom"}))),
            Unavailable,
            "reported an error: boom",
        ),
        (after_half("event: error\ndata: boom\n\n".into()), Unavailable, "reported an error: boom"),
        (
            after_half(event(&json!({"choices": [{"error": {"code": 429}}]}))),
            RateLimited,
            "reported an error",
        ),
        (after_half(chunk(json!({}), Some("error"))), Unavailable, "gave up in mid-reply"),
        (after_half("data: {\"choi\n\n".into()), Unavailable, "sent a reply that cannot be read"),
        (pieces([r#"[{"error": {"code": 400, "message": "boom"}}]"#]), Rejected, "reported an error: boom"),
        (pieces([DONE]), Unavailable, "sent no reply"),
        (pieces(["{}"]), Unavailable, "sent no reply"),
        (pieces([""]), Unavailable, "sent an empty body"),
        (pieces(["<html>"]), Unavailable, "sent a web page"),
        (pieces([&b"data: \xff\n\n"[..]]), Unavailable, "sent a reply that cannot be read"),
    ];
    for (answer, kind, words) in cases {
        let failure = read(answer).await.unwrap_err();
        assert!(failure.kind == kind && failure.message.contains(words), "{failure:?} lacks {words:?}");
    }
}

#[tokio::test]
async fn a_retry_after_output_needs_the_draft_to_be_retracted() {
    let request = request(vec![user("Hi")]);
    let (unwatched, watched) = (Page::default(), Page { is_watched: true, ..Page::default() });

    let server = retrying([pieces([half_a_reply()]), says("Whole")]).await;
    assert_eq!(server.model().reply(&request, &unwatched).await.unwrap().text, "Whole");
    assert_eq!(*unwatched.text.lock(), "Whole");

    let server = retrying([refusal(500, "before any output"), pieces([half_a_reply()]), says("Whole")]).await;
    assert!(server.model().reply(&request, &watched).await.is_err());
    assert_eq!((server.bodies().len(), watched.text.lock().as_str()), (2, "Hal"));
}

#[tokio::test]
async fn silence_ends_an_attempt_before_or_during_the_reply() {
    let mut server = Server::start([endless(half_a_reply(), "")]).await;
    server.settings.idle_timeout = Duration::from_millis(200);
    assert_eq!(server.greet().await.unwrap_err().message, "the provider `local` was silent for 200ms");

    let never_accepts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    server.settings.base_url.set_port(Some(never_accepts.local_addr().unwrap().port())).unwrap();
    assert_eq!(server.greet().await.unwrap_err().message, "the provider `local` was silent for 200ms");
}

#[tokio::test]
async fn keep_alives_cannot_prolong_an_attempt_for_ever() {
    let mut server = Server::start([endless(half_a_reply(), ": thinking\n\n")]).await;
    server.settings.timeout = Duration::from_millis(200);
    assert_eq!(server.greet().await.unwrap_err().message, "the provider `local` did not finish within 200ms");
}

#[tokio::test]
async fn nothing_that_a_provider_sends_grows_without_limit() {
    let filler = "x".repeat(1 << 20);
    let calls: Vec<_> = (0..1025).map(|index| json!({"index": index, "function": {"name": "pay"}})).collect();
    let cases = [
        (endless("data: ".into(), filler.clone()), "an event of more than 16 MiB"),
        (endless("{\"".into(), filler.clone()), "a body of more than 16 MiB"),
        (endless(half_a_reply(), chunk(json!({"content": filler}), None)), "a reply of more than 16 MiB"),
        (deltas([json!({"tool_calls": calls})]), "more than 1024 calls in one reply"),
    ];
    for (answer, words) in cases {
        let server = retrying([answer]).await;
        assert_eq!(server.greet().await.unwrap_err().message, format!("the provider `local` sent {words}"));
    }
}

#[tokio::test]
async fn a_failure_message_is_one_short_line_without_secrets() {
    let echo = format!("{KEY}\n\x1b[2J pass word pass%20word query-token {}", "é".repeat(5000));
    let mut server = Server::start([refusal(400, &echo), refusal(401, "wrong key sk-ve****cret")]).await;
    server.settings.api_key = Some(KEY.into());
    server.settings.base_url.set_password(Some("pass word")).unwrap();
    server.settings.base_url.set_query(Some("token=query-token"));

    let message = server.greet().await.unwrap_err().message;
    let start = "the provider `local` answered 400 Bad Request: [hidden]  [2J [hidden] [hidden] [hidden] éé";
    assert!(
        message.starts_with(start) && message.ends_with("é…") && message.chars().count() < 700,
        "{message}"
    );
    let message = server.greet().await.unwrap_err().message;
    assert_eq!(message, "the provider `local` answered 401 Unauthorized: check its API key");

    let seen = &server.seen.lock()[0];
    assert_eq!(seen.uri, "/v1/chat/completions?token=query-token");
    assert_eq!(Vec::from_iter(seen.headers.get_all("authorization")), [&format!("Bearer {KEY}")]);
}

#[tokio::test]
async fn a_provider_that_is_down_is_reported_without_its_url() {
    // Bound but not listening, so that the port refuses connections and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut server = Server::start([]).await;
    server.settings.base_url = format!("http://{}/secret", socket.local_addr().unwrap()).parse().unwrap();
    let message = server.greet().await.unwrap_err().message;
    assert!(
        message.starts_with("the provider `local` did not answer: ") && !message.contains("secret"),
        "{message}"
    );
}
