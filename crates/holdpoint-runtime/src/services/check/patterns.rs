//! Finds the rules, and the patterns in agents' `tools`, that cannot do what they were written for.

use holdpoint_core::{CLIENT_LABEL, Rule, RuleEffect, ToolPattern};

use super::inventory::Inventory;
use super::own_tools::{self, halves};
use super::report::{Finding, Severity};
use crate::config::{Config, Diagnostic, HOOK_LABELS, Location, nearest};

pub(super) fn findings(config: &Config, inventory: &Inventory<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (pattern, location) in &config.references.agent_tools {
        if matches_nothing(pattern, inventory) {
            findings.push((Severity::Error, no_match(pattern, inventory).at(location.clone())));
        }
    }
    let rules: Vec<_> = config.policy.rules.iter().zip(&config.references.rules).collect();
    for (index, &(rule, location)) in rules.iter().enumerate() {
        let finding = shadowed(rule, &rules[..index]).or_else(|| match own_tools::label(&rule.tool) {
            Some(label) => own_tools::unmatched_rule(&rule.tool, label, config),
            None => unmatched(rule, inventory),
        });
        findings.extend(finding.map(|(severity, diagnostic)| (severity, diagnostic.at(location.clone()))));
    }
    findings
}

/// Goes by the patterns rather than by today's tools: a catch-all that no tool reaches yet is sound.
fn shadowed(rule: &Rule, earlier: &[(&Rule, &Location)]) -> Option<Finding> {
    let (shadow, location) =
        earlier.iter().find(|(earlier, _)| earlier.is_last() && covers(&earlier.tool, &rule.tool))?;
    let problem = match location.is_in_rust() {
        true => {
            format!("the rule for `{}` never applies, because `{}` matches first", rule.tool, shadow.tool)
        }
        false => format!(
            "this rule never applies, because `{}` on line {} matches first",
            shadow.tool, location.line
        ),
    };
    Some(if shadow.effect == rule.effect {
        (Severity::Warning, Diagnostic::new(problem, "remove it: both have the same effect"))
    } else {
        (Severity::Error, Diagnostic::new(problem, "move it above that rule, or remove one of them"))
    })
}

/// A rule also governs clients' functions, outside calls and the servers that requests name. Those cannot be
/// listed here, so a rule that may be meant for them is an error only if it looks like a slip.
fn unmatched(rule: &Rule, inventory: &Inventory<'_>) -> Option<Finding> {
    let (server, _) = halves(&rule.tool);
    let is_for_hooks =
        HOOK_LABELS.contains(&server.as_str()) && inventory.servers().all(|other| other != server);
    if is_for_hooks || !matches_nothing(&rule.tool, inventory) {
        return None;
    }
    let cannot_check = |reason: &str| {
        let problem = format!("`{}` cannot be checked: {reason}", rule.tool);
        (Severity::Note, Diagnostic::new(problem, "make sure that it is spelled as in the requests"))
    };
    Some(if server == CLIENT_LABEL && rule.effect == RuleEffect::Ask {
        let problem = "`ask` cannot hold a client's function, because the client runs it";
        (Severity::Warning, Diagnostic::new(problem, "use `deny`, or move the tool to an MCP server"))
    } else if server == CLIENT_LABEL {
        cannot_check("clients send their functions with each request")
    } else if inventory.servers().any(|configured| configured == server) {
        (Severity::Error, no_match(&rule.tool, inventory))
    } else if correction(&rule.tool, inventory).is_some() {
        let severity = if is_glob(&server) { Severity::Warning } else { Severity::Error };
        (severity, no_match(&rule.tool, inventory))
    } else {
        cannot_check("it matches no configured tool, so it applies only to what requests bring")
    })
}

/// A server that is down gets the benefit of the doubt.
fn matches_nothing(pattern: &ToolPattern, inventory: &Inventory<'_>) -> bool {
    !inventory.servers_down().any(|server| pattern.matches_server(server))
        && !inventory.tools().any(|(server, tool)| pattern.matches(server, tool))
}

fn no_match(pattern: &ToolPattern, inventory: &Inventory<'_>) -> Diagnostic {
    let fix = match correction(pattern, inventory) {
        Some(correction) => format!("did you mean `{correction}`?"),
        None if inventory.servers().any(|server| pattern.matches_server(server)) => {
            "remove it, or name one of the tools that `holdpoint check` lists".into()
        }
        None => "remove it, or add an `[mcp.NAME]` table for its server".into(),
    };
    Diagnostic::new(format!("`{pattern}` matches no tool"), fix)
}

/// The pattern with a misspelled server or tool put right.
fn correction(pattern: &ToolPattern, inventory: &Inventory<'_>) -> Option<String> {
    let (server, tool) = halves(pattern);
    if !inventory.servers().any(|server| pattern.matches_server(server)) {
        return Some(format!("{}/{tool}", nearest(&server, inventory.servers())?));
    }
    let tools = inventory.tools().filter(|(server, _)| pattern.matches_server(server));
    Some(format!("{server}/{}", nearest(&tool, tools.map(|(_, tool)| tool))?))
}

/// Whether `wide` surely matches all that `narrow` does, found by reading `narrow` as a name.
fn covers(wide: &ToolPattern, narrow: &ToolPattern) -> bool {
    let ((wide_server, wide_tool), (server, tool)) = (halves(wide), halves(narrow));
    // A `?` would match the character `*`, but not all that it stands for.
    let misreads = |wide: &str, narrow: &str| wide != narrow && wide.contains('?') && narrow.contains('*');
    let reaches = own_tools::label(narrow).is_none_or(|label| wide.names_server(label));
    reaches
        && wide.matches(&server, &tool)
        && !misreads(&wide_server, &server)
        && !misreads(&wide_tool, &tool)
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}
