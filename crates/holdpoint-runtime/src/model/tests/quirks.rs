//! Presets, and what is learned from refusals.

use super::*;
use crate::config::Api::Responses;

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
