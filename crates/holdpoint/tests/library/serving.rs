//! The library beside HTTP: its value behind the server's router, and its providers on a socket.

use axum::Router;
use axum::http::{HeaderMap, Version};
use axum::routing::post;
use holdpoint::testing::ScriptedModel;
use holdpoint::{Agent, Decision, ErrorKind, McpServer, Model, Outcome, Provider};
use serde_json::{Value, json};

use crate::fixture::{World, only_hold, pay_ann};

async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A GET, or a POST if there is a body.
async fn send(url: String, body: Option<Value>) -> Value {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(&body));
    request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}

#[tokio::test]
async fn a_rust_tool_is_on_the_wire_under_its_sets_name_and_the_library_decides_its_hold() {
    let world = World::new();
    let holdpoint = world.clerk(&ScriptedModel::from_fn(pay_ann), world.pay()).open().await.unwrap();
    let url = serve(holdpoint_server::router(holdpoint.clone())).await;

    let response =
        send(format!("{url}/v1/responses"), Some(json!({ "model": "clerk", "input": "Pay Ann." }))).await;
    let request = response["output"].as_array().unwrap().last().unwrap();
    assert_eq!([&request["type"], &request["server_label"]], ["mcp_approval_request", "bank"]);

    let id = request["id"].as_str().unwrap().replace("mcpr_", "hold_").parse().unwrap();
    assert_eq!(holdpoint.decide(id, Decision::approve()).await.unwrap().answer(), Some("Paid ann."));
    assert_eq!(
        send(format!("{url}/api/v1/holds/{id}"), None).await,
        json!(holdpoint.hold(id).await.unwrap())
    );
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn the_library_learns_what_was_decided_or_cancelled_over_http() {
    let world = World::new();
    let holdpoint = world.clerk(&ScriptedModel::from_fn(pay_ann), world.pay()).open().await.unwrap();
    let url = serve(holdpoint_server::router(holdpoint.clone())).await;
    let raise = async || only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    let (approved, cancelled) = (raise().await, raise().await);

    send(format!("{url}/api/v1/holds/{}/decision", approved.id()), Some(json!(Decision::approve()))).await;
    send(format!("{url}/api/v1/threads/{}/cancel", cancelled.thread()), Some(json!({}))).await;

    let outcome = holdpoint.resume(approved.thread()).await.unwrap();
    assert_eq!(outcome.answer(), Some("Paid ann."));
    assert_eq!(holdpoint.decide(approved.id(), Decision::approve()).await.unwrap(), outcome);
    assert!(matches!(holdpoint.resume(cancelled.thread()).await.unwrap(), Outcome::Cancelled { .. }));
    assert_eq!(
        holdpoint.decide(cancelled.id(), Decision::approve()).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn without_sign_in_the_router_takes_no_approval_through_a_proxy() {
    let world = World::new();
    let holdpoint = world.clerk(&ScriptedModel::from_fn(pay_ann), world.pay()).open().await.unwrap();
    let url = serve(holdpoint_server::router(holdpoint.clone())).await;
    let hold = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let approve =
        || client.post(format!("{url}/api/v1/holds/{}/decision", hold.id())).json(&Decision::approve());

    for request in [approve().version(Version::HTTP_10), approve().header("x-forwarded-for", "192.0.2.1")] {
        assert_eq!(request.send().await.unwrap().status(), 403);
    }

    assert_eq!(holdpoint.hold(hold.id()).await.unwrap(), hold);
    assert!(world.payments().is_empty());
}

#[tokio::test]
async fn a_provider_gets_its_key_and_the_models_settings() {
    let echo = async |headers: HeaderMap, axum::Json(body): axum::Json<Value>| {
        let text = format!(
            "{} {} {}",
            headers["authorization"].to_str().unwrap(),
            body["model"],
            body["temperature"]
        );
        let chunk =
            json!({ "choices": [{ "index": 0, "delta": { "content": text }, "finish_reason": "stop" }] });
        ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let url = serve(Router::new().route("/v1/chat/completions", post(echo))).await;
    let world = World::new();
    for provider in [Provider::chat(&url), Provider::preset("openrouter").base_url(format!("{url}/v1"))] {
        let builder = world.builder().provider("local", provider.api_key("sk-1\n"));
        let agent = Agent::new(Model::new("local/qwen3").temperature(0.5));
        let holdpoint = builder.agent("a", agent).open().await.unwrap();

        assert_eq!(holdpoint.run("a", "Hello.").await.unwrap().answer(), Some(r#"Bearer sk-1 "qwen3" 0.5"#));
        holdpoint.close().await;
    }
}

#[tokio::test]
async fn an_mcp_server_is_sent_its_headers_when_it_is_first_needed() {
    let world = World::new();
    let refuse = {
        let world = world.clone();
        async move |headers: HeaderMap| {
            world.note("headers", headers["x-team"].to_str().unwrap());
            axum::http::StatusCode::FORBIDDEN
        }
    };
    let url = serve(Router::new().fallback(refuse)).await;
    let builder = world.builder().provider("local", ScriptedModel::new([]));
    let builder = builder.mcp("bank", McpServer::http(url).header("X-Team", "billing"));
    let holdpoint = builder.agent("a", Agent::new("any").tools(["bank/*"])).open().await.unwrap();
    assert!(world.lines("headers").is_empty());

    assert_eq!(holdpoint.run("a", "Hello.").await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(world.lines("headers")[0], "billing");
}
