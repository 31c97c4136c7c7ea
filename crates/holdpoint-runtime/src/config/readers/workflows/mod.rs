//! The `[workflows]` tables.

mod graph;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{GroupChat, Handoff, Magentic, Prompts, Role, Workflow};

use self::reader::{COMMON_KEYS, Reader, one_of};
use super::agents::{self, MODEL_KEYS};
use super::providers::Providers;
use crate::config::readers::approvers;
use crate::config::settings::References;
use crate::config::settings::agents::AgentEntry;
use crate::config::syntax::{ConfigError, Entry, Table, suggest, values};

type Read = fn(&mut Reader<'_>, &Table<'_>) -> Result<Workflow, ConfigError>;

const KINDS: &[(&str, Read)] = &[
    ("graph", graph::read),
    ("sequential", sequential),
    ("concurrent", concurrent),
    ("handoff", handoff),
    ("group_chat", group_chat),
    ("magentic", magentic),
];

pub(super) fn read(
    root: &Table<'_>,
    providers: &Providers,
    known: &BTreeMap<String, AgentEntry>,
    references: &mut References,
) -> Result<BTreeMap<String, AgentEntry>, ConfigError> {
    let tables = root.table("workflows")?;
    let (agents, mut workflows): (Vec<_>, Vec<_>) =
        known.keys().map(String::as_str).partition(|name| matches!(known[*name].role, Role::Agent(_)));
    workflows.extend(tables.entries().iter().map(|entry| entry.key));
    let mut entries = BTreeMap::new();
    for entry in tables.entries() {
        let (name, table) = (entry.name()?, entry.table()?);
        if agents.contains(&entry.key) {
            let problem = format!("`{name}` is the name of both an agent and a workflow");
            return Err(entry.key_error(problem, "rename one of them: clients ask for either by its name"));
        }
        let reader =
            &mut Reader { name: &name, agents: &agents, workflows: &workflows, providers, references };
        let workflow = table.required("kind", r#""graph""#)?.choice(KINDS)?(reader, &table)?;
        if let Err(error) = workflow.validate() {
            let nodes = table.table("nodes")?;
            let culprit = error.node.as_ref().and_then(|node| nodes.get(node)).unwrap_or(entry);
            return Err(culprit.key_error(format!("in the workflow `{name}`, {error}"), error.fix));
        }
        let agent_entry = AgentEntry {
            role: Role::Workflow(Arc::new(workflow)),
            description: table.optional("description", Entry::string)?,
            tools: Vec::new(),
            chat: agents::chat(&table)?,
        };
        entries.insert(name, agent_entry);
    }
    let find = |name: &str| match &entries.get(name)?.role {
        Role::Workflow(workflow) => Some(&**workflow),
        Role::Agent(_) | Role::External => None,
    };
    if let Some(entry) = tables.entries().iter().find(|entry| Workflow::contains_itself(entry.key, find)) {
        let fix = "take it out of its own members and theirs; to repeat work, use a graph with a loop";
        return Err(entry.key_error(format!("the workflow `{}` contains itself", entry.key), fix));
    }
    Ok(entries)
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
        max_handoffs: table.count("max_handoffs", 1)?.unwrap_or(Handoff::DEFAULT_MAX_HANDOFFS),
    }))
}

fn group_chat(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, MODEL_KEYS, &["participants", "max_rounds", "until"]].concat())?;
    let has_manager = MODEL_KEYS.iter().any(|key| table.get(key).is_some());
    Ok(Workflow::GroupChat(Box::new(GroupChat {
        participants: reader.participants(table)?,
        manager: has_manager.then(|| agents::agent(reader.name, table, reader.providers)).transpose()?,
        max_rounds: table.count("max_rounds", 1)?.unwrap_or(GroupChat::DEFAULT_MAX_ROUNDS),
        until: table.optional("until", |entry| values::condition(entry, GroupChat::UNTIL_VARIABLES))?,
    })))
}

fn magentic(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    let keys = ["participants", "plan_review", "max_rounds", "max_stalls", "max_resets", "prompts"];
    table.allow_only(&[COMMON_KEYS, MODEL_KEYS, &keys, approvers::KEYS].concat())?;
    let manager = agents::agent(reader.name, table, reader.providers)?;
    let team = Magentic::new(manager, reader.participants(table)?);
    let plan_review = table.optional("plan_review", Entry::flag)?.unwrap_or(team.plan_review);
    if !plan_review {
        approvers::refuse(table, "a team whose plan nobody reviews", "add `plan_review = true`")?;
    }
    Ok(Workflow::Magentic(Box::new(Magentic {
        plan_review,
        review_terms: approvers::read(table)?,
        max_rounds: table.count("max_rounds", 1)?.unwrap_or(team.max_rounds),
        max_stalls: table.count("max_stalls", 0)?.unwrap_or(team.max_stalls),
        max_resets: table.count("max_resets", 0)?.unwrap_or(team.max_resets),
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
