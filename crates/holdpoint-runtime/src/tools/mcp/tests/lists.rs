//! Paging, caching and unusable tools.

use futures_util::future::join_all;
use serde_json::Value;

use super::mock::{Mock, NEW, OLD, event, plain, success, tool};
use super::*;
use crate::tools::mcp::pool::Pool;

async fn paged(pages: impl IntoIterator<Item = Value>) -> (Mock, Arc<Server>) {
    let mock = Mock::start(NEW).await;
    pages.into_iter().for_each(|page| mock.next_result("tools/list", page));
    let host = host(mock.target());
    (mock, host)
}

fn page(name: &str, next: impl Into<Value>) -> Value {
    json!({"tools": [tool(name)], "nextCursor": next.into()})
}

fn list_changed(meta: &Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": {"_meta": meta}})
}

#[tokio::test]
async fn every_page_is_read() {
    let (mock, host) = paged([page("a", "two"), page("b", ""), page("c", Value::Null)]).await;

    assert_eq!(names(&host.list(FRESH).await.unwrap()), ["a", "b", "c"]);
    let cursors = mock.seen("tools/list").into_iter().map(|sent| sent.body["params"]["cursor"].clone());
    assert_eq!(cursors.collect::<Value>(), json!([null, "two", ""]));
}

#[tokio::test]
async fn a_cursor_that_comes_round_again_ends_the_list() {
    let (mock, host) = paged([page("a", "x"), page("b", "y"), page("a", "x"), page("b", "y")]).await;

    assert_eq!(names(&host.list(FRESH).await.unwrap()), ["a", "b"]);
    assert_eq!(mock.count("tools/list"), 3);
}

#[tokio::test]
async fn a_list_over_a_limit_is_refused_whole() {
    let heavy = json!([{"name": "a", "description": "x".repeat(3 << 20)}]);
    for (tools, limit, pages) in
        [(json!([]), "100 pages", 100), (json!(vec![0; 6000]), "10000 entries", 2), (heavy, "8 MiB", 3)]
    {
        let (mock, host) =
            paged((0..=pages).map(|n| json!({"tools": tools, "nextCursor": n.to_string()}))).await;

        assert!(list_error(&*host).await.ends_with(&format!("the list of tools has more than {limit}")));
        assert_eq!(mock.count("tools/list"), pages);
    }
}

#[tokio::test]
async fn an_unusable_tool_is_left_out_and_spoils_no_other() {
    let with_schema = |name: &str, schema: Value| json!({"name": name, "inputSchema": schema});
    let result = json!({"resultType": "complete", "tools": [
        tool("good"),
        {"inputSchema": {}},
        {"name": "bare"},
        with_schema("scalar", json!({"type": "string"})),
        with_schema("dangling", json!({"$ref": "#/nowhere"})),
        tool("twin"),
        with_schema("twin", json!({"required": ["to"]})),
    ]});
    let mock = Mock::start(NEW).await;
    mock.next_result("tools/list", result.clone());
    mock.next("tools/list", |id| event(id, result));

    for _ in 0..2 {
        let listing = host(mock.target()).list(FRESH).await.unwrap();
        assert_eq!(names(&listing), ["good", "dangling"]);
        let left_out: Vec<_> = listing.left_out.iter().map(|(name, _)| name).collect();
        assert_eq!(left_out, ["#2", "bare", "scalar", "twin"]);
    }
}

#[tokio::test]
async fn annotations_too_deep_to_store_are_dropped() {
    let mock = Mock::start(OLD).await;
    mock.state().tools[0]["annotations"] = (0..100).fold(json!(1), |inner, _| json!({"a": inner}));

    assert_eq!(host(mock.target()).list(FRESH).await.unwrap().tools[0].annotations, None);
}

#[tokio::test]
async fn a_list_is_fetched_again_only_when_it_is_too_old_and_keeps_its_unchanged_tools() {
    for revision in [OLD, NEW] {
        let mock = Mock::start(revision).await;
        let host = host(mock.target());
        let first = host.list(FRESH).await.unwrap();
        assert!(Arc::ptr_eq(&first, &host.list(FRESH).await.unwrap()));
        mock.state().tools.insert(0, tool("refund"));

        assert_eq!(names(&host.list(Duration::from_secs(3600)).await.unwrap()), ["pay"]);
        let second = host.list(FRESH).await.unwrap();

        assert_eq!(names(&second), ["refund", "pay"]);
        assert!(Arc::ptr_eq(&first.tools[0], &second.tools[1]));
        assert_eq!(mock.count("tools/list"), 3);
    }
}

#[tokio::test]
async fn concurrent_callers_share_one_fetch() {
    let mock = Mock::start(OLD).await;
    let host = host(mock.target());

    for listing in join_all((0..16).map(|_| host.list(FRESH))).await {
        assert_eq!(names(&listing.unwrap()), ["pay"]);
    }
    assert_eq!((mock.count("initialize"), mock.count("tools/list")), (1, 1));
}

#[tokio::test]
async fn a_fetch_that_began_too_early_does_not_count_as_fresh() {
    let mock = Mock::start(NEW).await;
    let host = host(mock.target());
    let slow = mock.next_stream("tools/list");

    let (early, late) = tokio::join!(host.list(FRESH), async {
        let answer = success(&mock.first("tools/list").await.body["id"], page("outdated", Value::Null));
        tokio::join!(biased; host.list(FRESH), async { slow.send(answer).unwrap() }).0
    });

    assert_eq!(names(&early.unwrap()), ["outdated"]);
    assert_eq!(names(&late.unwrap()), ["pay"]);
}

#[tokio::test]
async fn a_failed_refresh_is_an_error_and_not_the_old_list() {
    let mock = Mock::start(NEW).await;
    let host = host(mock.target());
    host.list(FRESH).await.unwrap();
    (0..2).for_each(|_| mock.next("tools/list", |_| plain(503, "")));

    assert!(list_error(&*host).await.contains("HTTP 503"));
    assert_eq!(names(&host.list(FRESH).await.unwrap()), ["pay"]);
}

#[tokio::test]
async fn lists_are_shared_only_between_equal_credentials() {
    let (mock, pool) = (Mock::start(NEW).await, Pool::new().unwrap());
    let (ann, bob, team) =
        (("authorization", "Bearer ann"), ("authorization", "Bearer bob"), ("x-team", "a"));
    let targets = [
        mock.target_with("", &[ann, team]),
        mock.target_with("", &[bob, team]),
        mock.target_with("?key=eve", &[]),
        mock.target(),
    ];
    for (target, name) in targets.iter().zip(["ann", "bob", "eve", "nobody"]) {
        mock.state().tools = vec![tool(name)];
        assert_eq!(names(&pool.host("tenant", target).list(CACHED).await.unwrap()), [name]);
    }

    assert_eq!(
        names(&pool.host("tenant", &mock.target_with("", &[team, ann])).list(CACHED).await.unwrap()),
        ["ann"]
    );
}

#[tokio::test]
async fn a_change_notice_from_an_old_server_ends_the_cached_list() {
    let mock = Mock::start(OLD).await;
    let (host, notices) = (host(mock.target()), mock.next_stream("GET"));
    host.list(FRESH).await.unwrap();

    mock.state().tools = vec![tool("refund")];
    notices.send(list_changed(&json!({}))).unwrap();

    eventually(async || names(&host.list(CACHED).await.unwrap()) == ["refund"]).await;
}

#[tokio::test]
async fn a_new_server_is_asked_for_change_notices() {
    let mock = Mock::start(NEW).await;
    mock.state().announces_changes = true;
    let (host, notices) = (host(mock.target()), mock.next_stream("subscriptions/listen"));
    let (_, meta) = tokio::join!(host.list(FRESH), async {
        let listen = mock.first("subscriptions/listen").await.body;
        let meta = json!({"io.modelcontextprotocol/subscriptionId": listen["id"]});
        let params = json!({"_meta": meta, "notifications": listen["params"]["notifications"]});
        let method = "notifications/subscriptions/acknowledged";
        notices.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).unwrap();
        meta
    });

    mock.state().tools = vec![tool("refund")];
    notices.send(list_changed(&meta)).unwrap();

    eventually(async || names(&host.list(CACHED).await.unwrap()) == ["refund"]).await;
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let short = Duration::from_millis(50);
    for (method, timeouts, cause) in [
        ("server/discover", Timeouts { connect: short, ..Timeouts::default() }, "finish the handshake"),
        ("tools/list", Timeouts { list: short, ..Timeouts::default() }, "list its tools"),
    ] {
        let mock = Mock::start(NEW).await;
        let _silent = mock.next_stream(method);

        let error = list_error(&*host_with(mock.target(), timeouts)).await;

        assert_eq!(error, format!("http://{}/mcp: the server did not {cause} within 50ms", mock.address));
    }
}

#[tokio::test]
async fn too_many_or_too_large_headers_are_refused() {
    let mock = Mock::start(NEW).await;
    for headers in [&[("x-many", "1"); 101][..], &[("x-large", &"1".repeat(64 << 10))]] {
        assert!(list_error(&*host(mock.target_with("", headers))).await.contains("the limit is 100 headers"));
    }
}
