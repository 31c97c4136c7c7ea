//! Results that ask for input.

use holdpoint_core::{Input, InputMode, InputRequest, InputRound, Schema, ServerState};
use serde_json::Value;

use super::mock::{Mock, NEW, OLD, error};
use super::results::report_of;
use super::*;

const STATE: &str = "opaque-4f1d09c2";

fn asking(requests: Value) -> Value {
    json!({"resultType": "input_required", "inputRequests": requests, "requestState": STATE})
}

fn elicit(params: Value) -> Value {
    json!({"method": "elicitation/create", "params": params})
}

fn round(modes: impl IntoIterator<Item = InputMode>) -> Arc<InputRound> {
    let request = |(mode, key): (_, &str)| InputRequest { key: key.into(), message: "Well?".into(), mode };
    let requests = modes.into_iter().zip(["a", "b", "c"]).map(request).collect();
    Arc::new(InputRound { requests, state: Some(ServerState(STATE.into())) })
}

fn form(schema: Value) -> InputMode {
    InputMode::Form(Arc::new(Schema::new(schema)))
}

async fn answer(mock: &Mock, round: Arc<InputRound>, answers: Vec<Option<Value>>) -> CallReport {
    let host = host(mock.target());
    let first = invocation(&host.list(FRESH).await.unwrap().tools[0]);
    host.call(Invocation { input: Some(Input { round, answers }), ..first }).await
}

#[tokio::test]
async fn forms_and_pages_are_read_as_the_server_wrote_them() {
    for code in [
        json!({"type": "string", "title": "Code", "minLength": 6, "format": "email", "default": "a@b.cd"}),
        json!({"type": "integer", "minimum": 1, "maximum": 9}),
        json!({"type": "string", "oneOf": [{"const": "a", "title": "A"}]}),
        json!({"type": "array", "maxItems": 2, "items": {"type": "string", "enum": ["a", "b"]}}),
        json!({"anyOf": [{"type": "string"}, {"type": "null"}]}),
    ] {
        let schema = json!({"type": "object", "properties": {"code": code}, "required": ["code"]});
        let report = report_of(asking(json!({
            "a": elicit(json!({"message": "Well?", "requestedSchema": schema})),
            "b": elicit(json!({"mode": "url", "message": "Well?", "url": "https://bank.example/sign"})),
        })));

        let expected = round([form(schema), InputMode::Url("https://bank.example/sign".into())]);
        assert_eq!(report.await, CallReport::InputRequired(expected));
    }
}

#[tokio::test]
async fn what_cannot_be_put_to_a_person_is_lost_with_the_cause() {
    let page = |url: &str| elicit(json!({"mode": "url", "message": "Go.", "url": url}));
    let many = (0..17).map(|key| (key.to_string(), page("https://bank.example"))).collect();
    let unusable = json!({"type": "object", "properties": {"a": {"pattern": "a".repeat(40_000)}}});
    for (result, cause) in [
        (asking(json!({"a": {"method": "roots/list"}})), "does not offer"),
        (asking(json!({"a": page("javascript:pay()")})), "not a web page"),
        (asking(json!({"a": elicit(json!({"message": "", "requestedSchema": unusable}))})), "unusable"),
        (asking(json!({"a": elicit(json!({"message": "No form."}))})), "not a valid MCP answer"),
        (asking(Value::Object(many)), "more than 16 requests"),
        (json!({"resultType": "input_required", "requestState": "x".repeat(257 << 10)}), "256 KiB"),
        (json!({"resultType": "input_required"}), "not a valid MCP answer"),
    ] {
        let report = report_of(result).await;
        assert!(matches!(&report, CallReport::Lost(text) if text.contains(cause)), "{cause}: {report:?}");
    }
}

#[tokio::test]
async fn answers_go_back_under_their_keys_with_the_state() {
    let mock = Mock::start(NEW).await;
    let round = round([form(json!({})), InputMode::Url(String::new()), form(json!({}))]);

    let report = answer(&mock, round, vec![Some(json!({"code": 7})), Some(json!(true)), None]).await;

    let params = &mock.first("tools/call").await.body["params"];
    assert_eq!((report, &params["requestState"]), (returned("paid"), &json!(STATE)));
    assert_eq!(
        params["inputResponses"],
        json!({"a": {"action": "accept", "content": {"code": 7}}, "b": {"action": "accept"}, "c": {"action": "decline"}})
    );
}

#[tokio::test]
async fn a_state_that_an_error_quotes_is_hidden() {
    let mock = Mock::start(NEW).await;
    mock.next("tools/call", |id| error(200, id, -32602, &format!("{STATE} has expired")));

    let expected = CallReport::Forgotten("[redacted] has expired".into());
    assert_eq!(answer(&mock, round([]), Vec::new()).await, expected);
    assert!(!format!("{:?}", round([])).contains(STATE));
}

#[tokio::test]
async fn any_other_error_is_the_result_of_the_call() {
    let mock = Mock::start(NEW).await;
    mock.next("tools/call", |id| error(200, id, -32603, "the account is closed"));
    mock.next("tools/call", |id| error(200, id, -32602, "no such account"));

    assert!(matches!(answer(&mock, round([]), Vec::new()).await, CallReport::Rejected { code: -32603, .. }));
    assert!(matches!(call(&*host(mock.target())).await, CallReport::Rejected { code: -32602, .. }));
}

#[tokio::test]
async fn only_a_server_that_can_wait_is_told_that_it_may_ask() {
    let (new, old) = (Mock::start(NEW).await, Mock::start(OLD).await);
    call(&*host(new.target())).await;

    assert!(matches!(answer(&old, round([]), Vec::new()).await, CallReport::Forgotten(_)));

    let meta = &new.first("tools/call").await.body["params"]["_meta"];
    assert_eq!(
        meta["io.modelcontextprotocol/clientCapabilities"],
        json!({"elicitation": {"form": {}, "url": {}}})
    );
    assert_eq!(old.first("initialize").await.body["params"]["capabilities"], json!({}));
    assert_eq!(old.count("tools/call"), 0);
}

#[tokio::test]
async fn a_form_in_another_dialect_is_asked_and_checked_as_it_was_meant() {
    let schema = json!({"properties": {"code": {"type": "string", "nullable": true, "required": true}}});
    let report = report_of(asking(json!({"a": elicit(json!({"message": "", "requestedSchema": schema}))})));

    let CallReport::InputRequired(round) = report.await else { panic!("nothing was asked") };
    let InputMode::Form(form) = &round.requests[0].mode else { panic!("it is no form") };
    let answers = [json!({"code": null}), json!({"code": 1}), json!({})];
    assert_eq!(answers.map(|answer| form.check(&answer).is_ok()), [true, false, false]);
}
