//! Stands between a server and the parser, for a message that has too many values to be parsed.

use holdpoint_core::is_too_heavy;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::fault::excess_error;
use crate::limits::Excess;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: Option<IgnoredAny>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct CallResult<'a, Structured> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    content: Option<&'a RawValue>,
    structured_content: Structured,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'a str>,
}

/// The message, or a light one in its place that answers the same request. `None` if it answers none.
pub(super) fn screen(message: String) -> Option<String> {
    if !is_too_heavy(&message) {
        return Some(message);
    }
    let Envelope { id, method: None, result } = serde_json::from_str(&message).ok()? else { return None };
    let id: RequestId = serde_json::from_str(Some(id.get()).filter(|id| !is_too_heavy(id))?).ok()?;
    let answer = result
        .and_then(with_structure_as_text)
        .map(|result| format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, json!(id)));
    answer.filter(|answer| !is_too_heavy(answer)).or_else(|| {
        serde_json::to_string(&ServerJsonRpcMessage::error(excess_error(Excess::Weight), Some(id))).ok()
    })
}

/// Large structured content is only kept as text, so a query with many rows need not lose its result.
fn with_structure_as_text(result: &RawValue) -> Option<String> {
    let CallResult::<&RawValue> { content, structured_content, is_error, result_type } =
        serde_json::from_str(result.get()).ok()?;
    let structured_content = structured_content.get();
    serde_json::to_string(&CallResult { content, structured_content, is_error, result_type }).ok()
}
