//! What is sent.

use super::*;

async fn sent(request: &ModelRequest) -> Value {
    sent_in(Api::Chat, request).await
}

/// The requests that follow when the first meets this objection.
async fn sent_after(problem: &str, request: &ModelRequest) -> Vec<Value> {
    let server = Server::start((0..3).map(|_| refusal(400, problem))).await;
    server.ask(request).await.unwrap_err();
    server.bodies().split_off(1)
}

/// The messages by role, with the id of each call or result.
fn outline(body: &Value) -> Vec<String> {
    let line = |message: &Value| {
        let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]);
        let words = [&message["role"], &message["tool_call_id"]].into_iter().chain(calls);
        words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    body["messages"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn only_what_was_set_is_sent() {
    let plain = ModelRequest { tool_choice: ToolChoice::None, ..request(vec![user("Hi")]) };
    let mut expected = json!({
        "model": "tiny",
        "messages": [{"role": "user", "content": "Hi"}],
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    assert_eq!(sent(&plain).await, expected);

    let full = ModelRequest { tool_choice: ToolChoice::Tool("bank_pay".into()), ..with_tool(json!({})) };
    let full = with_agent(full, |agent| {
        agent.instructions = Some("Be brief.".into());
        agent.settings = ModelSettings {
            temperature: Some(0.5),
            max_output_tokens: Some(9),
            parallel_tool_calls: Some(false),
            format: Some(OutputFormat::JsonSchema {
                name: "n".into(),
                schema: json!({}),
                strict: Some(true),
            }),
            ..ModelSettings::default()
        };
    });
    let parameters = json!({"type": "object", "properties": {}});
    let additions = json!({
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "tools": [{"type": "function", "function": {"name": "bank_pay", "parameters": parameters}}],
        "tool_choice": {"type": "function", "function": {"name": "bank_pay"}},
        "parallel_tool_calls": false,
        "temperature": 0.5,
        "max_tokens": 9,
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}, "strict": true}},
    });
    expected.as_object_mut().unwrap().extend(additions.as_object().unwrap().clone());
    assert_eq!(sent(&full).await, expected);

    let amended = sent_after("Use 'max_completion_tokens', and no 'stream_options'.", &full).await;
    let fields = ["max_completion_tokens", "max_tokens", "stream_options"].map(|field| amended[1].get(field));
    assert_eq!((amended.len(), fields), (2, [Some(&json!(9)), None, None]));
}

#[tokio::test]
async fn a_users_images_and_pdfs_are_sent_as_such_and_a_tools_are_only_mentioned() {
    let rest = "[the file \"b.pdf\" at https://b/b, which cannot be shown here]\n\
                <file name=\"c.txt\">\nHi\n</file>\n[the file \"d.zip\", which cannot be shown here]";
    assert_eq!(
        sent(&with_media()).await["messages"],
        json!([
            {"role": "user", "content": [
                {"type": "image_url", "image_url": {"url": IMAGE}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}},
                {"type": "text", "text": rest},
            ]},
            {"role": "assistant", "content": null, "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "pay", "arguments": "{}"}},
            ]},
            {"role": "tool", "tool_call_id": "a", "content": "Look\n[an image, which cannot be shown here]"},
            {"role": "user", "content": "Go on"},
        ])
    );
}

#[tokio::test]
async fn system_messages_are_fitted_to_templates_that_allow_only_one() {
    let history = vec![system("B"), system(""), system("C"), user("Hi"), system("D"), user("Bye")];
    let request = with_agent(request(history), |agent| agent.instruct("A"));
    assert_eq!(outline(&sent(&request).await), ["system", "user", "system", "user"]);
    assert_eq!(
        sent_after("System message must be at the beginning.", &request).await[0]["messages"],
        json!([
            {"role": "system", "content": "A\n\nB\n\nC"},
            {"role": "user", "content": "Hi\n\n<system>\nD\n</system>\n\nBye"},
        ])
    );
}

#[tokio::test]
async fn a_name_that_the_model_made_up_goes_back_in_a_legal_form() {
    let mut output = payments(&["a", "b", "c"]);
    (output.calls[0].name, output.calls[1].name) = ("bank.päy".into(), String::new());
    let body = sent(&request(vec![stored("local", output, &ToolOutput::default())])).await;
    let names = [0, 1, 2].map(|index| body["messages"][0]["tool_calls"][index]["function"]["name"].clone());
    assert_eq!(names, ["bank_p_y", "unnamed", "pay"]);
}

#[tokio::test]
async fn call_ids_are_distinct_and_do_not_change_as_the_history_grows() {
    let history = vec![
        paid("local", &["pay:0", "", "c00000002"]),
        paid("local", &["pay:0", "c00000001"]),
        paid("other", &["pay:1", &"x".repeat(41), "fine"]),
    ];
    let whole = outline(&sent(&request(history.clone())).await);
    let calls: Vec<_> = whole.iter().filter_map(|line| line.strip_prefix("assistant ")).collect();
    assert_eq!(calls, ["pay:0 c00000001 c00000002", "c00000003 c00000004", "c00000005 c00000006 fine"]);
    let results: Vec<_> = whole.iter().filter_map(|line| line.strip_prefix("tool ")).collect();
    assert_eq!(results.join(" "), calls.join(" "));
    assert!(whole.starts_with(&outline(&sent(&request(history[..2].to_vec())).await)));
}

#[tokio::test]
async fn mistrals_rules_apply_by_its_name_or_after_its_objection() {
    let request = request(vec![paid("local", &["call_1", "Abc123xyz"]), paid("local", &[]), user("Stop")]);
    let common = ["assistant call_1 Abc123xyz", "tool call_1", "tool Abc123xyz", "user"];
    let strict = ["assistant c00000001 Abc123xyz", "tool c00000001", "tool Abc123xyz", "assistant", "user"];
    assert_eq!(outline(&sent(&request).await), common);
    let amended = sent_after("Unexpected role 'user' after role 'tool'", &request).await;
    assert_eq!(amended.iter().map(outline).collect::<Vec<_>>(), [strict]);
    let named = with_agent(request, |agent| agent.model = "Devstral-Small".into());
    assert_eq!(outline(&sent(&named).await), strict);
}

#[tokio::test]
async fn thinking_goes_back_as_it_came_and_only_to_its_maker() {
    let thought = |text| json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
    let block = |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let detail = |text, signature: Option<&str>| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let cases = [
        (
            vec![json!({"reasoning_content": "H"}), json!({"reasoning_content": "m"})],
            json!({"reasoning_content": "Hm"}),
        ),
        (vec![json!({"reasoning_content": ""})], json!({"reasoning_content": ""})),
        (vec![json!({"reasoning_content": "Hm", "reasoning": "Hm"})], json!({"reasoning_content": "Hm"})),
        (
            vec![json!({"content": [thought("H")]}), json!({"content": [thought("m")]})],
            json!({"content": [thought("Hm"), {"type": "text", "text": "Hi"}]}),
        ),
        (
            vec![
                json!({"reasoning": "H", "reasoning_details": [detail("H", None)]}),
                json!({"reasoning": "m", "reasoning_details": [detail("m", None), detail("", Some("sig"))]}),
            ],
            json!({"reasoning": "Hm", "reasoning_details": [detail("Hm", Some("sig"))]}),
        ),
        (
            vec![
                json!({"thinking_blocks": [block("H", ""), block("m", ""), block("Hm", "one")]}),
                json!({"thinking_blocks": [block("", "two"), redacted, redacted]}),
            ],
            json!({"thinking_blocks": [block("Hm", "one"), block("", "two"), redacted, redacted]}),
        ),
    ];
    for (mut stream, state) in cases {
        stream.push(json!({"content": "Hi"}));
        let output = read(deltas(stream)).await.unwrap();
        let history =
            ["other", "local"].map(|provider| stored(provider, output.clone(), &ToolOutput::default()));
        let bare = json!({"role": "assistant", "content": "Hi"});
        let mut whole = bare.clone();
        whole.as_object_mut().unwrap().extend(state.as_object().unwrap().clone());
        assert_eq!(sent(&request(history.into())).await["messages"], json!([bare, whole]));
    }
}

#[tokio::test]
async fn a_refused_signature_brings_one_more_attempt_without_it() {
    let signed = |signature| json!({"google": {"thought_signature": signature}});
    let call = json!({"id": "a", "function": {"name": "pay"}, "extra_content": signed("sig")});
    let output = read(deltas([json!({"reasoning_content": "Hm", "tool_calls": [call]})])).await.unwrap();
    let thoughtful = request(vec![stored("local", output, &ToolOutput::text("paid"))]);
    let state = |body: &Value| {
        json!([
            body["messages"][0]["reasoning_content"],
            body["messages"][0]["tool_calls"][0]["extra_content"]
        ])
    };
    assert_eq!(state(&sent(&thoughtful).await), json!(["Hm", signed("sig")]));

    let cases = [
        ("Invalid `signature` in `thinking` block", json!([[null, null]])),
        ("Corrupted thought signature", json!([[null, signed("skip_thought_signature_validator")]])),
        ("The prompt is too long", json!([])),
    ];
    for (problem, expected) in cases {
        assert_eq!(Value::from_iter(sent_after(problem, &thoughtful).await.iter().map(state)), expected);
    }
    assert!(sent_after("Invalid signature", &request(vec![user("Nothing to drop")])).await.is_empty());
}

#[tokio::test]
async fn schemas_are_sent_as_plain_objects() {
    let (text, kind) = (json!({"type": "string"}), |kind| json!({"const": kind}));
    let plain = json!({"type": "object", "properties": {"type": text}, "additionalProperties": false});
    let card = json!({"properties": {"kind": kind("card"), "number": text}, "required": ["kind", "number"]});
    let cash = json!({"properties": {"kind": kind("cash")}, "required": ["kind"]});
    let cases = [
        (plain.clone(), plain),
        (
            json!({"anyOf": [cash, {"properties": {"like": {"$ref": "#/anyOf/0/properties/kind"}}}]}),
            json!({"type": "object", "properties": {"kind": kind("cash"), "like": {}}}),
        ),
        (json!(true), json!({"type": "object", "properties": {}})),
        (json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}), json!({"type": "object", "properties": {}})),
        (
            json!({"type": ["object", "null"], "properties": {"tags": {"type": "array"}}}),
            json!({"type": "object", "properties": {"tags": {"type": "array", "items": {}}}}),
        ),
        (
            json!({"oneOf": [{"$ref": "#/$defs/card"}, cash, {"type": "null"}], "$defs": {"card": card}}),
            json!({
                "type": "object",
                "properties": {"kind": {"anyOf": [kind("card"), kind("cash")]}, "number": text},
                "required": ["kind"],
                "$defs": {"card": card},
            }),
        ),
        (
            json!({"allOf": [cash, {"properties": {"to": text}, "required": ["to", "kind"]}]}),
            json!({"type": "object", "properties": {"kind": kind("cash"), "to": text}, "required": ["kind", "to"]}),
        ),
    ];
    for (original, expected) in cases {
        assert_eq!(sent(&with_tool(original)).await["tools"][0]["function"]["parameters"], expected);
    }
}

#[tokio::test]
async fn a_tool_that_cannot_take_an_object_is_left_out() {
    for schema in [json!({"type": "string"}), json!({"anyOf": [{"type": "array"}]}), json!(false)] {
        assert_eq!(sent(&with_tool(schema)).await.get("tools"), None);
    }
}
