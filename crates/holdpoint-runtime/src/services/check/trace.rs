//! Takes a call that nobody makes through the rules, and says what each had to say.

use std::sync::Arc;

use holdpoint_core::{
    CallId, Charge, Host, Policy, Rule, RuleEffect, RuleInput, Schema, Tool, ToolSpec, Verdict,
};
use serde_json::{Value, json};

use super::report::effect_name;
use crate::config::{RuleSet, printable};

/// A tool that takes any arguments.
pub(crate) fn imagined_tool(label: &str, name: &str, host: Host, annotations: Option<Value>) -> Tool {
    let schema = Schema::new(json!({ "type": "object" }));
    let spec = ToolSpec { name: name.into(), description: None, schema, annotations, strict: None };
    Tool::new(label, host, Arc::new(spec))
}

/// A line for each bound argument and each rule that is tried, and the verdict.
pub(crate) fn trace(
    rules: &RuleSet,
    input: RuleInput<'_>,
    has_room: &dyn Fn(&Charge) -> bool,
) -> Result<(Vec<String>, Verdict), String> {
    let (policy, tool) = (&rules.policy, input.tool);
    let bound = policy.bindings(&input, CallId::foreign(0, ""))?;
    let mut lines: Vec<_> =
        bound.iter().map(|(name, value)| format!("`{name}` is bound to {value}")).collect();
    let mut arguments = input.arguments.clone();
    arguments.extend(bound);
    if let Err(problem) = tool.spec.schema.check(&arguments.clone().into()) {
        return Err(printable(&format!(
            "no rule is checked, because the arguments do not fit the tool's schema: {problem}"
        )));
    }
    let input = RuleInput { arguments: &arguments, ..input };
    let is_own = matches!(tool.host, Host::BuiltIn(_) | Host::Function);
    let covers = |rule: &Rule| {
        rule.tool.matches(&tool.label, &tool.spec.name) && (!is_own || rule.tool.names_server(&tool.label))
    };
    for (rule, line) in policy.rules.iter().zip(&rules.lines).filter(|(rule, _)| covers(rule)) {
        let (finding, is_final) = match policy.meets(&input, rule) {
            Ok(true) => match budget_problem(policy, rule, &input, has_room) {
                Some(problem) => (format!("matches, but {problem}"), false),
                None => ("matches".into(), true),
            },
            Ok(false) => ("does not match: its condition is false".into(), false),
            Err(problem) => (format!("counts as at least `ask`: {problem}"), false),
        };
        lines.push(format!("line {line}: the rule `{}` {finding}", rule.label()));
        if is_final {
            break;
        }
    }
    Ok((lines.iter().map(|line| printable(line)).collect(), policy.verdict_given(&input, has_room)))
}

fn budget_problem(
    policy: &Policy,
    rule: &Rule,
    input: &RuleInput<'_>,
    has_room: &dyn Fn(&Charge) -> bool,
) -> Option<String> {
    rule.budget.as_ref()?;
    Policy { rules: vec![rule.clone()], servers: policy.servers.clone() }
        .verdict_given(input, has_room)
        .problem
}

pub(crate) fn describe(verdict: &Verdict) -> String {
    let reason = verdict.rule.as_ref().map_or("by default".into(), |rule| format!("by rule `{rule}`"));
    let mut parts = vec![format!("{}, {reason}", effect_name(verdict.effect))];
    if verdict.effect == RuleEffect::Ask {
        parts.extend(verdict.requirements.iter().map(|requirement| format!("needs {requirement}")));
        let limit = verdict.expires_after.and_then(|limit| jiff::SignedDuration::try_from(limit).ok());
        parts.extend(limit.map(|limit| format!("expires after {limit:#}")));
    }
    parts.join("; ")
}
