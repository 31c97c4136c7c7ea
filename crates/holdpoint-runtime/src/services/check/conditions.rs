//! Compares the rules' conditions with the schemas of the tools that they cover.

use std::collections::BTreeMap;

use holdpoint_core::{Expression, PathUse, Rule, RuleEffect, ToolSpec};
use serde_json::Value;

use super::inventory::Inventory;
use super::report::{Finding, Severity};
use super::schema_lookup::{Found, find, has_floor};
use crate::config::{Config, Diagnostic, nearest};

const ARGUMENTS: &str = "args";

/// A tool, with the name of its server.
type Covered<'a> = (&'a str, &'a ToolSpec);

pub(super) fn findings(config: &Config, inventory: &Inventory<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (index, (rule, location)) in config.policy.rules.iter().zip(&config.references.rules).enumerate() {
        let tools = inventory
            .listings()
            .flat_map(|(server, listing)| listing.tools.iter().map(move |spec| (server, &**spec)));
        let tools: Vec<_> = tools.filter(|(server, spec)| rule.tool.matches(server, &spec.name)).collect();
        let is_any_down = inventory.servers_down().any(|server| rule.tool.matches_server(server));
        let budget = rule.budget.iter().flat_map(|budget| budget.sum.iter().chain(&budget.by));
        let expressions = rule.when.iter().chain(budget).filter(|_| !is_any_down);
        let unknown = expressions.flat_map(|expression| unknown_arguments(expression, rule.effect, &tools));
        let sum = rule.budget.as_ref().and_then(|budget| budget.sum.as_ref());
        let found = unknown
            .chain(sum.and_then(|sum| no_number(sum, &tools)))
            .chain(missing_floors(config, index, &tools));
        findings.extend(found.map(|(severity, diagnostic)| (severity, diagnostic.at(location.clone()))));
    }
    findings
}

fn unknown_arguments(when: &Expression, effect: RuleEffect, tools: &[Covered<'_>]) -> Vec<Finding> {
    let finding = |(path, used): (Vec<Option<&str>>, PathUse)| {
        // A longer path that goes wrong at the same step would only repeat the finding.
        let lacking = tools.iter().filter_map(|tool| match find(tool.1.schema.understood(), &path) {
            Found::Undeclared { depth, known, is_forbidden } if depth + 1 == path.len() => {
                Some((tool, known, is_forbidden))
            }
            _ => None,
        });
        let lacking: Vec<_> = lacking.collect();
        let (&(server, spec), argument) = (lacking.first()?.0, show(&path));
        let problem = format!("the rule names `{argument}`, which `{server}/{}` does not take", spec.name);
        if lacking.len() == tools.len() {
            let known = lacking.iter().flat_map(|(_, known, _)| known.iter().copied());
            let fix = nearest((*path.last()?)?, known).map_or_else(
                || "name an argument of the tool's schema".into(),
                |name| format!("did you mean `{name}`?"),
            );
            let could_be_sent = lacking.iter().any(|(.., is_forbidden)| !is_forbidden);
            if effect != RuleEffect::Allow && !used.is_read && could_be_sent {
                let fix = format!(
                    "keep the rule if it guards against an argument that the schema leaves out; otherwise, {fix}"
                );
                return Some((Severity::Warning, Diagnostic::new(problem, fix)));
            }
            return Some((Severity::Error, Diagnostic::new(problem, fix)));
        }
        let fix = format!("narrow the rule's `tool`, or test `has({argument})` first");
        let tells_tools_apart = used.is_tested || !when.paths_in("tool").is_empty();
        (!tells_tools_apart).then(|| (Severity::Warning, Diagnostic::new(problem, fix)))
    };
    when.paths_in(ARGUMENTS).into_iter().filter_map(finding).collect()
}

/// Says so if a budget's `sum` is an argument that a tool declares as something else, such as text.
fn no_number(sum: &Expression, tools: &[Covered<'_>]) -> Option<Finding> {
    let path = sum.paths_in(ARGUMENTS).into_keys().find(|path| show(path) == sum.to_string().trim())?;
    let is_other =
        |schema: &&Value| schema["type"].as_str().is_some_and(|kind| !["number", "integer"].contains(&kind));
    let (server, spec) = tools.iter().find(|(_, spec)| {
  matches!(find(spec.schema.understood(), &path), Found::Declared(schemas) if schemas.iter().any(is_other))
 })?;
    let problem = format!(
        "`{sum}` is not a number in the schema of `{server}/{}`, so the budget allows no call",
        spec.name
    );
    Some((
        Severity::Error,
        Diagnostic::new(problem, format!("if it is a number as text, write `double({sum})`")),
    ))
}

/// A call is allowed if it meets this rule and none before it, so those may set the ceiling or the floor.
fn missing_floors(config: &Config, index: usize, tools: &[Covered<'_>]) -> Vec<Finding> {
    let (earlier, rule) = (&config.policy.rules[..index], &config.policy.rules[index]);
    let mut unfloored = BTreeMap::new();
    for &(server, spec) in tools.iter().filter(|_| rule.effect == RuleEffect::Allow) {
        let earlier = || earlier.iter().filter(|earlier| earlier.tool.matches(server, &spec.name));
        if earlier().any(Rule::is_last) {
            continue;
        }
        let stricter = earlier().filter(|earlier| earlier.effect != RuleEffect::Allow);
        let passed = stricter.filter_map(|earlier| Some((earlier.when.as_ref()?, false)));
        let options = config.policy.servers.get(server).and_then(|server| server.tools.get(&spec.name));
        for path in Expression::paths_without_floor(
            ARGUMENTS,
            passed.chain(rule.when.iter().map(|when| (when, true))),
        ) {
            let is_bound = options
                .zip(path.first().copied().flatten())
                .is_some_and(|(options, name)| options.bind.contains_key(name));
            let root = spec.schema.understood();
            let is_open = match find(root, &path) {
                Found::Declared(schemas) => !schemas.iter().all(|schema| has_floor(root, schema)),
                Found::Unspecified => true,
                Found::Undeclared { .. } => false,
            };
            // A budget takes no negative amount.
            let is_summed = rule
                .budget
                .iter()
                .flat_map(|budget| &budget.sum)
                .any(|sum| sum.to_string().trim() == show(&path));
            if is_open && !is_bound && !is_summed {
                unfloored.entry(show(&path)).or_insert_with(|| format!("{server}/{}", spec.name));
            }
        }
    }
    let finding = |(argument, tool)| {
        let problem = format!(
            "this rule allows `{tool}` with a negative `{argument}`, which has no lower bound of zero or more"
        );
        let fix = format!("add `{argument} > 0` to its `when`, or a `minimum` to the tool's schema");
        (Severity::Warning, Diagnostic::new(problem, fix))
    };
    unfloored.into_iter().map(finding).collect()
}

fn show(path: &[Option<&str>]) -> String {
    let steps = path.iter().map(|step| step.map_or_else(|| "[…]".into(), |field| format!(".{field}")));
    format!("{ARGUMENTS}{}", steps.collect::<String>())
}
