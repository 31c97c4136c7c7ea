//! A way in for the fuzzer.

use std::sync::LazyLock;

use futures_util::StreamExt;
use rmcp::model::RequestId;
use serde_json::Value;

use super::secrets::Secrets;
use super::{events, input, listing, output};
use crate::config::Target;
use crate::tools::budget::ResultBudget;

static SECRETS: LazyLock<Secrets> = LazyLock::new(|| {
    let env = [("TOKEN".into(), "a-token-to-redact".into())].into();
    Secrets::of(&Target::Stdio { command: String::new(), args: Vec::new(), env, cwd: None })
});

/// Reads an MCP server's event stream, and each message in it as a result, a request for input and a list of tools.
pub async fn read_mcp_events(response: reqwest::Response) {
    let mut events = events::read(response, Some(RequestId::Number(1)));
    while let Some(Ok(event)) = events.next().await {
        let Some(Ok(message)) = event.data.as_deref().map(serde_json::from_str::<Value>) else { continue };
        let result = &message["result"];
        drop(
            output::read(result.clone(), None, &SECRETS, Some(&ResultBudget::left_by([])))
                .map(|output| output.to_text()),
        );
        drop(input::read(result.clone()));
        for spec in result["tools"].as_array().into_iter().flatten().cloned().filter_map(listing::parse) {
            listing::schema_problem(&spec.schema);
        }
    }
}
