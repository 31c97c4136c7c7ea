//! Puts a [`Holdpoint`] together from a configuration and from Rust.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdpoint_core::{Author, Channel, FUNCTIONS_LABEL};
use holdpoint_runtime::base::caller::Caller;
use holdpoint_runtime::base::error::{Error, Fault};
use holdpoint_runtime::config::{self, BuilderInputs, Tables};
use holdpoint_runtime::engine::Catalog;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::reload::Assembly;
use holdpoint_runtime::tools::mcp::schema_problem;
use holdpoint_runtime::tools::rust::RustTool;

use crate::config::Config;
use crate::demo;
use crate::holdpoint::Holdpoint;
use crate::parts::{Agent, McpServer, Provider, Rule};
use crate::testing::ScriptedModel;
use crate::tool::{Function, Tool};
use crate::workflow::Workflow;

/// Gathers providers, tools, agents, workflows and rules, in any order. [`Self::open`] checks them all.
///
/// Names consist of letters, digits, `_`, `-` and `.`, and none may be given twice.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    config: Option<Config>,
    store: Option<PathBuf>,
    additions: BuilderInputs,
    scripts: BTreeMap<String, ScriptedModel>,
    /// By label, with the functions under their own.
    code: BTreeMap<String, Vec<RustTool>>,
    /// The first mistake that the tables cannot show.
    mistake: Option<String>,
}

impl Holdpoint {
    /// Starts from nothing. Only a [`Provider::preset`] reads the environment.
    pub fn builder() -> Builder {
        let (additions, scripts, code) = Default::default();
        Builder { config: None, store: None, additions, scripts, code, mistake: None }
    }

    /// Opens the store of a configuration, and carries on with its unfinished threads.
    ///
    /// As in `holdpoint serve`, patterns that match no tool are left for [`Self::check`] to find.
    pub async fn open(config: Config) -> Result<Self, Error> {
        Self::builder().config(config).start(false).await
    }
}

impl Builder {
    /// Builds on a configuration. Its rules come first, and its agents and nodes may name the tools
    /// and functions that are added here.
    pub fn config(self, config: Config) -> Self {
        Self { config: Some(config), ..self }
    }

    /// The SQLite file, or a `postgres://` URL. The default is the configuration's, or else `holdpoint-data/holdpoint.db`.
    pub fn store(mut self, path: impl Into<PathBuf>) -> Self {
        self.store = Some(path.into());
        self
    }

    /// Adds a provider, or a [`ScriptedModel`] in place of one.
    pub fn provider(mut self, name: &str, provider: impl Into<Provider>) -> Self {
        let Provider { mut settings, api_key, script } = provider.into();
        if let Some(script) = script {
            self.scripts.insert(name.into(), script);
            return self.define(&["scripts", name], settings);
        }
        if let Some(key) = api_key {
            settings.set("api_key_env", name);
            self.additions.keys.insert(name.into(), key);
        }
        self.define(&["providers", name], settings)
    }

    /// Adds an MCP server, whose tools are then `NAME/TOOL`.
    pub fn mcp(self, name: &str, server: McpServer) -> Self {
        self.define(&["mcp", name], server.settings)
    }

    /// Adds a tool to a tool set, as `SET/TOOL`. Rules, holds and clients see a set as they do a server.
    pub fn tool(mut self, set: &str, Tool { mut settings, code, preview }: Tool) -> Self {
        let name = code.spec.name.clone();
        if let Some(preview) = preview {
            let function = format!("preview_{set}_{name}");
            settings.nest(&["preview", "tool"], format!("{FUNCTIONS_LABEL}/{function}"));
            self = self.function(preview.into_function(function));
        }
        if let Some(problem) = schema_problem(&code.spec.schema) {
            self.mistake.get_or_insert(format!("tools.{set}.{name}: {problem} (take a struct, or `()`)"));
        }
        self.code.entry(set.into()).or_default().push(code);
        self.define(&["tools", set, &name], settings)
    }

    /// Adds a function for graphs to call.
    pub fn function(mut self, Function { settings, code }: Function) -> Self {
        let name = code.spec.name.clone();
        self.code.entry(FUNCTIONS_LABEL.into()).or_default().push(code);
        self.define(&[FUNCTIONS_LABEL, &name], settings)
    }

    /// Adds an agent.
    pub fn agent(self, name: &str, agent: Agent) -> Self {
        self.define(&["agents", name], agent.settings)
    }

    /// Adds a [workflow](crate::workflow), which can be run wherever an agent can.
    pub fn workflow(self, name: &str, workflow: impl Into<Workflow>) -> Self {
        let Workflow { settings, nodes } = workflow.into();
        nodes.into_iter().fold(self.define(&["workflows", name], settings), |builder, (key, node)| {
            builder.define(&["workflows", name, "nodes", &key], node.settings)
        })
    }

    /// Adds a rule after those so far.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.additions.tables.push("rules", rule.settings);
        self
    }

    /// Opens the store, creating it if need be, and carries on with its unfinished threads.
    ///
    /// First it refuses, as [`ErrorKind::Config`](crate::ErrorKind::Config), whatever a configuration
    /// file may not say, and any name or pattern that leads nowhere. It connects to no MCP server:
    /// [`Holdpoint::check`] looks at their tools.
    pub async fn open(self) -> Result<Holdpoint, Error> {
        self.start(true).await
    }

    fn define(mut self, path: &[&str], settings: Tables) -> Self {
        if !self.additions.tables.nest(path, settings) {
            self.mistake.get_or_insert(format!("{}: this name is given twice", path.join(".")));
        }
        self
    }

    async fn start(mut self, requires_tools: bool) -> Result<Holdpoint, Error> {
        let config = self.config.take().map_or_else(config::Config::empty, |config| config.0);
        let assembly =
            Assembly { build: Box::new(move |config| self.clone().assemble(config)), requires_tools };
        let Caller { tenant, principal, .. } = Caller::local();
        Ok(Holdpoint::new(
            Runtime::start(config, assembly).await?,
            tenant,
            Author::new(principal, Channel::Library),
        ))
    }

    fn assemble(mut self, mut config: config::Config) -> Result<(config::Config, Catalog), Fault> {
        if let Some(mistake) = self.mistake {
            return Err(Fault::Misconfigured(mistake));
        }
        if let Some(store) = &self.store {
            config.set_store(store).map_err(Fault::Misconfigured)?;
        }
        if self.additions.tables.is_empty() && config.can_add_demo(demo::NAME) {
            let folder = config.store_file().and_then(Path::parent).unwrap_or(Path::new(""));
            self = self.provider(config::DEMO_PROVIDER, demo::model());
            self = self.tool(demo::NAME, demo::tool(folder)).agent(demo::NAME, demo::agent());
        }
        let config = config.with(&self.additions).map_err(Fault::Misconfigured)?;
        let mut catalog = Catalog::new(&config)?;
        self.scripts.into_iter().for_each(|(name, script)| catalog.add_model(name, Arc::new(script)));
        self.code.into_iter().for_each(|(label, tools)| catalog.add_tools(label, tools));
        Ok((config, catalog))
    }
}
