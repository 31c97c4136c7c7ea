//! Stands between a server and the parser, for a message that has too many values to be parsed.

use holdpoint_core::{is_too_heavy, weight};
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fault::excess_error;
use crate::base::limits::Excess;

/// The key in a result's `_meta` which says that its structured content is still JSON text.
pub(super) const UNPARSED: &str = "holdpoint/unparsed";
/// A batch's replies may all arrive at once, so values that add more weight than this wait to be parsed.
const LIGHT_VALUES: usize = 64 << 10;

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
    #[serde(rename = "_meta", skip_deserializing)]
    meta: Value,
}

/// The message, or a light one in its place that answers the same request. `None` if it answers none.
pub(super) fn screen(message: String) -> Option<String> {
    if weight(message.as_bytes()) - message.len() <= LIGHT_VALUES {
        return Some(message);
    }
    let is_readable = !is_too_heavy(&message);
    match lighten(&message) {
        Some((_, Some(answer))) => Some(answer),
        _ if is_readable => Some(message),
        lightened => {
            let error = ServerJsonRpcMessage::error(excess_error(Excess::Weight), Some(lightened?.0));
            serde_json::to_string(&error).ok()
        }
    }
}

/// The request that a message answers, and a lighter answer if there is one.
fn lighten(message: &str) -> Option<(RequestId, Option<String>)> {
    let Envelope { id, method: None, result } = serde_json::from_str(message).ok()? else { return None };
    let id: RequestId = serde_json::from_str(Some(id.get()).filter(|id| !is_too_heavy(id))?).ok()?;
    let answer = result
        .and_then(with_structure_as_text)
        .map(|result| format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, json!(id)));
    Some((id, answer.filter(|answer| !is_too_heavy(answer))))
}

/// Structured content is parsed only once it has room, so a query with many rows need not lose its result.
fn with_structure_as_text(result: &RawValue) -> Option<String> {
    let CallResult::<&RawValue> { content, structured_content, is_error, result_type, .. } =
        serde_json::from_str(result.get()).ok()?;
    if result_type.is_some_and(|kind| kind != "complete") || structured_content.get() == "null" {
        return None;
    }
    let (structured_content, meta) = (structured_content.get(), json!({ UNPARSED: true }));
    serde_json::to_string(&CallResult { content, structured_content, is_error, result_type, meta }).ok()
}
