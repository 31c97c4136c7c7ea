//! The calls API, for functions that run in their caller's own process.

use std::time::Duration;

use axum::Json;
use axum::http::Method;
use holdpoint_core::{Arguments, CallId, CallerWords, ToolOutput, json_size};
use holdpoint_runtime::base::limits::RequestClass;
use holdpoint_runtime::base::text::is_invisible;
use holdpoint_runtime::engine::CallRequest;
use holdpoint_runtime::views::CallView;
use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::openapi::Api;
use super::params::{Param, ParamValue};
use crate::access::OutsideCaller;
use crate::error::{ApiError, or_not_found};
use crate::extract::{Body, ExactBody, Filters, Params, read};

const MAX_WAIT_SECONDS: u64 = 300;
const MAX_LABEL_BYTES: usize = 64;
const MAX_NAME_BYTES: usize = 128;
const MAX_ID_BYTES: usize = 256;
const MAX_KEY_BYTES: usize = 512;
/// For `description` and for `context`, which every reviewer is shown.
const MAX_WORDS_BYTES: usize = 16 << 10;
const MAX_SCHEMA_BYTES: usize = 256 << 10;

#[inline]
pub(super) fn register(api: &mut Api) {
    api.route(Method::POST, "/calls", "proposeCall", propose)
        .summary("Ask for leave to run a function")
        .body::<Proposal>()
        .reply::<CallView>("200", "The new call, or the one that the request repeats.")
        .refusal("409", "`idempotency_key_reused`: the key was used for another tool or other arguments.")
        .refusal("429", "`too_many_holds`: too many of the caller's calls wait for a person already.");
    api.route(Method::GET, "/calls/{id}", "getCall", show)
        .summary("Show a call, or wait for its decision")
        .query::<WaitFilter>()
        .reply::<CallView>("200", "The call as it stands.");
    api.route(Method::POST, "/calls/{id}/claim", "claimCall", claim)
        .summary("Take the leave to run a call, which one worker gets")
        .body::<Claim>()
        .reply::<CallView>("200", "The call, with the arguments to run.")
        .refusal("409", "`not_ready` or `already_claimed`.");
    api.route(Method::POST, "/calls/{id}/result", "reportCall", report)
        .class(RequestClass::Decision)
        .summary("Say what came of a call")
        .body::<Report>()
        .reply::<CallView>("200", "The result is stored, or repeats the one that is.")
        .refusal("409", "`not_claimed`, or `already_settled` for a second result that differs.");
    api.route(Method::POST, "/calls/{id}/cancel", "cancelCall", withdraw)
        .class(RequestClass::Decision)
        .summary("Withdraw a call that nobody has claimed")
        .reply::<CallView>("200", "The call will not run.")
        .refusal("409", "`already_claimed`.");
}

/// A call that the caller will run itself.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CallProposal")]
struct Proposal {
    /// Names this call, so that a repeat gets the same one. It is required, unless `join` is set.
    key: Option<String>,
    /// In place of a key: be the like call that nobody has claimed, if there is one.
    #[serde(default)]
    join: bool,
    /// As `LABEL/NAME`, with a label that no configured server has.
    tool: String,
    #[serde(default)]
    arguments: Arguments,
    /// What the tool does.
    description: Option<String>,
    /// A JSON Schema that the arguments must fit, also after an edit.
    schema: Option<Map<String, Value>>,
    /// What rules see as `agent`. The default is the caller's principal.
    agent: Option<String>,
    /// The conversation or job that the call belongs to.
    session: Option<String>,
    /// Anything that a reviewer should know. With `join`, like calls have the same `cwd` in it.
    context: Option<Map<String, Value>>,
    /// What the call would do, as text or as JSON. A reviewer sees it as the caller's own claim.
    #[serde(default)]
    preview: Value,
    /// How long its worker has to report, as in `90s`. The default is `5m`.
    timeout: Option<String>,
    /// Claims the call at once, if it is ready and nobody has edited it.
    worker: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CallClaim")]
struct Claim {
    /// Random for each attempt to run the call. The same worker may repeat its claim, and no other can.
    worker: String,
}

/// It has either `value` or `error`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CallReport")]
struct Report {
    /// The one that claimed the call.
    worker: String,
    /// What the function returned.
    #[serde(default)]
    value: Value,
    /// How it failed.
    error: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct WaitFilter {
    /// How many seconds to wait for the call to leave `waiting`.
    wait: Param<Seconds>,
}

struct Seconds(u64);

impl ParamValue for Seconds {
    fn parse(text: &str) -> Result<Self, String> {
        let seconds = text.parse().ok().filter(|seconds| *seconds <= MAX_WAIT_SECONDS);
        seconds.map(Self).ok_or_else(|| format!("a number of seconds from 0 to {MAX_WAIT_SECONDS}"))
    }

    fn schema() -> Schema {
        json_schema!({ "type": "integer", "minimum": 0, "maximum": MAX_WAIT_SECONDS })
    }
}

async fn propose(
    OutsideCaller(scope): OutsideCaller,
    ExactBody(body): ExactBody,
) -> Result<Json<CallView>, ApiError> {
    let request = read::<Proposal>(&body, "")?.checked()?;
    Ok(Json(scope.propose(request, &body.memory.charge).await?))
}

async fn show(
    OutsideCaller(scope): OutsideCaller,
    Params(text): Params,
    Filters(filter): Filters<WaitFilter>,
) -> Result<Json<CallView>, ApiError> {
    let limit = Duration::from_secs(filter.wait.0.map_or(0, |seconds| seconds.0));
    scope.wait(call_id(&text)?, limit).await.map(Json).map_err(or_not_found("call", &text))
}

async fn claim(
    OutsideCaller(scope): OutsideCaller,
    Params(text): Params,
    Body(body): Body,
) -> Result<Json<CallView>, ApiError> {
    let Claim { worker } = read(&body, "")?;
    check_length("worker", &worker, MAX_ID_BYTES)?;
    scope.claim(call_id(&text)?, &worker).await.map(Json).map_err(or_not_found("call", &text))
}

async fn report(
    OutsideCaller(scope): OutsideCaller,
    Params(text): Params,
    Body(body): Body,
) -> Result<Json<CallView>, ApiError> {
    let Report { worker, value, error } = read(&body, "")?;
    let output = match error {
        Some(error) if value.is_null() => ToolOutput::error(error),
        None if body.get("value").is_some() => {
            ToolOutput { structured: Some(value).filter(|value| !value.is_null()), ..ToolOutput::default() }
        }
        _ => return Err(ApiError::invalid("value", "give either `value` or `error`")),
    };
    scope.report(call_id(&text)?, &worker, output).await.map(Json).map_err(or_not_found("call", &text))
}

async fn withdraw(
    OutsideCaller(scope): OutsideCaller,
    Params(text): Params,
) -> Result<Json<CallView>, ApiError> {
    scope.withdraw(call_id(&text)?).await.map(Json).map_err(or_not_found("call", &text))
}

fn call_id(text: &str) -> Result<CallId, ApiError> {
    text.parse().map_err(|_| ApiError::not_found("call", text))
}

impl Proposal {
    fn checked(self) -> Result<CallRequest, ApiError> {
        let Self {
            key,
            join,
            tool,
            arguments,
            description,
            schema,
            agent,
            session,
            context,
            preview,
            timeout,
            worker,
        } = self;
        match (&key, join) {
            (None, false) => return Err(ApiError::missing("key")),
            (Some(_), true) => {
                return Err(ApiError::invalid("join", "it takes the place of `key`; give only one"));
            }
            _ => {}
        }
        let texts = [
            ("key", &key, MAX_KEY_BYTES),
            ("worker", &worker, MAX_ID_BYTES),
            ("session", &session, MAX_ID_BYTES),
        ];
        for (field, text, limit) in texts {
            text.iter().try_for_each(|text| check_length(field, text, limit))?;
        }
        agent.iter().try_for_each(|agent| check_name("agent", agent))?;
        let (label, name) = split_tool(&tool)?;
        let (schema, context) = (schema.map(Value::from), context.unwrap_or_default());
        let preview =
            (!preview.is_null()).then(|| preview.as_str().map_or_else(|| preview.to_string(), String::from));
        let preview = preview.map(|text| holdpoint_core::Preview::claimed(text).into());
        let sizes = [
            ("description", description.as_ref().map_or(0, String::len), MAX_WORDS_BYTES),
            ("context", json_size(&context.clone().into()), MAX_WORDS_BYTES),
            ("schema", schema.as_ref().map_or(0, json_size), MAX_SCHEMA_BYTES),
        ];
        if let Some((field, _, limit)) = sizes.into_iter().find(|(_, size, limit)| size > limit) {
            return Err(ApiError::invalid(field, format_args!("it is larger than {limit} bytes")));
        }
        let (label, name, words) =
            (label.into(), name.into(), CallerWords { agent, session, context, preview });
        Ok(CallRequest { key, label, name, description, schema, arguments, words, timeout, worker })
    }
}

/// A label is plain ASCII, so that it cannot look like a configured one.
fn split_tool(tool: &str) -> Result<(&str, &str), ApiError> {
    let is_label = |label: &str| {
        (1..=MAX_LABEL_BYTES).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let (label, name) = tool.split_once('/').filter(|(label, _)| is_label(label)).ok_or_else(|| {
        let expected = format_args!(
            "expected LABEL/NAME, with a label of 1 to {MAX_LABEL_BYTES} letters, digits, `_`, `.` and `-`"
        );
        ApiError::invalid("tool", expected)
    })?;
    check_name("tool", name).map(|()| (label, name))
}

/// Rules compare it exactly, so it must be what it looks like.
fn check_name(field: &str, name: &str) -> Result<(), ApiError> {
    let is_plain = name == name.trim() && !name.chars().any(|each| each.is_control() || is_invisible(each));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    let expected = format_args!("expected a name of 1 to {MAX_NAME_BYTES} bytes of visible text");
    Err(ApiError::invalid(field, expected))
}

fn check_length(field: &str, text: &str, limit: usize) -> Result<(), ApiError> {
    let fits = (1..=limit).contains(&text.len());
    fits.then_some(()).ok_or_else(|| ApiError::invalid(field, format_args!("expected 1 to {limit} bytes")))
}
