//! The `[agents]` tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{
    AGENTS_LABEL, Agent, BUILT_IN_LABEL, BuiltIn, LoopSettings, ModelSettings, Role, ToolExecution,
    ToolPattern,
};

use super::providers::{self, Providers};
use crate::config::settings::References;
use crate::config::settings::agents::{AgentEntry, ChatSettings};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Table, nearest, values};

/// The keys that a workflow's manager has too.
pub(super) const MODEL_KEYS: &[&str] = &[
    "model",
    "instructions",
    "temperature",
    "top_p",
    "max_output_tokens",
    "reasoning_effort",
    "context_budget",
];

const KEYS: &[&str] = &[
    "description",
    "tools",
    "max_turns",
    "max_repeats_after_denial",
    "tool_execution",
    "interrupts",
    "on_message",
];

pub(super) fn read(
    root: &Table<'_>,
    providers: &Providers,
    references: &mut References,
) -> Result<BTreeMap<String, AgentEntry>, ConfigError> {
    let mut agents = BTreeMap::new();
    for entry in root.table("agents")?.entries() {
        let (name, table) = (entry.name()?, entry.table()?);
        table.allow_only(&[MODEL_KEYS, KEYS].concat())?;
        let agent = agent(&name, &table, providers)?;
        let description = table.optional("description", Entry::string)?;
        let (tools, chat) = (tools(&name, &table, references)?, chat(&table)?);
        agents.insert(name, AgentEntry { role: Role::Agent(Arc::new(agent)), description, tools, chat });
    }
    Ok(agents)
}

pub(super) fn agent(name: &str, table: &Table<'_>, providers: &Providers) -> Result<Agent, ConfigError> {
    let (provider, model) =
        table.required("model", r#""PROVIDER/MODEL""#)?.parse(|text| split_model(text, providers))?;
    Ok(Agent {
        name: name.into(),
        provider,
        model,
        instructions: table.optional("instructions", Entry::string)?,
        settings: model_settings(table)?,
        loop_settings: loop_settings(table)?,
        output: None,
    })
}

fn split_model(text: &str, providers: &Providers) -> Result<(String, String), Diagnostic> {
    let Some(first) = providers.keys().next() else {
        let fix = "add a `[providers.NAME]` table, pass --provider-url, or set OPENAI_API_KEY, \
                   ANTHROPIC_API_KEY or OLLAMA_HOST";
        return Err(Diagnostic::new("there is no provider for this model", fix));
    };
    let text = text.trim();
    let names = || providers.keys().map(String::as_str);
    let add_a_provider = || {
        let names = names().collect::<Vec<_>>().join("`, `");
        format!("start with a provider's name, as in `{first}/{text}`; the providers are `{names}`")
    };
    let (provider, model) =
        text.split_once('/')
            .or_else(|| Some((providers::only_name(providers)?, text)))
            .ok_or_else(|| Diagnostic::new("there are several providers for this model", add_a_provider()))?;
    if !providers.contains_key(provider) {
        let fix = nearest(provider, names())
            .map_or_else(add_a_provider, |provider| format!("did you mean `{provider}/{model}`?"));
        return Err(Diagnostic::new(format!("there is no provider named `{provider}`"), fix));
    }
    if model.is_empty() {
        return Err(Diagnostic::new("the model's name is missing", format!("write `{provider}/MODEL`")));
    }
    Ok((provider.into(), model.into()))
}

fn tools(
    agent: &str,
    table: &Table<'_>,
    references: &mut References,
) -> Result<Vec<ToolPattern>, ConfigError> {
    let elements = table.elements("tools", r#"tools = ["bank/*"]"#)?;
    let mut patterns = Vec::new();
    for element in elements {
        let pattern = element.parse(values::tool_pattern)?;
        if pattern.names_server(BUILT_IN_LABEL) {
            let names = BuiltIn::OFFERED.map(|built_in| built_in.tool(None).alias);
            if !names.iter().any(|name| pattern.matches(BUILT_IN_LABEL, name)) {
                return Err(element
                    .error("there is no such built-in tool", format!("use `{}`", names.join("` or `"))));
            }
        } else if pattern.names_server(AGENTS_LABEL) {
            references.delegates.push((agent.into(), pattern.clone(), element.public_location()));
        } else {
            references.agent_tools.push((pattern.clone(), element.public_location()));
        }
        patterns.push(pattern);
    }
    Ok(patterns)
}

fn model_settings(table: &Table<'_>) -> Result<ModelSettings, ConfigError> {
    Ok(ModelSettings {
        temperature: table.optional("temperature", |entry| entry.number(0.0..=2.0))?,
        top_p: table.optional("top_p", |entry| entry.number(0.0..=1.0))?,
        max_output_tokens: table.count("max_output_tokens", 1)?,
        // Providers keep adding levels, so they are the judge of this one.
        reasoning_effort: table.optional("reasoning_effort", Entry::string)?,
        ..ModelSettings::default()
    })
}

fn loop_settings(table: &Table<'_>) -> Result<LoopSettings, ConfigError> {
    let defaults = LoopSettings::default();
    let executions = [("concurrent", ToolExecution::Concurrent), ("in_order", ToolExecution::InOrder)];
    Ok(LoopSettings {
        max_turns: table.count("max_turns", 1)?.unwrap_or(defaults.max_turns),
        max_repeats_after_denial: table
            .count("max_repeats_after_denial", 0)?
            .unwrap_or(defaults.max_repeats_after_denial),
        tool_execution: table.choice("tool_execution", &executions)?.unwrap_or(defaults.tool_execution),
        context_budget: table.count("context_budget", 1)?,
        ..defaults
    })
}

pub(super) fn chat(table: &Table<'_>) -> Result<ChatSettings, ConfigError> {
    let is = |key, no, yes| table.choice(key, &[(no, false), (yes, true)]);
    Ok(ChatSettings {
        shows_all_holds: is("interrupts", "one", "all")?.unwrap_or_default(),
        supersedes: is("on_message", "refuse", "supersede")?.unwrap_or_default(),
    })
}
