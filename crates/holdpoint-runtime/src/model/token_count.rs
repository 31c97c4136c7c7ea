//! Has a provider count a request's tokens, where its API can.

use std::time::Duration;

use serde_json::Value;

use super::transport::Transport;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The fields of a request that bear on its count. Both APIs refuse the others.
const FIELDS: [&str; 10] = [
    "model",
    "input",
    "instructions",
    "messages",
    "system",
    "tools",
    "tool_choice",
    "text",
    "reasoning",
    "thinking",
];

/// `body` is what would be sent to `endpoint`. Many servers that speak these APIs cannot count.
pub(super) async fn ask(
    transport: &Transport,
    endpoint: &str,
    body: impl FnOnce() -> Option<Value>,
) -> Option<u64> {
    let path = match endpoint {
        "responses" => "responses/input_tokens",
        "messages" => "messages/count_tokens",
        _ => return None,
    };
    let mut body = body()?;
    body.as_object_mut()?.retain(|key, _| FIELDS.contains(&key.as_str()));
    transport.fetch(transport.url(path), Some(body), TIMEOUT).await.ok()?["input_tokens"].as_u64()
}
