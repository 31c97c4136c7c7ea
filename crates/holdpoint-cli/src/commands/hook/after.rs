//! After the tool: reports its result.

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::before::RETRY_DELAY;
use super::event::Event;
use super::receipt::Receipt;
use crate::client::Connection;
use crate::exit::{Result, Status};

/// The agent waits meanwhile. A call whose report is lost is audited as unknown.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

/// A result may be a whole file, which the audit trail has no use for.
const MAX_RESULT_BYTES: usize = 16 << 10;

pub(super) async fn report(connection: &Connection, event: &Event, receipt: &Receipt) -> Result<()> {
    let client = connection.open()?;
    let (field, raw) = outcome(event);
    let parsed = serde_json::from_str::<Value>(raw).ok();
    let mut result = match parsed {
        Some(Value::String(text)) => shortened(&text),
        Some(value) if field == "value" && raw.len() <= MAX_RESULT_BYTES => value,
        _ => shortened(raw),
    };
    loop {
        let body = json!({ "worker": receipt.worker, field: result });
        match client.post(&["calls", &receipt.call_id, "result"], &body).await {
            Err(failure) if failure.status == Status::Unreachable => sleep(RETRY_DELAY).await,
            // It nests too deeply to be stored as JSON.
            Err(failure) if failure.status == Status::Invalid && !result.is_string() => {
                result = shortened(raw)
            }
            reply => return reply.map(drop),
        }
    }
}

/// The field of the report, and its JSON.
fn outcome(event: &Event) -> (&'static str, &str) {
    #[derive(serde::Deserialize)]
    struct GeminiResponse<'a> {
        #[serde(borrow)]
        error: &'a RawValue,
    }

    let response = event.tool_response.as_deref().map_or("null", RawValue::get);
    let nested = serde_json::from_str::<GeminiResponse<'_>>(response).ok().map(|response| response.error);
    match event.error.as_deref().or(nested.filter(|_| event.hook_event_name == "AfterTool")) {
        Some(error) if error.get() != "null" => ("error", error.get()),
        _ => ("value", response),
    }
}

fn shortened(text: &str) -> Value {
    match text.split_at(text.floor_char_boundary(MAX_RESULT_BYTES)) {
        (whole, "") => whole.into(),
        (kept, rest) => format!("{kept}… ({} more bytes)", rest.len()).into(),
    }
}
