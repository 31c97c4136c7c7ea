//! Finds the patterns and rules that miss Holdpoint's own tools, which no server lists.

use holdpoint_core::{AGENTS_LABEL, BuiltIn, FUNCTIONS_LABEL, OWN_LABELS, Role, ToolPattern, Workflow};

use super::report::{Finding, Severity};
use crate::config::{Config, Diagnostic, nearest};

/// The label of ours that the pattern spells out, if any. No glob reaches these.
pub(super) fn label(pattern: &ToolPattern) -> Option<&'static str> {
    OWN_LABELS.into_iter().find(|label| pattern.names_server(label))
}

/// The `agents/…` patterns that give their agent no tool.
pub(super) fn unmatched_delegates(config: &Config) -> impl Iterator<Item = Finding> {
    config.references.delegates.iter().filter_map(|(agent, pattern, location)| {
        let others: Vec<_> = config.agents.keys().filter(|other| *other != agent).cloned().collect();
        let problem = no_match(pattern, AGENTS_LABEL, &others, "name another agent or a workflow")?;
        Some((Severity::Error, problem.at(location.clone())))
    })
}

pub(super) fn unmatched_rule(pattern: &ToolPattern, label: &str, config: &Config) -> Option<Finding> {
    let (names, fix): (Vec<_>, _) = match label {
        AGENTS_LABEL => (
            config.agents.keys().filter(|name| is_a_tool(name, config)).cloned().collect(),
            "remove it: it covers only what an agent has in its `tools`, not a workflow's members",
        ),
        FUNCTIONS_LABEL => (
            config.references.functions.iter().map(|(name, _)| name.clone()).collect(),
            "remove it, or name the function of a node",
        ),
        _ => (built_in_names(config), "remove it, or name a built-in tool such as `builtin/ask_user`"),
    };
    Some((Severity::Error, no_match(pattern, label, &names, fix)?))
}

fn is_a_tool(name: &str, config: &Config) -> bool {
    let mut delegates = config.references.delegates.iter();
    delegates.any(|(agent, pattern, _)| agent != name && pattern.matches(AGENTS_LABEL, name))
}

fn built_in_names(config: &Config) -> Vec<String> {
    let mut built_ins = BuiltIn::OFFERED.to_vec();
    for agent_entry in config.agents.values() {
        let Role::Workflow(workflow) = &agent_entry.role else { continue };
        built_ins.extend(workflow.built_in());
        if let Workflow::Handoff(handoff) = &**workflow {
            let targets = handoff.participants.iter().flat_map(|from| handoff.targets(from));
            built_ins.extend(targets.cloned().map(BuiltIn::Handoff));
        }
    }
    built_ins.into_iter().map(|built_in| built_in.tool(None).alias).collect()
}

fn no_match(pattern: &ToolPattern, label: &str, names: &[String], fix: &str) -> Option<Diagnostic> {
    if names.iter().any(|name| pattern.matches(label, name)) {
        return None;
    }
    let near = nearest(&halves(pattern).1, names.iter().map(String::as_str));
    let fix = near.map_or_else(|| fix.into(), |name| format!("did you mean `{label}/{name}`?"));
    Some(Diagnostic::new(format!("`{pattern}` matches no tool"), fix))
}

pub(super) fn halves(pattern: &ToolPattern) -> (String, String) {
    let text = pattern.to_string();
    text.split_once('/').map(|(server, tool)| (server.into(), tool.into())).unwrap_or_default()
}
