//! Finds the previews that could never be made. Their holds would open without one.

use holdpoint_core::{FUNCTIONS_LABEL, PreviewOptions, RuleEffect};

use super::inventory::{Inventory, names};
use super::report::{Finding, Severity};
use crate::config::{Config, Diagnostic, nearest};

pub(super) fn findings(config: &Config, inventory: &Inventory<'_>) -> impl Iterator<Item = Finding> {
    config.references.tool_tables.iter().filter_map(|(server, tool, location)| {
        let preview = config.policy.servers.get(server)?.tools.get(tool)?.preview.as_ref()?;
        let is_itself = (&preview.server, &preview.tool) == (server, tool) && preview.arguments.is_none();
        let itself = is_itself.then(|| {
            (
                "with the same arguments, so that would be the call itself".into(),
                "give it the `arguments` of a dry run".into(),
            )
        });
        let (problem, fix) = itself
            .or_else(|| problem(preview, config, inventory))
            .filter(|_| preview.server != FUNCTIONS_LABEL)?;
        let problem = format!("`{server}/{tool}` is previewed by `{}`, {problem}", preview.name());
        Some((Severity::Error, Diagnostic::new(problem, fix).at(location.clone())))
    })
}

fn problem(preview: &PreviewOptions, config: &Config, inventory: &Inventory<'_>) -> Option<(String, String)> {
    let correct =
        |near: Option<&str>| near.map_or("correct it".into(), |name| format!("did you mean `{name}`?"));
    let Some(listing) = inventory.0.get(&*preview.server) else {
        return Some((
            "but there is no such server".into(),
            correct(nearest(&preview.server, inventory.servers())),
        ));
    };
    if let Ok(listing) = listing {
        let Some(spec) = listing.tools.iter().find(|spec| spec.name == preview.tool) else {
            return Some((
                "but there is no such tool".into(),
                correct(nearest(&preview.tool, names(listing))),
            ));
        };
        let mut required = spec.schema.understood()["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|name| name.as_str());
        let bound =
            config.policy.servers.get(&preview.server).and_then(|server| server.tools.get(&preview.tool));
        let is_given = |name: &str| {
            preview.arguments.as_ref().is_none_or(|given| given.contains_key(name))
                || bound.is_some_and(|options| options.bind.contains_key(name))
        };
        if let Some(name) = required.find(|name| !is_given(name)) {
            return Some((
                format!("which needs the argument `{name}`"),
                "add it to the preview's `arguments`".into(),
            ));
        }
    }
    let rules = config.policy.rules.iter().filter(|rule| rule.tool.matches(&preview.server, &preview.tool));
    let mut deciding =
        rules.filter(|rule| rule.is_last() || (rule.effect == RuleEffect::Allow && rule.budget.is_none()));
    deciding.next().is_none_or(|rule| rule.effect != RuleEffect::Allow).then(|| {
        (
            "which no rule allows".into(),
            "make sure that it only reads, and give it an `allow` rule without a budget".into(),
        )
    })
}
