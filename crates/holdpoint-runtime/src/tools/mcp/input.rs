//! Results that ask for input, and the parameters that answer them.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{Input, InputMode, InputRequest, InputRound, Schema, ServerState, json_size};
use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::fault::Fault;

const MAX_REQUESTS: usize = 16;
/// For the requests and the state together.
const MAX_ROUND_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputRequired {
    input_requests: Option<BTreeMap<String, Request>>,
    request_state: Option<String>,
}

#[derive(Deserialize)]
struct Request {
    method: String,
    #[serde(default)]
    params: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Elicitation {
    mode: Option<String>,
    message: String,
    requested_schema: Option<Map<String, Value>>,
    url: Option<String>,
}

pub(super) fn is_required(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

/// The server may have acted before it asked, so whatever cannot be put to a person is [`Fault::Lost`].
pub(super) fn read(result: Value) -> Result<InputRound, Fault> {
    if json_size(&result) > MAX_ROUND_BYTES {
        return Err(unanswerable(&format!("in more than {} KiB", MAX_ROUND_BYTES >> 10)));
    }
    let InputRequired { input_requests, request_state } =
        serde_json::from_value(result).map_err(|_| Fault::malformed())?;
    let requests = input_requests.unwrap_or_default();
    if requests.is_empty() && request_state.is_none() {
        return Err(Fault::malformed());
    }
    if requests.len() > MAX_REQUESTS {
        return Err(unanswerable(&format!("with more than {MAX_REQUESTS} requests at once")));
    }
    let requests = requests.into_iter().map(|(key, request)| read_request(key, request));
    Ok(InputRound { requests: requests.collect::<Result<_, _>>()?, state: request_state.map(ServerState) })
}

fn read_request(key: String, request: Request) -> Result<InputRequest, Fault> {
    if request.method != "elicitation/create" {
        return Err(unanswerable("of a kind that Holdpoint does not offer, such as sampling or roots"));
    }
    let Elicitation { mode, message, requested_schema, url } =
        serde_json::from_value(request.params).map_err(|_| Fault::malformed())?;
    let mode = match (mode.as_deref(), requested_schema, url) {
        (None | Some("form"), Some(mut keywords), _) => {
            keywords.insert("type".into(), "object".into());
            let schema = Schema::new(keywords.into());
            if schema.defect().is_some() {
                return Err(unanswerable("with a form whose schema is unusable"));
            }
            InputMode::Form(Arc::new(schema))
        }
        // A client will make a link of it, and `javascript:` would run in that client's page.
        (Some("url"), _, Some(url)) => match Url::parse(&url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => InputMode::Url(url.into()),
            _ => return Err(unanswerable("at an address that is not a web page")),
        },
        _ => return Err(Fault::malformed()),
    };
    Ok(InputRequest { key, message, mode })
}

fn unanswerable(how: &str) -> Fault {
    Fault::Lost(format!("the server stopped to ask for input {how}"))
}

/// The `inputResponses` of a call that is sent again, if anything was asked.
pub(super) fn responses(input: &Input) -> Option<BTreeMap<String, Value>> {
    let responses = input.round.requests.iter().zip(&input.answers).map(|(request, answer)| {
        let response = match (answer, &request.mode) {
            (Some(content), InputMode::Form(_)) => json!({ "action": "accept", "content": content }),
            (Some(_), InputMode::Url(_)) => json!({ "action": "accept" }),
            (None, _) => json!({ "action": "decline" }),
        };
        (request.key.clone(), response)
    });
    (!input.answers.is_empty()).then(|| responses.collect())
}

/// Recognises the refusal of a state that has expired, or that another process made.
///
/// The official SDKs call it an invalid parameter. The arguments passed before, so it is the state or an answer.
pub(super) fn explain(fault: Fault, input: Option<&Input>) -> Fault {
    let has_state = input.is_some_and(|input| input.round.state.is_some());
    match fault {
        Fault::Rejected { code, message }
            if has_state && (code == ErrorCode::INVALID_PARAMS.0 || message.contains("requestState")) =>
        {
            Fault::Forgotten(message)
        }
        fault => fault,
    }
}
