//! Builders for providers, MCP servers, agents and rules.

use std::time::Duration;

use holdpoint_runtime::config::Tables;
use secrecy::SecretString;

use crate::settings::{approver_setters, duration, setters, text, texts};
use crate::testing::ScriptedModel;
use crate::tool::OnUnknown;

/// A server that runs models.
#[derive(Clone, Debug)]
#[must_use]
pub struct Provider {
    pub(crate) settings: Tables,
    pub(crate) api_key: Option<SecretString>,
    pub(crate) script: Option<ScriptedModel>,
}

impl Provider {
    /// A well-known one, such as `openai`, `anthropic` or `ollama`. Unless you give them, its key and
    /// its URL come from its usual environment variables.
    pub fn preset(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("preset", name.into()), api_key: None, script: None }
    }

    /// One that speaks OpenAI's chat completions, as Ollama, vLLM and llama.cpp do.
    pub fn chat(base_url: impl Into<String>) -> Self {
        Self::speaking("chat", base_url.into())
    }

    /// One that speaks OpenAI's Responses API.
    pub fn responses(base_url: impl Into<String>) -> Self {
        Self::speaking("responses", base_url.into())
    }

    /// One that speaks Anthropic's Messages API.
    pub fn anthropic(base_url: impl Into<String>) -> Self {
        Self::speaking("anthropic", base_url.into())
    }

    /// The key to send. It is never stored or shown.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        let key = key.into();
        Self { api_key: Some(key.trim()).filter(|key| !key.is_empty()).map(Into::into), ..self }
    }

    setters! {
        /// Replaces a preset's URL.
        base_url(url: impl Into<String>) => text;
        /// The longest that one attempt may take. The default is 30 minutes.
        timeout(timeout: Duration) => duration;
        /// The longest wait for the next piece of a reply. The default is 5 minutes.
        idle_timeout(timeout: Duration) => duration;
        /// Further attempts after a failure that may pass. The default is 2.
        max_retries(count: u32);
        /// The tools that requests may ask it to run itself: `web_search`, `file_search`, `code_interpreter`.
        hosted_tools(names: impl IntoIterator<Item = impl Into<String>>) => texts;
        /// What its models are told about and not shown: `images`, `files`.
        mention_only(kinds: impl IntoIterator<Item = impl Into<String>>) => texts;
    }

    fn speaking(api: &str, base_url: String) -> Self {
        let mut settings = Tables::of("api", api);
        settings.set("base_url", base_url);
        Self { settings, api_key: None, script: None }
    }
}

/// A provider whose every model is this script.
impl From<ScriptedModel> for Provider {
    fn from(script: ScriptedModel) -> Self {
        Self { settings: Tables::default(), api_key: None, script: Some(script) }
    }
}

/// An MCP server. Its tools wait for approval unless a [`Rule`] says otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct McpServer {
    pub(crate) settings: Tables,
}

impl McpServer {
    /// One that is reached over HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self { settings: Tables::of("url", url.into()) }
    }

    /// A program that speaks MCP over stdio. It is started when it is first needed, without a shell.
    pub fn stdio(command: impl Into<String>) -> Self {
        Self { settings: Tables::of("command", command.into()) }
    }

    /// Adds a header for an HTTP server. It is never stored or shown.
    pub fn header(self, name: &str, value: impl Into<String>) -> Self {
        self.with(&["headers", name], value.into())
    }

    setters! {
        /// The program's arguments.
        args(args: impl IntoIterator<Item = impl Into<String>>) => texts;
    }

    /// Adds a variable for the program, which inherits only basics such as `PATH`.
    pub fn env(self, name: &str, value: impl Into<String>) -> Self {
        self.with(&["env", name], value.into())
    }

    /// As [`Tool::timeout`](crate::Tool::timeout), for one of its tools.
    pub fn timeout(self, tool: &str, timeout: Duration) -> Self {
        self.with(&["tools", tool, "timeout"], duration(timeout))
    }

    /// As [`Tool::on_unknown`](crate::Tool::on_unknown), for one of its tools.
    pub fn on_unknown(self, tool: &str, action: OnUnknown) -> Self {
        self.with(&["tools", tool, "on_unknown"], action.name().into())
    }

    fn with(mut self, path: &[&str], value: String) -> Self {
        self.settings.nest(path, value);
        self
    }
}

/// A model and its settings. Where the provider's own settings will do, a plain name stands for one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    pub(crate) settings: Tables,
}

impl Model {
    /// `provider/model`. With one provider, a model without a slash needs no prefix.
    pub fn new(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("model", name.into()) }
    }

    setters! {
        /// From 0 to 2.
        temperature(temperature: f64);
        /// From 0 to 1.
        top_p(top_p: f64);
        /// The most tokens in one reply.
        max_output_tokens(count: u32);
        /// A level that the provider knows, such as `low`.
        reasoning_effort(level: impl Into<String>) => text;
    }
}

impl From<&str> for Model {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Model {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// A model with instructions and tools.
#[derive(Clone, Debug)]
#[must_use]
pub struct Agent {
    pub(crate) settings: Tables,
}

impl Agent {
    /// An agent with no instructions and no tools.
    pub fn new(model: impl Into<Model>) -> Self {
        Self { settings: model.into().settings }
    }

    setters! {
        /// The system prompt.
        instructions(instructions: impl Into<String>) => text;
        /// What it is good for, which managers and other agents are told.
        description(description: impl Into<String>) => text;
        /// Patterns for its tools, such as `bank/*`, `agents/researcher` or `builtin/ask_user`.
        tools(patterns: impl IntoIterator<Item = impl Into<String>>) => texts;
        /// The most model replies in one turn. The default is 25.
        max_turns(count: u32);
        /// How often a call that a person denied or edited is offered again. The default is 1.
        max_repeats_after_denial(count: u32);
        /// About how many tokens a request may have before old messages are summarised. The default is the model's window.
        context_budget(tokens: u32);
    }

    /// Makes each call of a reply wait for those before it. By default they run concurrently.
    pub fn calls_in_order(mut self) -> Self {
        self.settings.set("tool_execution", "in_order");
        self
    }
}

/// Says whether calls run, wait for a person or are refused. The first rule that matches applies.
///
/// A pattern is `set/tool` or `server/tool`, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    pub(crate) settings: Tables,
}

impl Rule {
    /// These calls run without asking.
    pub fn allow(pattern: impl Into<String>) -> Self {
        Self::saying("allow", pattern.into())
    }

    /// These calls wait for a person, as a tool's do when no rule matches.
    pub fn ask(pattern: impl Into<String>) -> Self {
        Self::saying("ask", pattern.into())
    }

    /// These calls never run.
    pub fn deny(pattern: impl Into<String>) -> Self {
        Self::saying("deny", pattern.into())
    }

    approver_setters!();

    setters! {
        /// What holds call the rule. The default is its pattern and its condition.
        name(name: impl Into<String>) => text;
        /// A CEL condition on `args`, `agent`, `caller`, `tool` and `now`, such as `args.amount > 100`.
        when(condition: impl Into<String>) => text;
    }

    fn saying(effect: &str, pattern: String) -> Self {
        let mut settings = Tables::of("tool", pattern);
        settings.set("effect", effect);
        Self { settings }
    }
}
