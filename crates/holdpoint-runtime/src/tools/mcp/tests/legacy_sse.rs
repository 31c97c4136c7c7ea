//! The HTTP+SSE transport.

use serde_json::Value;

use super::mock::{Mock, OLD, event_stream, plain};
use super::*;

/// What comes of a call that is accepted, if the server then puts this on the stream and closes it.
async fn after_accepting(frames: impl FnOnce(&Value) -> String) -> CallReport {
    let mock = Mock::start_legacy_sse().await;
    mock.next("tools/call", |_| plain(202, ""));
    let host = host(mock.target());

    let (report, ()) = tokio::join!(call(&*host), async {
        let frames = frames(&mock.first("tools/call").await.body["id"]);
        mock.state().stream.take().unwrap().send(frames).unwrap();
    });

    assert_eq!(mock.count("tools/call"), 1);
    report
}

#[tokio::test]
async fn it_is_chosen_when_a_post_is_turned_down_or_opens_the_stream() {
    let refusals =
        [|| plain(405, ""), || plain(404, "<html>"), || event_stream("event: endpoint\ndata: /\n\n")];
    for refusal in refusals {
        let mock = Mock::start_legacy_sse().await;
        mock.next("server/discover", move |_| refusal());
        mock.next("initialize", move |_| refusal());

        assert_eq!(call(&*host(mock.target_with("", &[("x-team", "billing")]))).await, returned("paid"));

        for method in ["GET", "tools/call"] {
            assert_eq!(mock.first(method).await.headers["x-team"], "billing");
        }
    }
}

#[tokio::test]
async fn a_server_with_neither_transport_is_reported_by_its_answer_to_the_post() {
    let mock = Mock::start(OLD).await;
    mock.next("initialize", |_| plain(404, "no such page"));

    assert!(list_error(&*host(mock.target())).await.ends_with("HTTP 404 Not Found: no such page"));
}

#[tokio::test]
async fn messages_go_to_no_other_origin() {
    let (mock, other) = (Mock::start_legacy_sse().await, Mock::start(OLD).await);
    mock.state().post_to = Some(format!("http://{}/messages", other.address));

    assert!(list_error(&*host(mock.target())).await.contains("another scheme, host or port"));
    assert_eq!(other.state().connections, 0);
}

#[tokio::test]
async fn a_call_is_resent_only_if_its_session_is_refused() {
    for (status, words, sent) in
        [(404, "Could not find session", 2), (400, "No transport found for sessionId", 2), (500, "", 1)]
    {
        let mock = Mock::start_legacy_sse().await;
        mock.next("tools/call", move |_| plain(status, words));

        let report = call(&*host(mock.target())).await;

        assert_eq!((mock.count("tools/call"), mock.count("GET")), (sent, sent));
        assert!(if sent == 2 { report == returned("paid") } else { matches!(report, CallReport::Lost(_)) });
    }
}

#[tokio::test]
async fn a_call_without_a_readable_answer_is_lost_with_the_cause() {
    let lost = |cause: &str| CallReport::Lost(cause.into());

    assert_eq!(
        after_accepting(|_| "data: not JSON\n\n".into()).await,
        lost("the connection ended without a readable answer")
    );
    assert_eq!(
        after_accepting(|id| format!("data: {}\n\n", json!({"id": id, "status": "paid"}))).await,
        lost("the reply is not a valid MCP answer to the request")
    );
    assert_eq!(
        after_accepting(|_| format!("data: {}", "x".repeat(17 << 20))).await,
        lost("the reply is larger than 16 MiB")
    );
}
