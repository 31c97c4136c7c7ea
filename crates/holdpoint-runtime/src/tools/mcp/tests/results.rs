//! What is kept of a result.

use data_encoding::BASE64;
use holdpoint_core::Part;
use serde_json::Value;

use super::mock::{Mock, NEW, event, text};
use super::*;

/// The report of a call with this result, which must be the same in a JSON body and in a stream.
pub(super) async fn report_of(result: Value) -> CallReport {
    let mock = Mock::start(NEW).await;
    mock.next_result("tools/call", result.clone());
    mock.next("tools/call", |id| event(id, result));
    let host = host(mock.target());
    let (plain, streamed) = (call(&*host).await, call(&*host).await);
    assert!(plain == streamed, "{:.300}\n{:.300}", format!("{plain:?}"), format!("{streamed:?}"));
    plain
}

async fn output_of(result: Value) -> ToolOutput {
    match report_of(result).await {
        CallReport::Returned(output) => output,
        report => panic!("no output: {report:?}"),
    }
}

fn media(kind: &str, mime: &str, bytes: usize) -> Value {
    json!({"type": kind, "mimeType": mime, "data": BASE64.encode(&vec![7; bytes])})
}

#[tokio::test]
async fn a_failure_keeps_its_text_and_its_structured_data() {
    let mut result = text("closed");
    (result["isError"], result["structuredContent"]) = (json!(true), json!({"code": 7}));

    let expected = ToolOutput { structured: Some(json!({"code": 7})), ..ToolOutput::error("closed") };
    let parts = vec![Part::Text("closed".into()), Part::Text(r#"{"code":7}"#.into())];
    assert_eq!(output_of(result).await, ToolOutput { parts, ..expected });
}

#[tokio::test]
async fn a_result_may_be_empty_or_only_structured() {
    assert_eq!(output_of(json!({})).await, ToolOutput::default());
    assert_eq!(output_of(json!({"structuredContent": [1]})).await.to_text(), "[1]");
}

#[tokio::test]
async fn every_part_is_kept_and_none_becomes_base64_text() {
    let audio = media("audio", "audio/wav", 3072);
    let output = output_of(json!({"resultType": "complete", "content": [
        media("image", "image/png", 3),
        audio,
        media("image", "image/tiff", 3),
        {"type": "image", "mimeType": "image/png", "data": "not base64"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "its text"}},
        {"type": "resource_link", "name": "b", "uri": "file:///b"},
        {"type": "hologram"},
    ]}))
    .await;

    assert_eq!(output.parts[0], Part::Image("data:image/png;base64,BwcH".into()));
    assert_eq!(output.parts[1], Part::Other { placeholder: "[audio/wav, 3 KiB]".into(), data: audio });
    assert_eq!(
        Part::join(&output.parts[2..]),
        "[image/tiff, 1 KiB]\n[image/png, 1 KiB]\nits text\n[link, b, file:///b]\n[hologram]"
    );
}

#[tokio::test]
async fn long_text_is_cut_between_characters_and_the_cut_is_marked() {
    let output = output_of(text(&"€".repeat(100_000))).await;

    assert!(output.to_text() == format!("{}\n[cut: 37857 more bytes of text]", "€".repeat(87_381)));
}

#[tokio::test]
async fn large_structured_data_survives_as_cut_text() {
    let output = output_of(json!({"structuredContent": ["x".repeat(256 << 10)]})).await;

    assert_eq!(output.structured, None);
    assert!(output.to_text().ends_with("xxx\n[cut: 4 more bytes of text]"));
}

#[tokio::test]
async fn parts_over_the_limit_are_counted() {
    let output = output_of(json!({"content": vec![json!({"type": "text", "text": "a"}); 1005]})).await;

    assert_eq!(output.parts[1000..], [Part::Text("[cut: 5 more parts]".into())]);
}

#[tokio::test]
async fn media_over_the_limit_is_left_out_with_a_note() {
    let output = output_of(json!({"content": [media("image", "image/png", 9 << 20)]})).await;

    assert_eq!(output, ToolOutput::text("[image/png, 9216 KiB: left out, over the limit of 8 MiB]"));
}

#[tokio::test]
async fn a_reply_too_large_to_read_is_lost() {
    let report = report_of(text(&"x".repeat(17 << 20))).await;

    assert_eq!(report, CallReport::Lost("the reply is larger than 16 MiB".into()));
}

#[tokio::test]
async fn a_result_that_cannot_be_understood_is_lost() {
    for result in [
        json!("paid"),
        json!({"status": "paid"}),
        json!({"content": "paid"}),
        json!({"content": [], "isError": "yes"}),
        json!({"resultType": "task", "taskId": "1"}),
        json!({"resultType": "novel", "content": []}),
    ] {
        assert!(matches!(report_of(result.clone()).await, CallReport::Lost(_)), "{result}");
    }
}
