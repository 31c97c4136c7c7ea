//! The `[workflows]` tables.

mod graph;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{Expression, GroupChat, Handoff, Magentic, Prompts, Role, Workflow};

use super::agents::{MODEL_KEYS, Offering};
use super::diagnostic::{ConfigError, Diagnostic, suggest};
use super::providers::Providers;
use super::reader::{Entry, Table};
use super::source::Location;
use super::{Config, Mentions, agents, values};

const COMMON_KEYS: &[&str] = &["kind", "description", "interrupts", "on_message"];

type Read = fn(&mut Reader<'_>, &Table<'_>) -> Result<Workflow, ConfigError>;

const KINDS: &[(&str, Read)] = &[
    ("graph", graph::read),
    ("sequential", sequential),
    ("concurrent", concurrent),
    ("handoff", handoff),
    ("group_chat", group_chat),
    ("magentic", magentic),
];

/// What one workflow's table may refer to.
struct Reader<'a> {
    name: &'a str,
    agents: &'a [&'a str],
    workflows: &'a [&'a str],
    providers: &'a Providers,
    mentions: &'a mut Mentions,
}

pub(super) fn read(
    root: &Table<'_>,
    providers: &Providers,
    known: &BTreeMap<String, Offering>,
    mentions: &mut Mentions,
) -> Result<BTreeMap<String, Offering>, ConfigError> {
    let tables = root.table("workflows")?;
    let (agents, mut workflows): (Vec<_>, Vec<_>) =
        known.keys().map(String::as_str).partition(|name| matches!(known[*name].role, Role::Agent(_)));
    workflows.extend(tables.entries().iter().map(|entry| entry.key));
    let mut offerings = BTreeMap::new();
    for entry in tables.entries() {
        let (name, table) = (entry.name()?, entry.table()?);
        if agents.contains(&entry.key) {
            let problem = format!("`{name}` is the name of both an agent and a workflow");
            return Err(entry.key_error(problem, "rename one of them: clients ask for either by its name"));
        }
        let reader = &mut Reader { name: &name, agents: &agents, workflows: &workflows, providers, mentions };
        let workflow = table.required("kind", r#""graph""#)?.choice(KINDS)?(reader, &table)?;
        if let Err(flaw) = workflow.validate() {
            let nodes = table.table("nodes")?;
            let culprit = flaw.node.as_ref().and_then(|node| nodes.get(node)).unwrap_or(entry);
            return Err(culprit.key_error(format!("in the workflow `{name}`, {flaw}"), flaw.fix));
        }
        let offering = Offering {
            role: Role::Workflow(Arc::new(workflow)),
            description: table.optional("description", Entry::string)?,
            tools: Vec::new(),
            interaction: agents::interaction(&table)?,
        };
        offerings.insert(name, offering);
    }
    let find = |name: &str| match &offerings.get(name)?.role {
        Role::Workflow(workflow) => Some(&**workflow),
        Role::Agent(_) => None,
    };
    if let Some(entry) = tables.entries().iter().find(|entry| Workflow::contains_itself(entry.key, find)) {
        let fix = "take it out of its own members and theirs; to repeat work, use a graph with a loop";
        return Err(entry.key_error(format!("the workflow `{}` contains itself", entry.key), fix));
    }
    Ok(offerings)
}

impl Config {
    /// Refuses a node that names a Rust function which this program does not have.
    pub(crate) fn require_functions(&self, is_registered: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
        self.missing_functions(is_registered).next().map_or(Ok(()), |missing| Err(missing.into()))
    }

    pub(crate) fn missing_functions(
        &self,
        is_registered: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Diagnostic> {
        let report = |(name, location): &(String, Location)| {
            let fix = "register it in a program that embeds the `holdpoint` crate, or serve it over MCP \
                       and write `tool = \"SERVER/TOOL\"`";
            Diagnostic::new(format!("this program has no Rust function `{name}`"), fix).at(location.clone())
        };
        self.mentions.functions.iter().filter(move |(name, _)| !is_registered(name)).map(report)
    }
}

impl Reader<'_> {
    fn member(&self, entry: &Entry<'_>) -> Result<String, ConfigError> {
        one_of(entry, &[self.agents, self.workflows].concat(), "agent or workflow")
    }

    fn participants(&self, table: &Table<'_>) -> Result<Vec<String>, ConfigError> {
        let names = r#"["writer", "critic"]"#;
        let elements = table.required("participants", names)?.elements(&format!("participants = {names}"))?;
        elements.iter().map(|element| self.member(element)).collect()
    }
}

fn sequential(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, &["participants"]].concat())?;
    Ok(Workflow::Sequential { participants: reader.participants(table)? })
}

fn concurrent(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, &["participants", "aggregator"]].concat())?;
    Ok(Workflow::Concurrent {
        participants: reader.participants(table)?,
        aggregator: table.optional("aggregator", |entry| reader.member(entry))?,
    })
}

fn handoff(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, &["participants", "handoffs", "max_handoffs"]].concat())?;
    let participants = reader.participants(table)?;
    let names: Vec<_> = participants.iter().map(String::as_str).collect();
    let handoffs = table.table("handoffs")?;
    handoffs.allow_only(&names)?;
    let routes = handoffs.entries().iter().map(|from| {
        let targets = from.one_or_many().into_iter().map(|to| one_of(&to, &names, "participant"));
        Ok((from.key.into(), targets.collect::<Result<_, ConfigError>>()?))
    });
    Ok(Workflow::Handoff(Handoff {
        routes: routes.collect::<Result<_, ConfigError>>()?,
        participants,
        max_handoffs: limit(table, "max_handoffs", 1, Handoff::DEFAULT_MAX_HANDOFFS)?,
    }))
}

fn group_chat(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, MODEL_KEYS, &["participants", "max_rounds", "until"]].concat())?;
    let has_manager = MODEL_KEYS.iter().any(|key| table.get(key).is_some());
    Ok(Workflow::GroupChat(Box::new(GroupChat {
        participants: reader.participants(table)?,
        manager: has_manager.then(|| agents::agent(reader.name, table, reader.providers)).transpose()?,
        max_rounds: limit(table, "max_rounds", 1, GroupChat::DEFAULT_MAX_ROUNDS)?,
        until: table.optional("until", |entry| condition(entry, GroupChat::UNTIL_VARIABLES))?,
    })))
}

fn magentic(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    let keys = ["participants", "plan_review", "max_rounds", "max_stalls", "max_resets", "prompts"];
    table.allow_only(&[COMMON_KEYS, MODEL_KEYS, &keys].concat())?;
    let manager = agents::agent(reader.name, table, reader.providers)?;
    let team = Magentic::new(manager, reader.participants(table)?);
    Ok(Workflow::Magentic(Box::new(Magentic {
        plan_review: table.optional("plan_review", Entry::flag)?.unwrap_or(team.plan_review),
        max_rounds: limit(table, "max_rounds", 1, team.max_rounds)?,
        max_stalls: limit(table, "max_stalls", 0, team.max_stalls)?,
        max_resets: limit(table, "max_resets", 0, team.max_resets)?,
        prompts: prompts(&table.table("prompts")?)?,
        ..team
    })))
}

fn prompts(table: &Table<'_>) -> Result<Prompts, ConfigError> {
    let mut prompts = Prompts::default();
    let templates = prompts.by_name();
    table.allow_only(&templates.each_ref().map(|(name, _)| *name))?;
    for (name, template) in templates {
        let Some(entry) = table.get(name) else { continue };
        *template = entry.string()?;
        if template.trim().is_empty() {
            return Err(entry.key_error("this prompt is empty", "write one, or remove the key"));
        }
        if let Some(unknown) = Prompts::unknown_placeholder(template) {
            let problem = format!("`{{{unknown}}}` is not a placeholder");
            return Err(entry.key_error(problem, suggest(unknown, Prompts::PLACEHOLDERS)));
        }
    }
    Ok(prompts)
}

fn limit(table: &Table<'_>, key: &str, least: u32, default: u32) -> Result<u32, ConfigError> {
    Ok(table.optional(key, |entry| entry.count(least))?.unwrap_or(default))
}

fn one_of(entry: &Entry<'_>, names: &[&str], what: &str) -> Result<String, ConfigError> {
    let name = entry.text()?;
    if names.contains(&name) {
        return Ok(name.into());
    }
    let fix = if names.is_empty() { format!("define that {what} first") } else { suggest(name, names) };
    Err(entry.public_error(format!("there is no {what} named `{name}`"), fix))
}

fn condition(entry: &Entry<'_>, variables: &[&str]) -> Result<Expression, ConfigError> {
    values::expression(entry, entry.text()?, variables)
}
