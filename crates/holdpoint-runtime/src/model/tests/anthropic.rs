//! The Messages API.

use holdpoint_core::{CutOff, Usage};

use super::*;
use crate::config::Api::Anthropic;

fn start(index: u32, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn delta(index: u32, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

fn call(index: u32, id: &str) -> Value {
    start(index, json!({"type": "tool_use", "id": id, "name": "pay", "input": {}}))
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn thinking(text: &str, signature: &str) -> Value {
    json!({"type": "thinking", "thinking": text, "signature": signature})
}

async fn message(
    content: impl IntoIterator<Item = Value>,
    reason: &str,
) -> Result<ModelOutput, ModelFailure> {
    let usage = json!({"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300});
    let first = json!({"type": "message_start", "message": {"content": [], "usage": usage}});
    let usage =
        json!({"input_tokens": null, "output_tokens": 9, "output_tokens_details": {"thinking_tokens": 4}});
    let last = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage});
    read_in(Anthropic, events([first].into_iter().chain(content).chain([last]))).await
}

#[tokio::test]
async fn blocks_go_back_whole_and_in_order_and_only_to_their_maker() {
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let stream = [
        start(0, thinking("", "")),
        delta(0, json!({"thinking": "H"})),
        delta(0, json!({"thinking": "m"})),
        delta(0, json!({"signature": "one"})),
        start(1, text("Pay")),
        delta(1, json!({"text": "ing"})),
        call(2, "a"),
        start(3, redacted.clone()),
        delta(2, json!({"partial_json": "{\"to\": 1}"})),
        start(4, thinking("", "")),
        delta(4, json!({"signature": "two"})),
        start(5, text("\n")),
        call(6, "b"),
    ];
    let output = message(stream, "tool_use").await.unwrap();
    assert_eq!((&*output.reasoning, &*output.text), ("Hm", "Paying\n"));
    assert_eq!(output.usage, Some(Usage { input: 321, output: 9, cached: Some(300), reasoning: Some(4) }));

    let asked =
        |provider| request(vec![user("Hi"), stored(provider, output.clone(), &ToolOutput::error("no"))]);
    let used = |id, input| json!({"type": "tool_use", "id": id, "name": "pay", "input": input});
    let (a, b) = (used("a", json!({"to": 1})), used("b", json!({})));
    let result =
        |id| json!({"type": "tool_result", "tool_use_id": id, "content": [text("no")], "is_error": true});
    assert_eq!(
        sent_in(Anthropic, &asked("local")).await["messages"],
        json!([
            {"role": "user", "content": [text("Hi")]},
            {"role": "assistant", "content": [thinking("Hm", "one"), text("Paying"), a, redacted, thinking("", "two"), b]},
            {"role": "user", "content": [result("a"), result("b")]},
        ])
    );
    for foreign in [asked("other"), with_agent(asked("local"), |agent| agent.model = "large".into())] {
        assert_eq!(
            sent_in(Anthropic, &foreign).await["messages"][1]["content"],
            json!([text("Paying\n"), a, b])
        );
    }
    for api in [Api::Chat, Api::Responses] {
        assert!(!sent_in(api, &asked("local")).await.to_string().contains("thinking"));
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_does_not_pass_for_one_without_arguments() {
    for (reason, cut_off) in [("max_tokens", CutOff::MaxOutputTokens), ("refusal", CutOff::ContentFilter)] {
        let stream = [call(0, "a"), delta(0, json!({"partial_json": r#"{"n":1}"#})), call(1, "b")];
        let output = message(stream, reason).await.unwrap();
        assert_eq!((call_lines(&output), output.cut_off), (vec![r#"a pay{"n":1}"#.into()], Some(cut_off)));
    }
}

#[tokio::test]
async fn arguments_that_belong_to_no_call_fail_the_attempt() {
    for index in [0, 2] {
        let stream = [start(0, text("")), call(1, "a"), delta(index, json!({"partial_json": "0"}))];
        assert!(message(stream, "tool_use").await.unwrap_err().message.contains("cannot be read"));
    }
}

#[tokio::test]
async fn a_history_is_fitted_to_the_rules_for_roles_and_blank_text() {
    let answer = ModelOutput { text: "Bye".into(), ..ModelOutput::default() };
    let none = ToolOutput::default();
    let history = vec![
        system("A"),
        user(" "),
        stored("other", payments(&["pay:0"]), &none),
        system("B"),
        stored("other", answer, &none),
    ];
    let body = sent_in(Anthropic, &request(history)).await;
    let result = json!({"type": "tool_result", "tool_use_id": "c00000001", "content": [text("(empty)")], "is_error": false});
    assert_eq!(body["system"], "A");
    assert_eq!(
        body["messages"],
        json!([
            {"role": "user", "content": [text("(empty)")]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c00000001", "name": "pay", "input": {}}]},
            {"role": "user", "content": [result, text("<system>\nB\n</system>")]},
            {"role": "assistant", "content": [text("Bye")]},
            {"role": "user", "content": [text("Continue.")]},
        ])
    );
}

#[tokio::test]
async fn images_and_pdfs_are_blocks_in_prompts_and_in_results() {
    let inline = |media_type, data| json!({"type": "base64", "media_type": media_type, "data": data});
    let image = json!({"type": "image", "source": inline("image/png", "AAAA")});
    let messages = &sent_in(Anthropic, &with_media()).await["messages"];
    assert_eq!(
        messages[0]["content"],
        json!([
            image,
            {"type": "document", "title": "a.pdf", "source": inline("application/pdf", "JVBERi0x")},
            {"type": "document", "title": "b.pdf", "source": {"type": "url", "url": "https://b/b"}},
            text("<file name=\"c.txt\">\nHi\n</file>\n[the file \"d.zip\", which cannot be shown here]"),
        ])
    );
    assert_eq!(messages[2]["content"][0]["content"], json!([text("Look"), image]));
}

#[tokio::test]
async fn every_tool_choice_has_its_form() {
    for (tool_choice, parallel, expected) in [
        (ToolChoice::Auto, None, Value::Null),
        (ToolChoice::Auto, Some(false), json!({"type": "auto", "disable_parallel_tool_use": true})),
        (ToolChoice::None, Some(false), json!({"type": "none"})),
        (ToolChoice::Required, Some(true), json!({"type": "any"})),
        (ToolChoice::Tool("bank_pay".into()), None, json!({"type": "tool", "name": "bank_pay"})),
    ] {
        let request = ModelRequest { tool_choice, ..with_tool(json!({})) };
        let request = with_agent(request, |agent| agent.settings.parallel_tool_calls = parallel);
        assert_eq!(sent_in(Anthropic, &request).await["tool_choice"], expected);
    }
}

#[tokio::test]
async fn an_older_model_gets_a_thinking_budget_where_it_can_use_one() {
    let plain =
        with_agent(with_tool(json!({})), |agent| agent.settings.reasoning_effort = Some("medium".into()));
    let requests = [
        plain.clone(),
        ModelRequest { tool_choice: ToolChoice::Required, ..plain.clone() },
        ModelRequest { history: vec![user("Hi"), paid("other", &["a"])], ..plain.clone() },
        with_agent(plain, |agent| agent.settings.max_output_tokens = Some(1024)),
    ];
    let problem = refusal(400, "adaptive thinking is not supported on this model");
    let server =
        Server::speaking(Anthropic, [problem].into_iter().chain((0..4).map(|_| says_in(Anthropic)))).await;
    let model = server.model();
    for request in requests {
        model.reply(&request, &Page::default()).await.unwrap();
    }
    assert_eq!(
        Value::from_iter(server.bodies().iter().map(|body| json!([body["thinking"], body["output_config"]]))),
        json!([
            [{"type": "adaptive", "display": "summarized"}, {"effort": "medium"}],
            [{"type": "enabled", "budget_tokens": 6000}, null],
            [null, null],
            [null, null],
            [null, null],
        ])
    );
}

#[tokio::test]
async fn a_schema_is_enforced_unless_that_would_rule_out_good_answers() {
    let object = |field: Value| json!({"type": "object", "properties": {"minimum": field}});
    let mut closed = object(json!({"anyOf": [{"type": "integer"}]}));
    closed["additionalProperties"] = false.into();
    for (schema, enforced) in [
        (object(json!({"oneOf": [{"type": "integer", "minimum": 1}]})), closed),
        (object(json!({})), Value::Null),
        (object(json!({"type": "object"})), Value::Null),
    ] {
        let format = OutputFormat::JsonSchema { name: "n".into(), schema: schema.clone(), strict: None };
        let request = with_agent(request(vec![user("Hi")]), |agent| agent.settings.format = Some(format));
        let body = sent_in(Anthropic, &request).await;
        assert_eq!(body["output_config"]["format"]["schema"], enforced);
        assert!(body["system"].as_str().unwrap().ends_with(&schema.to_string()));
    }
}
