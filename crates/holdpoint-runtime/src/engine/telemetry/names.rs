//! Keeps the values of labels to those that the operator chose. Requests and imports can name anything.

use std::collections::HashSet;

use holdpoint_core::{Agent, Host, Role, Rule, Tool, Workflow};
use parking_lot::{Mutex, RwLock};

use crate::config::Config;

const OTHER: &str = "other";

/// A configured server chooses its tools' names, and may keep changing them.
const MAX_TOOLS: usize = 500;

pub(super) struct Names {
    configured: RwLock<Configured>,
    tools: Mutex<HashSet<String>>,
}

struct Configured {
    agents: HashSet<String>,
    providers: HashSet<String>,
    models: HashSet<String>,
    rules: HashSet<String>,
}

impl Configured {
    fn new(config: &Config) -> Self {
        let agents = config.agents.values().filter_map(|agent_entry| asker(&agent_entry.role));
        Self {
            agents: config.agents.keys().cloned().collect(),
            providers: config.providers.keys().cloned().collect(),
            models: agents.map(|agent| agent.model.clone()).collect(),
            rules: config.policy.rules.iter().map(Rule::label).collect(),
        }
    }
}

impl Names {
    pub(super) fn new(config: &Config) -> Self {
        Self { configured: Configured::new(config).into(), tools: Mutex::default() }
    }

    pub(super) fn replace(&self, config: &Config) {
        *self.configured.write() = Configured::new(config);
    }

    pub(super) fn agent(&self, agent: &Agent) -> String {
        among(&self.configured.read().agents, &agent.name)
    }

    pub(super) fn provider(&self, agent: &Agent) -> String {
        among(&self.configured.read().providers, &agent.provider)
    }

    pub(super) fn model(&self, agent: &Agent) -> String {
        among(&self.configured.read().models, &agent.model)
    }

    pub(super) fn rule(&self, rule: Option<&str>) -> String {
        rule.map(|rule| among(&self.configured.read().rules, rule)).unwrap_or_default()
    }

    pub(super) fn tool(&self, tool: Option<&Tool>) -> String {
        let Some(tool) = tool.filter(|tool| matches!(tool.host, Host::Configured { .. } | Host::Function))
        else {
            return OTHER.into();
        };
        let (name, mut seen) = (format!("{}/{}", tool.label, tool.spec.name), self.tools.lock());
        let is_admitted = seen.contains(&name) || (seen.len() < MAX_TOOLS && seen.insert(name.clone()));
        if is_admitted { name } else { OTHER.into() }
    }
}

fn asker(role: &Role) -> Option<&Agent> {
    match role {
        Role::Agent(agent) => Some(agent),
        Role::External => None,
        Role::Workflow(workflow) => match &**workflow {
            Workflow::Magentic(team) => Some(&team.manager),
            Workflow::GroupChat(chat) => chat.manager.as_ref(),
            _ => None,
        },
    }
}

fn among(known: &HashSet<String>, name: &str) -> String {
    if known.contains(name) { name } else { OTHER }.into()
}
