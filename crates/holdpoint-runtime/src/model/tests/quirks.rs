//! Presets, and what is learned from refusals.

use super::*;
use crate::config::Api::Responses;
use crate::model::RequestChange;

fn limited(model: &str) -> ModelRequest {
    with_agent(request(vec![user("Hi")]), |agent| {
        agent.model = model.into();
        agent.settings.max_output_tokens = Some(9);
    })
}

async fn ask_in_turn(server: &Server, requests: impl IntoIterator<Item = ModelRequest>) -> Vec<bool> {
    let (model, mut outcomes) = (server.model(), Vec::new());
    for request in requests {
        outcomes.push(model.reply(&request, &Page::default()).await.is_ok());
    }
    outcomes
}

#[tokio::test]
async fn a_quirk_is_remembered_for_its_model_once_it_has_helped() {
    let problem = || refusal(400, "Use 'max_completion_tokens'");
    let answers = [problem(), refusal(400, "No"), problem(), says("Hi"), says("Hi"), says("Hi")];
    let server = Server::start(answers).await;
    assert_eq!(ask_in_turn(&server, ["a", "a", "a", "b"].map(limited)).await, [false, true, true, true]);
    let is_amended = server.bodies().into_iter().map(|body| body["max_completion_tokens"] == 9);
    assert_eq!(Vec::from_iter(is_amended), [false, true, false, true, true, false]);
}

#[tokio::test]
async fn a_servers_refused_image_is_left_out_from_then_on_but_only_in_its_own_history() {
    let answers =
        [refusal(400, "Could not process image"), says_in(Responses), says_in(Responses), says_in(Responses)];
    let server = Server::speaking(Responses, answers).await;
    let (model, mut longer) = (server.model(), with_media());
    let output = model.reply(&longer, &Page::default()).await.unwrap();
    longer.history.extend([stored("local", output, &ToolOutput::default()), longer.history[1].clone()]);
    for request in [longer, with_media()] {
        model.reply(&request, &Page::default()).await.unwrap();
    }
    let with_image = |body: &Value| {
        let items = body["input"].as_array().unwrap().iter().enumerate();
        Vec::from_iter(items.filter(|(_, item)| item.to_string().contains(IMAGE)).map(|(at, _)| at))
    };
    assert_eq!(
        Vec::from_iter(server.bodies().iter().map(with_image)),
        [vec![0, 2], vec![0], vec![0, 6], vec![0, 2]]
    );
}

#[tokio::test]
async fn llama_cpps_refusals_are_met() {
    let late_system = request(vec![user("Hi"), system("Be brief.")]);
    for (status, problem, request) in [
        (400, "Output of tool call should be 'Input text'", with_media()),
        (500, "Jinja Exception: System message must be at the beginning.", late_system),
    ] {
        let answers = [refusal(status, problem), says_in(Responses)];
        assert_eq!(Server::speaking(Responses, answers).await.ask(&request).await.unwrap().text, "Hi");
    }
}

#[tokio::test]
async fn a_missing_v1_is_found_once() {
    let mut server = Server::start([refusal(404, "Not Found"), says("Hi"), says("Hi")]).await;
    server.settings.base_url.set_path("/gateway");
    assert_eq!(ask_in_turn(&server, ["a", "a"].map(limited)).await, [true, true]);
    let paths: Vec<_> =
        server.seen.lock().iter().map(|seen| seen.uri.path().replace("/chat/completions", "")).collect();
    assert_eq!(paths, ["/gateway", "/gateway/v1", "/gateway/v1"]);
}

#[tokio::test]
async fn the_key_goes_in_the_one_header_that_the_provider_reads() {
    for (preset, api, expected) in [
        ("", Api::Responses, "authorization: Bearer k"),
        ("", Api::Anthropic, "x-api-key: k"),
        ("anthropic", Api::Chat, "authorization: Bearer k"),
        ("azure", Api::Responses, "api-key: k"),
        ("openrouter", Api::Anthropic, "authorization: Bearer k"),
    ] {
        let mut server = Server::speaking(api, [says_in(api)]).await;
        (server.settings.preset, server.settings.api_key) = (Preset::named(preset), Some("k".into()));
        server.greet().await.unwrap();
        let headers = server.seen.lock().remove(0).headers;
        let lines = headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
        assert_eq!(Vec::from_iter(lines.filter(|line| line.ends_with(" k"))), [expected]);
    }
}

#[tokio::test]
async fn a_presets_quirks_hold_from_the_first_request() {
    let request = with_agent(with_media(), |agent| {
        agent.settings.max_output_tokens = Some(9);
        agent.settings.format =
            Some(OutputFormat::JsonSchema { name: "n".into(), schema: json!({}), strict: None });
    });
    for (preset, pointer, expected) in [
        ("openai", "/max_completion_tokens", json!(9)),
        ("mistral", "/stream_options", Value::Null),
        ("mistral", "/messages/2/tool_call_id", json!("c00000001")),
        ("deepseek", "/messages/2/reasoning_content", json!("")),
        ("deepseek", "/response_format", json!({"type": "json_object"})),
        (
            "deepseek",
            "/messages/0/content",
            json!("Answer with JSON that fits this schema, and nothing else: {}"),
        ),
    ] {
        let mut server = Server::start([says("Hi")]).await;
        server.settings.preset = Preset::named(preset);
        server.settings.mention_only = vec![crate::config::Quirk::MentionFiles];
        server.ask(&request).await.unwrap();
        assert_eq!(server.bodies()[0].pointer(pointer).unwrap_or_default(), &expected, "{preset}{pointer}");
    }
    let mut server = Server::start([says("Hi")]).await;
    server.settings.preset = Preset::named("ollama");
    assert_eq!(server.ask(&request).await.unwrap_err().code.as_deref(), Some("unsupported_file"));
    assert!(server.bodies().is_empty());
}

fn coded(status: u16, code: &str, param: &str, message: &str) -> Response {
    let error =
        json!({"error": {"message": message, "type": "invalid_request_error", "code": code, "param": param}});
    Response::builder().status(status).body(error.to_string().into()).unwrap()
}

#[tokio::test]
async fn a_code_or_a_field_outranks_the_words_and_the_change_is_recorded() {
    let misleading = "See stream_options and max_completion_tokens.";
    for (code, param, expected) in [
        ("unsupported_parameter", "max_tokens", Some("max_completion_tokens")),
        ("unknown_parameter", "stream_options", Some("no_stream_options")),
        ("unsupported_value", "temperature", None),
        ("invalid_prompt", "", None),
    ] {
        let server = Server::start([coded(400, code, param, misleading), says("Hi")]).await;
        let output = server.ask(&limited("a")).await;
        assert_eq!(
            output.ok().map(|output| RequestChange::all_in(output.native.as_ref()).remove(0).kind).as_deref(),
            expected,
            "{code}"
        );
    }
}

#[tokio::test]
async fn a_failed_generation_is_retried_and_a_spent_quota_is_not() {
    let in_stream = events([json!({"error": {"type": "invalid_request_error", "code": "tool_use_failed"}})]);
    for (answer, is_retried) in [
        (coded(400, "tool_use_failed", "", "Failed to call a function."), true),
        (coded(400, "json_validate_failed", "", "Failed to generate JSON."), true),
        (in_stream, true),
        (coded(429, "insufficient_quota", "", "You exceeded your current quota."), false),
    ] {
        let mut server = Server::start([answer, says("Hi")]).await;
        server.settings.max_retries = 1;
        let failure = server.greet().await.err().map(|failure| failure.kind);
        assert_eq!(failure, (!is_retried).then_some(holdpoint_core::FailureKind::Unavailable));
    }
}

#[tokio::test]
async fn a_schema_past_anthropics_limits_is_given_in_words_from_then_on_and_no_other_is() {
    let asking = |kind| {
        let format =
            OutputFormat::JsonSchema { name: "n".into(), schema: json!({"type": kind}), strict: None };
        with_agent(request(vec![user("Hi")]), |agent| agent.settings.format = Some(format))
    };
    for limit in [
        "Schemas contains too many optional parameters (25)",
        "Schemas contains too many parameters with union types (19)",
        "Schema is too complex.",
    ] {
        let answers = [refusal(400, limit)].into_iter().chain([Api::Anthropic; 3].map(says_in));
        let server = Server::speaking(Api::Anthropic, answers).await;
        assert_eq!(ask_in_turn(&server, ["string", "string", "integer"].map(asking)).await, [true; 3]);
        let is_enforced = server.bodies().into_iter().map(|body| body.get("output_config").is_some());
        assert_eq!(Vec::from_iter(is_enforced), [true, false, false, true]);
    }
}

#[tokio::test]
async fn a_failed_calls_image_is_only_mentioned_to_anthropic() {
    let result =
        ToolOutput { parts: vec![Part::Image(IMAGE.into())], is_error: true, ..ToolOutput::default() };
    let request = request(vec![user("Hi"), stored("local", payments(&["a"]), &result)]);
    let sent = &sent_in(Api::Anthropic, &request).await["messages"][2]["content"][0];
    assert_eq!(sent["content"], json!([{"type": "text", "text": "[an image, which cannot be shown here]"}]));
    assert_eq!(sent["is_error"], true);
}

#[tokio::test]
async fn json_mode_has_its_word_where_openai_looks_for_it_and_input_is_never_empty() {
    let in_json = |history| {
        with_agent(request(history), |agent| agent.settings.format = Some(OutputFormat::JsonObject))
    };
    for request in [in_json(vec![system("Use JSON."), user("Hi")]), request(vec![system("Use JSON.")])] {
        let body = sent_in(Responses, &request).await;
        assert_eq!(body["input"][0], json!({"type": "message", "role": "system", "content": "Use JSON."}));
        assert_eq!(body.get("instructions"), None);
    }
    let server = Server::start([refusal(400, "'messages' must contain the word 'json'"), says("{}")]).await;
    server.ask(&in_json(vec![user("Hi")])).await.unwrap();
    assert_eq!(server.bodies()[1]["messages"][0]["content"], "Answer with one JSON object and nothing else.");
}
