//! The Responses API.

use holdpoint_core::CutOff;

use super::*;
use crate::config::Api::Responses;

fn item(stage: &str, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "item": item})
}

fn delta(kind: &str, delta: &str) -> Value {
    json!({"type": format!("response.{kind}.delta"), "delta": delta})
}

fn call(id: &str, arguments: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "pay", "arguments": arguments})
}

fn reasoning(encrypted: Option<&str>) -> Value {
    json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": encrypted})
}

fn completed() -> Value {
    json!({"type": "response.completed", "response": {"output": []}})
}

async fn replayed(provider: &str, output: &ModelOutput) -> Value {
    let history = vec![stored(provider, output.clone(), &ToolOutput::text("paid"))];
    let mut input = sent_in(Responses, &request(history)).await["input"].take();
    let result = input.as_array_mut().unwrap().pop().unwrap();
    assert_eq!(result, json!({"type": "function_call_output", "call_id": "a", "output": "paid"}));
    input
}

#[tokio::test]
async fn finished_items_go_back_in_order_and_only_to_their_maker() {
    let content = json!([{"type": "output_text", "text": "Paying"}]);
    let message =
        json!({"type": "message", "id": "m", "role": "assistant", "phase": "commentary", "content": content});
    let part = json!({"type": "response.reasoning_summary_part.added"});
    let stream = [
        item("added", &reasoning(Some("sea"))),
        part.clone(),
        delta("reasoning_summary_text", "One"),
        part,
        delta("reasoning_summary_text", "Two"),
        item("done", &reasoning(Some("sealed"))),
        delta("output_text", "Pay"),
        item("done", &message),
        item("done", &call("a", "{}")),
        item("done", &call("a", "{}")),
        completed(),
    ];
    let output = read_in(Responses, events(stream)).await.unwrap();
    assert_eq!((&*output.reasoning, &*output.text), ("One\n\nTwo", "Paying"));
    assert_eq!(
        replayed("local", &output).await,
        json!([reasoning(Some("sealed")), message, call("a", "{}")])
    );
    assert_eq!(
        replayed("other", &output).await,
        json!([
            {"type": "message", "role": "assistant", "content": "Paying"},
            {"type": "function_call", "call_id": "a", "name": "pay", "arguments": "{}"},
        ])
    );
}

#[tokio::test]
async fn nothing_goes_back_that_refers_to_the_providers_storage() {
    let stream = [item("done", &reasoning(None)), item("done", &call("a", "{}")), completed()];
    let input = replayed("local", &read_in(Responses, events(stream)).await.unwrap()).await;
    assert_eq!(input, json!([{"type": "function_call", "call_id": "a", "name": "pay", "arguments": "{}"}]));
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_dropped_with_the_reasoning_that_led_to_it() {
    let items = [call("a", r#"{"n":1}"#), reasoning(Some("sealed")), call("b", "")];
    let response = json!({"output": items, "incomplete_details": {"reason": "max_output_tokens"}});
    let output = read_in(Responses, events([json!({"type": "response.incomplete", "response": response})]))
        .await
        .unwrap();
    assert_eq!(
        (call_lines(&output), output.cut_off),
        (vec![r#"a pay{"n":1}"#.into()], Some(CutOff::MaxOutputTokens))
    );
    assert_eq!(replayed("local", &output).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_call_that_is_begun_and_never_finished_fails_the_attempt() {
    let stream = [item("added", &call("a", "")), delta("function_call_arguments", "{}"), completed()];
    assert!(read_in(Responses, events(stream)).await.unwrap_err().message.ends_with("in mid-reply"));
}

#[tokio::test]
async fn settings_are_sent_under_this_apis_names_and_nothing_is_stored() {
    let request = ModelRequest { tool_choice: ToolChoice::Tool("bank_pay".into()), ..with_tool(json!({})) };
    let request = with_agent(request, |agent| {
        agent.instruct("Be brief.");
        agent.settings.max_output_tokens = Some(99);
        agent.settings.reasoning_effort = Some("low".into());
        agent.settings.format =
            Some(OutputFormat::JsonSchema { name: "n".into(), schema: json!({}), strict: None });
    });
    let parameters = json!({"type": "object", "properties": {}});
    assert_eq!(
        sent_in(Responses, &request).await,
        json!({
            "model": "tiny",
            "instructions": "Be brief.",
            "input": [{"type": "message", "role": "user", "content": "Hi"}],
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "tools": [{"type": "function", "name": "bank_pay", "parameters": parameters, "strict": false}],
            "tool_choice": {"type": "function", "name": "bank_pay"},
            "max_output_tokens": 99,
            "reasoning": {"effort": "low", "summary": "auto"},
            "text": {"format": {"type": "json_schema", "name": "n", "schema": {}}},
        })
    );

    let answers = [
        refusal(400, "Encrypted content is not supported with this model."),
        refusal(400, "Your organization must be verified to generate reasoning summaries."),
        says_in(Responses),
    ];
    let server = Server::speaking(Responses, answers).await;
    server.ask(&request).await.unwrap();
    let last = &server.bodies()[2];
    assert_eq!((last.get("include"), &last["reasoning"]), (None, &json!({"effort": "low"})));
}

#[tokio::test]
async fn images_and_files_are_parts_in_prompts_and_in_results() {
    let image = json!({"type": "input_image", "image_url": IMAGE, "detail": "auto"});
    let input = &sent_in(Responses, &with_media()).await["input"];
    assert_eq!(
        input[0]["content"],
        json!([
            image,
            {"type": "input_file", "filename": "a.pdf", "file_data": PDF},
            {"type": "input_file", "file_url": "https://b/b"},
            {"type": "input_text", "text": "<file name=\"c.txt\">\nHi\n</file>"},
            {"type": "input_file", "filename": "d.zip", "file_data": "data:application/zip;base64,UEsA"},
        ])
    );
    assert_eq!(input[2]["output"], json!([{"type": "input_text", "text": "Look"}, image]));
}
