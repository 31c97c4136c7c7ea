//! Revisions, sessions, and when a call is sent again.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use futures_util::stream;
use serde_json::Value;

use super::mock::{Mock, NEW, OLD, error, event, event_stream, plain, success, text};
use super::*;
use crate::tools::mcp::pool::Pool;

type Reply = fn(&Value) -> Response;

/// What comes of a call whose first reply is this, and how often the call was sent.
async fn answered(
    revision: &'static str,
    reply: impl FnOnce(&Value) -> Response + Send + 'static,
) -> (CallReport, usize) {
    let mock = Mock::start(revision).await;
    mock.next("tools/call", reply);
    (call(&*host(mock.target())).await, mock.count("tools/call"))
}

#[tokio::test]
async fn every_revision_is_spoken() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", NEW] {
        let mock = Mock::start(revision).await;
        let target = mock.target_with("", &[("mcp-protocol-version", "1999-01-01")]);

        assert_eq!(call(&*host(target)).await, returned("paid"));

        let sent = mock.first("tools/call").await;
        assert_eq!(sent.headers.get_all("mcp-protocol-version").iter().collect::<Vec<_>>(), [revision]);
        assert_eq!(sent.body["params"]["arguments"], json!({"to": "ann"}));
        assert_eq!(mock.count("initialize"), usize::from(revision != NEW));
    }
}

#[tokio::test]
async fn an_old_server_may_turn_the_probe_down_in_any_way() {
    let refusals: [Reply; 5] = [
        |id| error(200, id, -32601, "Method not found"),
        |_| plain(404, "<html>"),
        |_| plain(500, ""),
        |_| plain(202, ""),
        |id| event(id, json!({})),
    ];
    for refusal in refusals {
        let mock = Mock::start(OLD).await;
        mock.next("server/discover", refusal);
        assert_eq!(call(&*host(mock.target())).await, returned("paid"));
    }
}

#[tokio::test]
async fn a_marked_argument_is_copied_to_a_header() {
    let mock = Mock::start(NEW).await;
    mock.state().tools[0]["inputSchema"]["properties"] =
        json!({"to": {"type": "string", "x-mcp-header": "To"}});

    call(&*host(mock.target())).await;

    assert_eq!(mock.first("tools/call").await.headers["mcp-param-to"], "ann");
}

#[tokio::test]
async fn a_marked_argument_that_is_null_gets_no_header() {
    let mock = Mock::start(NEW).await;
    mock.state().tools[0]["inputSchema"]["properties"] =
        json!({"to": {"type": "string", "x-mcp-header": "To"}});
    let host = host(mock.target());
    let mut invocation = invocation(&host.list(FRESH).await.unwrap().tools[0]);
    invocation.arguments["to"] = Value::Null;

    assert_eq!(host.call(invocation).await, returned("paid"));
    assert_eq!(mock.first("tools/call").await.headers.get("mcp-param-to"), None);
}

#[tokio::test]
async fn calls_share_a_connection_and_cost_one_request_each() {
    let (mock, pool) = (Mock::start(NEW).await, Pool::new().unwrap());
    for _ in 0..20 {
        assert_eq!(call(&*pool.host("tenant", &mock.target())).await, returned("paid"));
    }

    assert_eq!(["server/discover", "tools/list", "tools/call"].map(|method| mock.count(method)), [1, 1, 20]);
    assert_eq!(mock.state().connections, 1);
}

#[tokio::test]
async fn an_expired_session_is_renewed_once_for_all_its_calls() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    mock.state().session += 1;

    assert_eq!(join_all((0..8).map(|_| call(&*host))).await, vec![returned("paid"); 8]);

    let session = mock.state().session.to_string();
    let ran = mock.seen("tools/call").into_iter().filter(|sent| sent.headers["mcp-session-id"] == session);
    assert_eq!((ran.count(), mock.count("initialize")), (8, 2));
}

#[tokio::test]
async fn a_call_is_resent_if_the_refusal_shows_that_its_session_is_gone() {
    let refusals: [Reply; 5] = [
        |_| plain(404, ""),
        |id| error(404, id, -32001, "Session not found"),
        |_| error(400, &Value::Null, -32000, "Bad Request: No valid session ID provided"),
        |_| plain(400, "Bad Request: Server not initialized"),
        |id| error(200, id, -32602, "Received request before initialization was complete"),
    ];
    for refusal in refusals {
        assert_eq!(answered(OLD, refusal).await, (returned("paid"), 2));
    }
}

#[tokio::test]
async fn a_call_is_resent_only_once() {
    let mock = Mock::start(OLD).await;
    (0..3).for_each(|_| mock.next("tools/call", |_| plain(404, "")));

    assert!(matches!(call(&*host(mock.target())).await, CallReport::NotRun(_)));
    assert_eq!(mock.count("tools/call"), 2);
}

#[tokio::test]
async fn a_call_is_not_resent_to_a_tool_that_changed_with_the_session() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    mock.state().session += 1;
    mock.state().tools[0]["inputSchema"]["required"] = json!(["currency"]);

    assert_eq!(call(&*host).await, CallReport::NotRun("the server has changed the tool's schema".into()));
    assert_eq!(mock.count("tools/call"), 1);
}

#[tokio::test]
async fn an_expiry_in_unknown_words_loses_only_the_first_call() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    mock.next("tools/call", |_| plain(400, "who are you?"));
    mock.next("tools/list", |_| plain(400, "who are you?"));

    assert!(matches!(call(&*host).await, CallReport::Lost(_)));
    assert_eq!(call(&*host).await, returned("paid"));
    assert_eq!(mock.count("initialize"), 2);
}

#[tokio::test]
async fn a_call_that_may_have_run_is_lost_and_not_resent() {
    let replies: [Reply; 14] = [
        |_| plain(202, ""),
        |_| plain(200, "<html>"),
        |_| plain(302, ""),
        |_| plain(303, ""),
        |_| plain(400, "upstream said: Bad Request: Missing session ID"),
        |_| plain(408, ""),
        |_| plain(503, "Session not found"),
        |id| error(500, id, -32603, "Internal error"),
        |_| error(200, &Value::Null, -32603, "Internal error"),
        |_| axum::Json(success(&json!("another"), text("paid"))).into_response(),
        |_| event_stream(""),
        |_| event_stream("data: not JSON\n\n"),
        |_| event_stream("id: 1\nretry: 1\ndata:\n\n"),
        |_| Body::from_stream(stream::iter([Ok("{"), Err(std::io::Error::other("broken"))])).into_response(),
    ];
    for revision in [OLD, NEW] {
        for (index, reply) in replies.into_iter().enumerate() {
            let outcome = answered(revision, reply).await;
            assert!(matches!(outcome, (CallReport::Lost(_), 1)), "{revision}, reply {index}: {outcome:?}");
        }
    }
}

#[tokio::test]
async fn a_call_that_was_turned_away_did_not_run_and_is_not_resent() {
    for status in [301, 307, 308, 403, 404, 413, 429] {
        let outcome = answered(NEW, move |_| plain(status, "")).await;
        let names_status = |cause: &str| cause.contains(&status.to_string());
        assert!(matches!(&outcome, (CallReport::NotRun(cause), 1) if names_status(cause)), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_call_to_a_server_that_has_stopped_did_not_run() {
    let mock = Mock::start(NEW).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    mock.stop().await;

    assert!(matches!(call(&*host).await, CallReport::NotRun(cause) if cause.contains("could not connect")));
}

#[tokio::test]
async fn an_error_that_answers_the_call_is_a_rejection_whatever_its_status() {
    for status in [200, 400, 401, 403, 404] {
        let outcome = answered(OLD, move |id| error(status, id, -32602, "no such account")).await;
        assert_eq!(outcome, (CallReport::Rejected { code: -32602, message: "no such account".into() }, 1));
    }
}

#[tokio::test]
async fn a_broken_stream_is_resumed_without_sending_the_call_again() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    mock.first("GET").await;
    mock.next("tools/call", |_| event_stream("id: seven\nretry: 1\ndata:\n\n"));
    let resumed = mock.next_stream("GET");

    let (report, _) = tokio::join!(call(&*host), async {
        resumed.send(success(&mock.first("tools/call").await.body["id"], text("paid late"))).unwrap();
    });

    assert_eq!((report, mock.count("tools/call")), (returned("paid late"), 1));
    assert_eq!(mock.seen("GET")[1].headers["last-event-id"], "seven");
}

#[tokio::test]
async fn slow_calls_do_not_hold_up_another() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    let silence = || Body::from_stream(stream::pending::<std::io::Result<String>>()).into_response();
    (0..40).for_each(|_| mock.next("tools/call", move |_| silence()));

    tokio::select! {
        reports = join_all((0..40).map(|_| call(&*host))) => panic!("the slow calls ended: {reports:?}"),
        report = async {
            eventually(async || mock.count("tools/call") == 40).await;
            call(&*host).await
        } => assert_eq!(report, returned("paid")),
    }
}

#[tokio::test]
async fn the_server_is_told_when_a_caller_stops_waiting() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());
    let _silent = mock.next_stream("tools/call");

    let sent = tokio::select! {
        report = call(&*host) => panic!("the call ended: {report:?}"),
        sent = mock.first("tools/call") => sent,
    };

    assert_eq!(mock.first("notifications/cancelled").await.body["params"]["requestId"], sent.body["id"]);
}

#[tokio::test]
async fn closing_the_pool_loses_running_calls_ends_sessions_and_starts_no_more() {
    let (mock, pool) = (Mock::start(OLD).await, Pool::new().unwrap());
    let host = pool.host("tenant", &mock.target());
    let _silent = mock.next_stream("tools/call");

    let (report, ()) = tokio::join!(call(&*host), async {
        mock.first("tools/call").await;
        pool.close().await;
    });

    assert!(matches!(report, CallReport::Lost(_)), "{report:?}");
    assert_eq!(mock.count("DELETE"), 1);
    for host in [host, pool.host("tenant", &mock.target_with("?another", &[]))] {
        assert_eq!(list_error(&*host).await, "Holdpoint is shutting down");
    }
}

#[tokio::test]
async fn progress_reaches_its_own_call_cut_and_without_credentials() {
    let mock = Mock::start(NEW).await;
    let host = host(mock.target_with("", &[("x-api-key", "s3cret-5b1e07d2c4")]));
    let stream = mock.next_stream("tools/call");
    let (sink, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let progress = Arc::new(move |progress| sink.send(progress).unwrap());
    let invocation = Invocation { progress, ..invocation(&host.list(FRESH).await.unwrap().tools[0]) };

    let (_, first) = tokio::join!(host.call(invocation), async {
        let sent = mock.first("tools/call").await.body;
        let words = format!("s3cret-5b1e07d2c4 {}", "é".repeat(1000));
        for (token, progress) in [(&json!("another"), 9), (&sent["params"]["_meta"]["progressToken"], 1)] {
            let params = json!({"progressToken": token, "progress": progress, "message": words});
            stream
                .send(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))
                .unwrap();
        }
        let first = heard.recv().await.unwrap();
        stream.send(success(&sent["id"], text("paid"))).unwrap();
        first
    });

    assert_eq!((first.progress, first.message), (1.0, Some(format!("[redacted] {}", "é".repeat(244)))));
    assert_eq!(heard.recv().await, None);
}
