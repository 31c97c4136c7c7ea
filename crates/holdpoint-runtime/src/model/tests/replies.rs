//! How streams become replies.

use std::collections::HashSet;

use holdpoint_core::{CutOff, Usage};

use super::*;

const LLAMA_CALLS: &str = include_str!("captures/llamacpp-chat-two-calls.sse");
const LLAMA_CUT_OFF: &str = include_str!("captures/llamacpp-chat-cut-off-mid-call.sse");
const LLAMA_ANSWER: &str = include_str!("captures/llamacpp-chat-answer.sse");
const OLLAMA_CALLS: &str = include_str!("captures/ollama-chat-two-calls.sse");

fn fragment(index: impl Into<Value>, id: impl Into<Value>, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"index": index.into(), "id": id.into(), "function": {"name": name, "arguments": arguments.into()}})
}

async fn assemble(fragments: impl IntoIterator<Item = Value>) -> ModelOutput {
    read(deltas(fragments.into_iter().map(|fragment| json!({"tool_calls": [fragment]})))).await.unwrap()
}

#[tokio::test]
async fn real_streams_are_read() {
    let output = read(pieces([OLLAMA_CALLS])).await.unwrap();
    assert_eq!(
        call_lines(&output),
        [
            r#"call_yfu6gdfj get_user_id{"username":"alice"}"#,
            r#"call_75b6y8l3 get_user_id{"username":"bob"}"#
        ]
    );
    assert_eq!(output.usage, Some(Usage { input: 355, output: 68, cached: None, reasoning: None }));

    let output = read(pieces([LLAMA_CALLS])).await.unwrap();
    let arguments: Vec<_> = output.calls.iter().map(|call| call.arguments.as_str()).collect();
    assert_eq!(arguments, [r#"{"username": "alice"}"#, r#"{"username": "bob"}"#]);
    assert_eq!(output.cut_off, None);

    let output = read(pieces([LLAMA_CUT_OFF])).await.unwrap();
    assert_eq!(output.calls[1].arguments, r#"{"username": "b"#);
    assert_eq!(output.cut_off, Some(CutOff::MaxOutputTokens));
    assert_eq!(output.usage.unwrap().cached, Some(361));

    let output = read(pieces([LLAMA_ANSWER])).await.unwrap();
    assert_eq!(output.text, "The result for alice is 1001 and the result for bob is 2002.");
}

#[tokio::test]
async fn a_stream_reads_the_same_however_it_is_cut() {
    let accented = format!("\u{feff}: hello\n\n{}{DONE}", chunk(json!({"content": "é→🙂"}), None));
    let crlf = OLLAMA_CALLS.replace('\n', "\r\n");
    for stream in [LLAMA_CALLS, LLAMA_CUT_OFF, LLAMA_ANSWER, OLLAMA_CALLS, &accented, &crlf] {
        let whole = read(pieces([stream.to_owned()])).await.unwrap();
        for size in [1, 2, 7, 250] {
            let cut = pieces(stream.as_bytes().chunks(size).map(<[u8]>::to_vec));
            assert_eq!(read(cut).await.unwrap(), whole, "in pieces of {size}");
        }
    }
}

#[tokio::test]
async fn a_real_stream_that_ends_anywhere_before_its_finish_reason_fails() {
    let finish = OLLAMA_CALLS.find(r#""finish_reason":"tool_calls"}]}"#).unwrap() + 30;
    let server = Server::start((0..=finish).map(|end| pieces([&OLLAMA_CALLS[..end]]))).await;
    let (model, request) = (server.model(), request(vec![user("Hi")]));
    for end in 0..=finish {
        assert!(model.reply(&request, &Page::default()).await.is_err(), "after {end} bytes");
    }
}

#[tokio::test]
async fn calls_are_told_apart_whatever_their_indexes_and_ids() {
    let none = || Value::Null;
    let cases = [
        (
            "interleaved by index",
            vec![
                fragment(0, "a", "pay", ""),
                fragment(1, "b", "pay", r#"{"n":"#),
                fragment(0, none(), "", r#"{"n":1}"#),
                fragment(1, none(), "", "2}"),
            ],
            [r#"a pay{"n":1}"#, r#"b pay{"n":2}"#],
        ),
        (
            "all at index 0",
            vec![fragment(0, "a", "pay", "{}"), fragment(0, "b", "pay", "{"), fragment(0, "", "", "}")],
            ["a pay{}", "b pay{}"],
        ),
        (
            "interleaved by id",
            vec![
                fragment(none(), "a", "pay", "{"),
                fragment(none(), "b", "ask", "{}"),
                fragment(none(), "a", "", "}"),
            ],
            ["a pay{}", "b ask{}"],
        ),
        (
            "with neither index nor id",
            vec![
                fragment(none(), "", "pay", r#"{"n":"#),
                fragment(none(), "", "pay", "1}"),
                fragment(none(), "", "pay", ""),
                fragment(none(), "", "", r#"{"n":2}"#),
            ],
            [r#"pay{"n":1}"#, r#"pay{"n":2}"#],
        ),
        (
            "under one id at two indexes",
            vec![fragment(0, "pay:0", "pay", "{}"), fragment(1, "pay:0", "pay", "{}")],
            ["pay:0 pay{}", "pay:0 pay{}"],
        ),
        (
            "with a fresh id on every fragment",
            vec![fragment(0, "a", "pay", "{"), fragment(0, "x", "", "}"), fragment(1, "b", "pay", "{}")],
            ["a pay{}", "b pay{}"],
        ),
        (
            "with numeric ids and object arguments",
            vec![fragment(0, 7, "pay", json!({"n": 1})), fragment(0, 8, "pay", json!({"n": 2}))],
            [r#"7 pay{"n":1}"#, r#"8 pay{"n":2}"#],
        ),
        (
            "without arguments",
            vec![fragment(0, "", "look", ""), fragment(0, "", "listen", none())],
            ["look", "listen"],
        ),
        (
            "opened with an empty object",
            vec![
                fragment(0, "a", "pay", "{}"),
                fragment(0, "", "", r#"{"n":1}"#),
                fragment(1, "b", "pay", "{}"),
                fragment(1, "b", "pay", r#"{"n":2}"#),
            ],
            [r#"a pay{"n":1}"#, r#"b pay{"n":2}"#],
        ),
        (
            "echoed at the end",
            vec![
                fragment(0, "a", "pay", r#"{"n":1}"#),
                fragment(1, "b", "pay", r#"{"n":1}"#),
                fragment(0, "a", "pay", r#"{"n":1}"#),
                fragment(1, "", "pay", ""),
            ],
            [r#"a pay{"n":1}"#, r#"b pay{"n":1}"#],
        ),
    ];
    for (case, fragments, expected) in cases {
        assert_eq!(call_lines(&assemble(fragments).await), expected, "{case}");
    }
}

#[tokio::test]
async fn a_signature_that_comes_alone_stays_with_its_call() {
    let signature = json!({"extra_content": {"google": {"thought_signature": "sig"}}});
    for index in [Value::Null, json!(0), json!(1)] {
        let mut alone = signature.clone();
        alone["index"] = index;
        let output = assemble([fragment(0, "a", "pay", "{}"), alone]).await;
        assert_eq!(call_lines(&output), ["a pay{}"]);
        assert_eq!(output.calls[0].native.as_ref(), Some(&signature));
    }
}

#[tokio::test]
async fn a_call_cut_off_before_its_arguments_is_not_taken_for_one_without_any() {
    let calls = json!({"tool_calls": [
        fragment(0, "a", "pay", r#"{"n":1}"#),
        fragment(1, "b", "delete_all", "{}"),
        fragment(2, "c", "delete_all", ""),
    ]});
    let output = read(pieces([chunk(calls, Some("length")), DONE.into()])).await.unwrap();
    assert_eq!(call_lines(&output), [r#"a pay{"n":1}"#]);
}

#[tokio::test]
async fn odd_chunks_are_read_leniently() {
    let output = read(pieces([
        event(&json!({"choices": [], "prompt_filter_results": [{}]})),
        "event: ping\ndata: alive\n\ndata:\n\n".into(),
        event(&json!({"choices": [{"delta": null}], "usage": null, "error": null})),
        chunk(json!({"content": "One", "tool_calls": null, "reasoning": null}), Some("stop")),
        chunk(json!({"content": [{"type": "text", "text": " two"}, " three"]}), Some("stop")),
        event(&json!({"choices": [{"message": {"content": "One two three"}}]})),
        event(&json!({"usage": {"prompt_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 1}}})),
        DONE.trim().into(),
    ]))
    .await
    .unwrap();
    assert_eq!(output.text, "One two three");
    assert_eq!(output.usage, Some(Usage { input: 3, output: 0, cached: None, reasoning: Some(1) }));
}

#[tokio::test]
async fn a_finish_reason_stands_in_for_the_terminal_marker_unless_it_is_on_every_chunk() {
    let stop = |text| chunk(json!({"content": text}), Some("stop"));
    assert_eq!(read(pieces([stop("Hi")])).await.unwrap().text, "Hi");
    let failure = read(pieces([stop("Hi"), stop(" the")])).await.unwrap_err();
    assert_eq!(failure.message, "the provider `local` ended its stream in mid-reply");
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let call = json!({"id": "", "function": {"name": "look"}});
    let message = json!({"content": "Hi", "reasoning_content": "Hm", "tool_calls": [call, call]});
    let body = json!({"choices": [{"message": message, "finish_reason": "content_filter"}]}).to_string();
    let output = read(pieces(["\n".into(), body.replace("content_filter", "stop")])).await.unwrap();
    assert_eq!((output.text.as_str(), output.reasoning.as_str()), ("Hi", "Hm"));
    assert_eq!(call_lines(&output), ["look", "look"]);
    assert_eq!(read(pieces([body])).await.unwrap().cut_off, Some(CutOff::ContentFilter));
}

#[tokio::test]
async fn a_stream_that_stays_open_after_its_terminal_marker_is_not_waited_for() {
    let answer = endless(chunk(json!({"content": "Hi"}), None) + DONE, ": still here\n\n");
    assert_eq!(read(answer).await.unwrap().text, "Hi");
}

#[tokio::test]
async fn one_connection_serves_many_replies() {
    let server = Server::start((0..8).map(|_| says("Hi"))).await;
    let model = server.model();
    for _ in 0..8 {
        model.reply(&request(vec![user("Hi")]), &Page::default()).await.unwrap();
    }
    // A connection goes back to the pool a moment after its reply ends, so a second may be opened.
    let ports: HashSet<_> = server.seen.lock().iter().map(|seen| seen.client_port).collect();
    assert!(ports.len() < 8, "{ports:?}");
}

#[tokio::test]
async fn models_are_listed_or_else_there_are_none() {
    let listing = json!({"data": [{"id": "a"}, {"name": "no id"}, {"id": "b"}]}).to_string();
    let server = Server::start([pieces([listing]), refusal(500, "down"), pieces(["<html>"])]).await;
    assert_eq!(server.model().models().await, ["a", "b"]);
    assert_eq!(server.seen.lock()[0].uri, "/v1/models");
    assert!(server.model().models().await.is_empty());
    assert!(server.model().models().await.is_empty());
}
