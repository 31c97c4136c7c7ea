//! The body of `POST /v1/responses`, less its input and its tools.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use holdpoint_core::{Agent, ContextOptions, OutputFormat, RunId, Setup, ThreadId};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::choice::Choice;
use super::context_options::read_options;
use super::ids;
use super::ogx::ProviderData;
use super::tools::Tools;
use crate::error::ApiError;
use crate::extract::{read, read_object};
use crate::upload::BodyCharge;

/// The fields that a response shows as they were sent.
const ECHOED: &[&str] = &[
    "model",
    "instructions",
    "previous_response_id",
    "background",
    "max_tool_calls",
    "parallel_tool_calls",
    "max_output_tokens",
    "temperature",
    "top_p",
    "presence_penalty",
    "frequency_penalty",
    "truncation",
    "context_management",
    "metadata",
    "store",
    "safety_identifier",
    "prompt_cache_key",
];

/// A turn keeps many copies of its model's name.
const MAX_MODEL_BYTES: usize = 1 << 10;

const UNSUPPORTED: &[(&str, &str)] = &[("prompt", "stored prompts"), ("guardrails", "guardrails")];

pub(super) struct Request<'a> {
    pub(super) body: &'a Value,
    pub(super) fields: Fields<'a>,
    pub(super) conversation: Option<&'a str>,
    pub(super) tools: Tools,
    choice: Choice<'a>,
    format: Option<OutputFormat>,
    context: ContextOptions,
}

/// Unknown fields are ignored, because the API keeps gaining them.
#[derive(Deserialize)]
pub(super) struct Fields<'a> {
    model: &'a str,
    instructions: Option<&'a str>,
    pub(super) previous_response_id: Option<&'a str>,
    pub(super) store: Option<bool>,
    pub(super) stream: Option<bool>,
    pub(super) background: Option<bool>,
    parallel_tool_calls: Option<bool>,
    max_tool_calls: Option<u32>,
    /// OGX's cap on model replies.
    max_infer_iters: Option<NonZeroU32>,
    max_output_tokens: Option<NonZeroU32>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    presence_penalty: Option<f64>,
    frequency_penalty: Option<f64>,
    reasoning: Option<Reasoning>,
    #[serde(rename = "safety_identifier")]
    _safety_identifier: Option<&'a str>,
    #[serde(rename = "prompt_cache_key")]
    _prompt_cache_key: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Reasoning {
    effort: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct FormatFields<'a> {
    r#type: &'a str,
    name: Option<String>,
    schema: Option<Map<String, Value>>,
    strict: Option<bool>,
}

impl<'a> Request<'a> {
    pub(super) fn read(body: &'a Value, secrets: &ProviderData) -> Result<Self, ApiError> {
        if body.get("model").is_some_and(Value::is_null) {
            return Err(ApiError::missing("model"));
        }
        let fields: Fields<'_> = read(body, "")?;
        if fields.model.len() > MAX_MODEL_BYTES {
            return Err(ApiError::invalid("model", format_args!("the limit is {MAX_MODEL_BYTES} bytes")));
        }
        let is_asked_for = |value: &Value| ![Value::Null, false.into(), json!([])].contains(value);
        if let Some((key, feature)) = UNSUPPORTED.iter().find(|(key, _)| is_asked_for(&body[key])) {
            return Err(ApiError::unsupported(key, feature));
        }
        if fields.background == Some(true) && fields.store == Some(false) {
            return Err(ApiError::invalid("background", "this cannot be used together with `store: false`"));
        }
        check_range("temperature", fields.temperature, 0.0..=2.0)?;
        check_range("top_p", fields.top_p, 0.0..=1.0)?;
        check_range("presence_penalty", fields.presence_penalty, -2.0..=2.0)?;
        check_range("frequency_penalty", fields.frequency_penalty, -2.0..=2.0)?;
        check_metadata(&body["metadata"])?;
        let conversation = match &body["conversation"] {
            Value::Object(_) => Some(read(&body["conversation"]["id"], "conversation.id")?),
            id => read(id, "conversation")?,
        };
        if conversation.is_some() && fields.previous_response_id.is_some() {
            return Err(ApiError::invalid(
                "conversation",
                "this cannot be used together with `previous_response_id`",
            ));
        }
        Ok(Self {
            body,
            fields,
            conversation,
            tools: Tools::read(&body["tools"], secrets)?,
            choice: Choice::read(&body["tool_choice"])?,
            format: read_format(&body["text"])?,
            context: read_options(body)?,
        })
    }

    /// That of the response or the conversation that it names.
    pub(super) fn named_thread(&self) -> Option<ThreadId> {
        match self.fields.previous_response_id {
            Some(id) => RunId::parse_with_prefix(id, ids::RESPONSE).map(RunId::thread),
            None => ThreadId::parse_with_prefix(self.conversation?, ids::CONVERSATION),
        }
    }

    /// What a turn that this request starts runs on.
    pub(super) async fn setup(&self, scope: &Scope, memory: &BodyCharge) -> Result<Setup, ApiError> {
        let mut builder = scope.catalog().setup_builder(scope.tenant(), self.fields.model).await?;
        builder.context = self.context;
        if let Some(instructions) = self.fields.instructions {
            builder.instruct(instructions);
        }
        let has_only_searches = self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|tool| tool["type"].as_str().is_some_and(|kind| kind.starts_with("web_search")));
        for tool in self.tools.hosted.iter().filter(|tool| self.choice.allows_hosted(tool.kind())) {
            tool.add_to(&mut builder, scope, has_only_searches && self.choice.requires_a_call())?;
        }
        match builder.lead_agent() {
            Some((agent, tools)) => {
                self.tools.add_to(tools, scope, memory).await?;
                self.adjust(agent);
                for server in &self.tools.echo {
                    if let (Some(label), Some(about)) =
                        (server["server_label"].as_str(), server["server_description"].as_str())
                    {
                        agent.instruct(&format!("About the tools of the MCP server {label:?}: {about}"));
                    }
                }
                self.choice.apply(&mut agent.settings, tools)?;
            }
            None => self.check_fits_workflow()?,
        }
        Ok(builder.pin().map_err(Fault::Misdefined)?)
    }

    /// The fields of the response that come from the request. None holds a secret.
    pub(super) fn echo(&self) -> Map<String, Value> {
        let reasoning = self.fields.reasoning.as_ref();
        let derived = [
            ("tools", (!self.tools.echo.is_empty()).then(|| self.tools.echo.clone().into())),
            ("conversation", self.conversation.map(|id| json!({ "id": id }))),
            ("tool_choice", self.choice.echo(&self.body["tool_choice"])),
            ("text", self.format.as_ref().map(|format| json!({ "format": self.echo_format(format) }))),
            ("reasoning", reasoning.map(|given| json!({ "effort": given.effort, "summary": given.summary }))),
        ];
        let given =
            ECHOED.iter().map(|&key| (key, self.body.get(key).filter(|value| !value.is_null()).cloned()));
        given.chain(derived).filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    /// Open Responses requires each key, and has only null for the schema.
    fn echo_format(&self, format: &OutputFormat) -> Value {
        match format {
            OutputFormat::JsonObject => json!({ "type": "json_object" }),
            OutputFormat::JsonSchema { name, strict, .. } => json!({
                "type": "json_schema",
                "name": name,
                "description": self.body["text"]["format"]["description"].as_str(),
                "schema": null,
                "strict": strict.unwrap_or(false),
            }),
        }
    }

    /// Refuses what a caller would rely on, and what no one agent of a workflow could honour.
    fn check_fits_workflow(&self) -> Result<(), ApiError> {
        let asked_for = [
            ("tools", !self.tools.echo.is_empty()),
            ("tool_choice", !self.choice.is_free()),
            ("max_tool_calls", self.fields.max_tool_calls.is_some()),
            ("max_infer_iters", self.fields.max_infer_iters.is_some()),
            ("text.format", self.format.is_some()),
        ];
        asked_for.into_iter().find(|&(_, is_asked_for)| is_asked_for).map_or(Ok(()), |(key, _)| {
            Err(ApiError::invalid(
                key,
                "a workflow's agents have their own tools and settings, and take no others",
            ))
        })
    }

    /// A request's settings replace the agent's. Its limits can only tighten.
    fn adjust(&self, agent: &mut Agent) {
        let loop_settings = &mut agent.loop_settings;
        loop_settings.max_tool_calls = self.fields.max_tool_calls;
        loop_settings.max_turns =
            loop_settings.max_turns.min(self.fields.max_infer_iters.map_or(u32::MAX, u32::from));
        let (settings, given) = (&mut agent.settings, &self.fields);
        settings.temperature = given.temperature.or(settings.temperature);
        settings.top_p = given.top_p.or(settings.top_p);
        settings.presence_penalty = given.presence_penalty;
        settings.frequency_penalty = given.frequency_penalty;
        settings.parallel_tool_calls = given.parallel_tool_calls;
        settings.max_output_tokens = given.max_output_tokens.map(u32::from).or(settings.max_output_tokens);
        let effort = given.reasoning.as_ref().and_then(|reasoning| reasoning.effort.clone());
        settings.reasoning_effort = effort.or(settings.reasoning_effort.take());
        settings.format = self.format.clone().or(settings.format.take());
    }
}

fn check_range(key: &str, value: Option<f64>, range: RangeInclusive<f64>) -> Result<(), ApiError> {
    if value.is_none_or(|value| range.contains(&value)) {
        return Ok(());
    }
    Err(ApiError::invalid(key, format_args!("expected a number from {} to {}", range.start(), range.end())))
}

pub(super) fn check_metadata(metadata: &Value) -> Result<(), ApiError> {
    let pairs = read::<Option<BTreeMap<&str, &str>>>(metadata, "metadata")?.unwrap_or_default();
    let fits = |(key, value): (&&str, &&str)| key.chars().count() <= 64 && value.chars().count() <= 512;
    if pairs.len() <= 16 && pairs.iter().all(fits) {
        return Ok(());
    }
    Err(ApiError::invalid("metadata", "the limits are 16 pairs, 64 characters for a key and 512 for a value"))
}

fn read_format(text: &Value) -> Result<Option<OutputFormat>, ApiError> {
    if !(text.is_null() || text.is_object()) {
        return Err(ApiError::invalid("text", "expected an object"));
    }
    if text["format"].is_null() {
        return Ok(None);
    }
    let FormatFields { r#type, name, schema, strict } = read_object(&text["format"], "text.format")?;
    match (r#type, schema) {
        ("text", _) => Ok(None),
        ("json_object", _) => Ok(Some(OutputFormat::JsonObject)),
        ("json_schema", Some(mut schema)) => {
            // Every provider reads a schema's own description, and not all have another place for one.
            if let Some(description) = text["format"]["description"].as_str() {
                schema.entry("description").or_insert(description.into());
            }
            let name = name.unwrap_or_else(|| "output".into());
            Ok(Some(OutputFormat::JsonSchema { name, schema: schema.into(), strict }))
        }
        ("json_schema", None) => Err(ApiError::missing("text.format.schema")),
        _ => Err(ApiError::invalid("text.format.type", r#"expected "text", "json_object" or "json_schema""#)),
    }
}
