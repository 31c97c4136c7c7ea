//! The definition of an agent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::toolbox::legalise;
use crate::base::Schema;

/// A model with its instructions and limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The name that clients ask for.
    pub name: String,
    /// The provider's name in the configuration.
    pub provider: String,
    /// The model's name at the provider.
    pub model: String,
    /// The system prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// What is passed on to the provider.
    pub settings: ModelSettings,
    /// How the loop runs.
    #[serde(rename = "conduct")]
    pub loop_settings: LoopSettings,
    /// What its answer must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Arc<Schema>>,
}

impl Agent {
    /// Adds to its instructions.
    pub fn instruct(&mut self, text: &str) {
        self.instructions =
            Some(self.instructions.take().map_or_else(|| text.into(), |own| format!("{own}\n\n{text}")));
    }

    /// Asks for JSON in words as well, because some providers ignore the format.
    pub(crate) fn require_output(&mut self, name: &str, schema: Arc<Schema>) {
        self.instruct(&format!("Give your answer as JSON alone, fitting this schema: {}", schema.json()));
        let name = legalise(name);
        self.settings.format =
            Some(OutputFormat::JsonSchema { name, schema: schema.json().clone(), strict: None });
        self.output = Some(schema);
    }
}

/// Options of a model request. An absent one is left to the provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each has the meaning of OpenAI's parameter of that name")]
pub struct ModelSettings {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presence_penalty: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frequency_penalty: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallel_tool_calls: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<OutputFormat>,
    #[serde(default)]
    pub tool_choice: ToolChoice,
    /// The aliases of the only tools on offer in a turn's first request. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_tools: Vec<String>,
    /// The tools that the provider runs itself, as the Responses API defines them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosted_tools: Vec<Value>,
}

/// A form that the model's text must take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFormat {
    /// Any JSON object.
    JsonObject,
    /// JSON that fits a schema.
    JsonSchema {
        /// A name for the schema.
        name: String,
        /// The schema.
        schema: Value,
        /// Whether the provider should enforce it.
        strict: Option<bool>,
    },
}

/// Whether the model may or must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model chooses.
    #[default]
    Auto,
    /// It calls none.
    None,
    /// It calls at least one.
    Required,
    /// It calls the tool with this alias.
    Tool(String),
}

/// How an agent's loop runs, and where it stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoopSettings {
    /// The most model replies in one turn.
    pub max_turns: u32,
    /// How often a call that a person denied or edited is offered for approval again.
    pub max_repeats_after_denial: u32,
    /// Whether the calls of one reply wait for each other.
    pub tool_execution: ToolExecution,
    /// The most tokens, by our estimate, that one request shows the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_budget: Option<u32>,
    /// The most calls that a turn which it leads may send, those of its delegates included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tool_calls: Option<u32>,
}

impl Default for LoopSettings {
    fn default() -> Self {
        Self {
            max_turns: 25,
            max_repeats_after_denial: 1,
            tool_execution: ToolExecution::Concurrent,
            context_budget: None,
            max_tool_calls: None,
        }
    }
}

/// When the released calls of one reply are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolExecution {
    /// Each as soon as it is released.
    Concurrent,
    /// Each once those before it have settled.
    InOrder,
}
