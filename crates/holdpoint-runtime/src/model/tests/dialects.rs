//! What holds for the Messages and Responses APIs alike.

use holdpoint_core::FailureKind::{RateLimited, Rejected, Unavailable};

use super::*;
use crate::config::Api::{Anthropic, Responses};

/// Each with its input tokens, and the words at which it is first known to be whole.
const CAPTURES: [(Api, &str, u64, &str); 4] = [
    (Anthropic, include_str!("captures/llamacpp-messages-two-calls.sse"), 362, "event: message_delta"),
    (Anthropic, include_str!("captures/ollama-messages-two-calls.sse"), 355, "event: message_delta"),
    (Responses, include_str!("captures/llamacpp-responses-two-calls.sse"), 375, "event: response.completed"),
    (Responses, include_str!("captures/ollama-responses-two-calls.sse"), 355, "event: response.completed"),
];

#[tokio::test]
async fn real_streams_are_read_however_they_are_cut() {
    for (api, stream, input, _) in CAPTURES {
        for size in [1, 7, stream.len()] {
            let output = read_in(api, pieces(stream.as_bytes().chunks(size))).await.unwrap();
            let calls =
                output.calls.iter().map(|call| format!("{}{}", call.name, call.arguments.replace(' ', "")));
            assert_eq!(
                Vec::from_iter(calls),
                [r#"get_user_id{"username":"alice"}"#, r#"get_user_id{"username":"bob"}"#]
            );
            assert_eq!(output.usage.map(|usage| (usage.input, usage.output)), Some((input, 68)));
        }
    }
}

#[tokio::test]
async fn a_real_stream_that_ends_early_fails() {
    for (api, stream, _, last) in CAPTURES {
        let ends: Vec<_> = (0..stream.find(last).unwrap() + 60)
            .filter(|&end| end % 29 == 0 || stream[..end].ends_with('\n'))
            .collect();
        let server = Server::speaking(api, ends.iter().map(|&end| pieces([&stream[..end]]))).await;
        let (model, request) = (server.model(), request(vec![user("Hi")]));
        for end in ends {
            assert!(model.reply(&request, &Page::default()).await.is_err(), "{api:?} after {end} bytes");
        }
    }
}

#[tokio::test]
async fn an_error_in_a_stream_counts_as_its_status() {
    let of_type = |kind| json!({"type": "error", "error": {"type": kind, "message": "boom"}});
    let failed =
        |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "boom"}}});
    for (api, error, kind) in [
        (Anthropic, of_type("overloaded_error"), Unavailable),
        (Anthropic, of_type("rate_limit_error"), RateLimited),
        (Anthropic, of_type("invalid_request_error"), Rejected),
        (Responses, json!({"type": "error", "code": "rate_limit_exceeded", "message": "boom"}), RateLimited),
        (Responses, failed("server_error"), Unavailable),
        (Responses, failed("context_length_exceeded"), Rejected),
    ] {
        let failure = read_in(api, events([error])).await.unwrap_err();
        assert_eq!((failure.kind, &*failure.message), (kind, "the provider `local` reported an error: boom"));
    }
}

#[tokio::test]
async fn a_stream_in_another_api_is_no_reply() {
    for api in [Anthropic, Responses] {
        for answer in [says("Hi"), pieces([r#"{"choices": []}"#])] {
            let message = read_in(api, answer).await.unwrap_err().message;
            assert_eq!(message, "the provider `local` sent no reply, so check its `api`");
        }
    }
}

#[tokio::test]
async fn nothing_in_these_streams_grows_without_limit() {
    let filler = "x".repeat(1 << 20);
    let start = |block| event(&json!({"type": "content_block_start", "index": 0, "content_block": block}));
    let delta = |delta| event(&json!({"type": "content_block_delta", "index": 0, "delta": delta}));
    let item = |kind, item| event(&json!({"type": format!("response.output_item.{kind}"), "item": item}));
    let (large, many) = ("a reply of more than 16 MiB", "more than 4096 parts in one reply");
    for (api, piece, words) in [
        (Anthropic, delta(json!({"partial_json": filler})), large),
        (Anthropic, start(json!({"type": "redacted_thinking", "data": filler})), large),
        (Anthropic, start(json!({"type": "unheard_of"})).repeat(500), many),
        (Responses, event(&json!({"type": "response.output_text.delta", "delta": filler})), large),
        (Responses, item("done", json!({"type": "reasoning", "encrypted_content": filler})), large),
        (Responses, item("added", json!({"type": "function_call"})).repeat(500), many),
    ] {
        let failure = read_in(api, endless(start(json!({"type": "tool_use"})), piece)).await.unwrap_err();
        assert_eq!(failure.message, format!("the provider `local` sent {words}"));
    }
}

/// A stream with these pieces of text, and then these pieces of a call's arguments. Each is raw JSON.
fn raw_stream(api: Api, texts: &[&[u8]], arguments: &[&[u8]]) -> Response {
    let [start, text, call, argument, end]: [&str; 5] = match api {
        Api::Chat => [
            "",
            r#"{"choices":[{"delta":{"content":"@"}}]}"#,
            r#"{"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"pay"}}]}}]}"#,
            r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"@"}}]}}]}"#,
            "[DONE]",
        ],
        Api::Anthropic => [
            r#"{"type":"content_block_start","content_block":{"type":"text"}}"#,
            r#"{"type":"content_block_delta","delta":{"text":"@"}}"#,
            r#"{"type":"content_block_start","content_block":{"type":"tool_use","id":"a","name":"pay"}}"#,
            r#"{"type":"content_block_delta","delta":{"partial_json":"@"}}"#,
            r#"{"type":"message_stop"}"#,
        ],
        Api::Responses => [
            "",
            r#"{"type":"response.output_text.delta","delta":"@"}"#,
            "",
            r#"{"type":"response.function_call_arguments.delta","delta":"@"}"#,
            r#"{"type":"response.completed","response":{"output":[{"type":"function_call","name":"pay"}]}}"#,
        ],
    };
    let plain: &[&[u8]] = &[b""];
    let stages = [(start, plain), (text, texts), (call, plain), (argument, arguments), (end, plain)];
    let events = stages.into_iter().filter(|(event, _)| !event.is_empty());
    pieces(events.flat_map(|(event, fills)| {
        let (before, after) = event.split_once('@').unwrap_or((event, ""));
        fills.iter().map(move |fill| [b"data: ", before.as_bytes(), fill, after.as_bytes(), b"\n\n"].concat())
    }))
}

#[tokio::test]
async fn a_split_character_is_whole_and_only_text_is_repaired() {
    for api in [Api::Chat, Api::Anthropic, Api::Responses] {
        let texts: [&[u8]; 5] = [br"a\ud83d", br"\ude00\ud83d", br"\ude01 \ud83d", b"b\xff", br"\ud83d"];
        let split: [&[u8]; 2] = [br#"{\"to\":\"\ud83d"#, br#"\ude00\"}"#];
        let output = read_in(api, raw_stream(api, &texts, &split)).await.unwrap();
        assert_eq!(output.text, "a😀😁 \u{fffd}b\u{fffd}\u{fffd}", "{api:?}");
        assert_eq!(output.calls[0].arguments, r#"{"to":"😀"}"#);

        let meant = read_in(api, raw_stream(api, &[], &[br#"{\"to\":\"\ufffd\"}"#])).await.unwrap();
        assert_eq!(meant.calls[0].arguments, "{\"to\":\"\u{fffd}\"}");

        for inexact in [&br#"{\"to\":\"\ud83d\"}"#[..], b"{\\\"to\\\":\\\"\xff\\\"}"] {
            let failure = read_in(api, raw_stream(api, &[], &[inexact])).await.unwrap_err();
            assert!(failure.message.contains("arguments of a call have half"), "{api:?}: {failure:?}");
        }
    }
}

#[tokio::test]
async fn a_whole_reply_and_an_error_are_repaired_too() {
    let whole = &b"{\"choices\":[{\"message\":{\"content\":\"\\ud83d\xff\"}}]}"[..];
    assert_eq!(read(pieces([whole])).await.unwrap().text, "\u{fffd}\u{fffd}");

    let error = Response::builder().status(400).body(r#"{"error":{"message":"no \ud83d"}}"#.into()).unwrap();
    assert!(read(error).await.unwrap_err().message.ends_with(": no \u{fffd}"));
}
