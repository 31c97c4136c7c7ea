//! Stands between a server and the parser, for a message that is ill-formed or has too many values to be parsed.

use holdpoint_core::{is_too_heavy, weight};
use reqwest::Response;
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::fault::{Fault, excess_error};
use super::secrets::Secrets;
use crate::base::limits::{Excess, Meter};
use holdpoint_core::decoding::decode;

/// The key in a result's `_meta` which says that its structured content is still JSON text.
pub(super) const UNPARSED: &str = "holdpoint/unparsed";
/// A batch's replies may all arrive at once, so values that add more weight than this wait to be parsed.
const SMALL_WEIGHT: usize = 64 << 10;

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
struct CallResult<'a, Structured, Meta> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    content: Option<&'a RawValue>,
    structured_content: Structured,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'a str>,
    #[serde(rename = "_meta")]
    meta: Option<Meta>,
}

/// The message as text, or a small one in its place that answers the same request. `None` if it answers none.
pub(super) fn filter(message: impl AsRef<[u8]>) -> Option<String> {
    let message = decode(message.as_ref());
    if weight(message.as_bytes()) - message.len() <= SMALL_WEIGHT {
        return Some(message.into());
    }
    let is_readable = !is_too_heavy(&*message);
    match shrink(&message) {
        Some((_, Some(answer))) => Some(answer),
        _ if is_readable => Some(message.into()),
        shrunk => {
            let error = ServerJsonRpcMessage::error(excess_error(Excess::Weight), Some(shrunk?.0));
            serde_json::to_string(&error).ok()
        }
    }
}

/// The request that a message answers, and a smaller answer if there is one.
fn shrink(message: &str) -> Option<(RequestId, Option<String>)> {
    let Envelope { id, method: None, result } = serde_json::from_str(message).ok()? else { return None };
    let id: RequestId = serde_json::from_str(Some(id.get()).filter(|id| !is_too_heavy(id))?).ok()?;
    let answer = result
        .and_then(with_structure_as_text)
        .map(|result| format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, json!(id)));
    Some((id, answer.filter(|answer| !is_too_heavy(answer))))
}

/// Structured content is parsed later, within its budget, so a query with many rows need not lose its result.
fn with_structure_as_text(result: &RawValue) -> Option<String> {
    let CallResult::<&RawValue, &RawValue> { content, structured_content, is_error, result_type, meta } =
        serde_json::from_str(result.get()).ok()?;
    if result_type.is_some_and(|kind| kind != "complete") || structured_content.get() == "null" {
        return None;
    }
    let small = meta.map(RawValue::get).filter(|meta| weight(meta.as_bytes()) <= SMALL_WEIGHT);
    let mut fields: Map<String, Value> =
        small.and_then(|meta| serde_json::from_str(meta).ok()).unwrap_or_default();
    fields.insert(UNPARSED.into(), true.into());
    let (structured_content, meta) = (structured_content.get(), Some(fields));
    serde_json::to_string(&CallResult { content, structured_content, is_error, result_type, meta }).ok()
}

/// A body that is fit to be parsed. The outer error is one that passed a limit, and so proves nothing.
pub(super) async fn read_text(
    mut response: Response,
    secrets: &Secrets,
) -> Result<Result<String, Fault>, Excess> {
    let (mut body, mut meter) = (Vec::new(), Meter::default());
    while let Some(chunk) = meter.wait(response.chunk()).await?.transpose() {
        match chunk {
            Ok(chunk) => {
                meter.count(&chunk).await?;
                body.extend_from_slice(&chunk);
            }
            Err(error) => return Ok(Err(Fault::of_transfer(error, secrets))),
        }
    }
    filter(body).map(Ok).ok_or(Excess::Weight)
}
