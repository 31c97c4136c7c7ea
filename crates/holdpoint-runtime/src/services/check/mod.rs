//! Compares a configuration with the tools that its servers really have.

mod conditions;
mod explain;
mod inventory;
mod own_tools;
mod patterns;
mod people;
mod previews;
mod report;
mod schema_lookup;
mod schemas;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Rule, RuleEffect, SummaryTemplate};

pub use self::explain::{TrialCall, explain_call};
use self::inventory::{Inventory, names};
pub use self::report::CheckReport;
pub(crate) use self::report::effect_name;
use self::report::{Finding, Severity, Treatment};
pub(crate) use self::trace::{describe, imagined_tool, trace};
use crate::base::caller::DEFAULT_TENANT;
use crate::config::{Config, Diagnostic, Target, explain, nearest, suggest};
use crate::engine::Catalog;
use crate::engine::sign_ins::{Session, Vault};
use crate::tools::mcp::Pool;
use crate::tools::{ToolHost, Unreachable};

/// Lists the tools of every MCP server, on connections of its own, and reports what the configuration gets wrong.
pub async fn check(config: &Config) -> CheckReport {
    let pool = match Pool::new() {
        Ok(pool) => pool,
        Err(error) => {
            let problem = format!("no server was checked, because TLS cannot be set up: {error}");
            let diagnostic = Diagnostic::new(problem, "install the system's CA certificates");
            return CheckReport::new(Vec::new(), vec![(Severity::Error, diagnostic)]);
        }
    };
    let vault = Arc::new(Vault::reader(&config.boot));
    let report = check_in(config, (&vault, &pool), BTreeMap::new()).await;
    pool.close().await;
    vault.close().await;
    report.with(config.missing_functions(|_| false).map(|missing| (Severity::Error, missing)))
}

/// Refuses a pattern or a rule that misses, as far as that shows without asking an MCP server.
pub async fn require_tools(config: &Config, catalog: &Catalog) -> Result<(), String> {
    let unasked = config.servers.keys().map(|name| (name.as_str(), Err(Unreachable::Down(String::new()))));
    let mut inventory = Inventory(unasked.collect());
    for (name, host) in catalog.tool_sets().collect::<Vec<_>>() {
        inventory.0.insert(name, host.list(Duration::ZERO).await);
    }
    let mut findings = patterns::findings(config, &inventory);
    findings.extend(own_tools::unmatched_delegates(config));
    let error = findings.iter().find(|(severity, _)| *severity == Severity::Error);
    error.map_or(Ok(()), |(_, diagnostic)| Err(explain(diagnostic)))
}

pub(crate) async fn check_in<'a>(
    config: &'a Config,
    shared: (&Arc<Vault>, &Pool),
    mut hosts: BTreeMap<&'a str, Arc<dyn ToolHost>>,
) -> CheckReport {
    hosts.extend(config.servers.iter().map(|(name, target)| {
        (name.as_str(), Session::host(shared, DEFAULT_TENANT, target, config.sign_ins.get(name)))
    }));
    check_against(config, hosts).await
}

async fn check_against(config: &Config, hosts: BTreeMap<&str, Arc<dyn ToolHost>>) -> CheckReport {
    let listings = join_all(hosts.values().map(|host| host.list(Duration::ZERO))).await;
    let inventory = Inventory(hosts.into_keys().zip(listings).collect());
    let mut findings = server_findings(config, &inventory);
    findings.extend(schemas::findings(config, &inventory).await);
    findings.extend(patterns::findings(config, &inventory));
    findings.extend(conditions::findings(config, &inventory));
    findings.extend(own_tools::unmatched_delegates(config));
    findings.extend(previews::findings(config, &inventory));
    findings.extend(people::findings(config));
    if let Some(file) = &config.references.empty_file {
        let problem = format!("{file} sets nothing, so there are no rules");
        findings.push((Severity::Warning, Diagnostic::new(problem, "fill it in, or remove it")));
    }

    let tools = inventory.listings().flat_map(|(server, listing)| {
        listing
            .tools
            .iter()
            .map(move |spec| (format!("{server}/{}", spec.name), treatments(config, server, &spec.name)))
    });
    CheckReport::new(tools.collect(), findings)
}

/// The rules with conditions that a call to a tool may meet, and then what applies to any other.
fn treatments(config: &Config, server: &str, tool: &str) -> Vec<Treatment> {
    let rules: Vec<_> = config.policy.rules.iter().filter(|rule| rule.tool.matches(server, tool)).collect();
    let last = rules.iter().position(|rule| rule.is_last());
    let of = |rule: &&Rule| Treatment {
        effect: rule.effect,
        reason: match (&rule.name, &rule.when) {
            (Some(name), Some(when)) => format!("by rule `{name}` when `{when}`"),
            _ => format!("by rule `{}`", rule.label()),
        } + if rule.budget.is_some() { " within its budget" } else { "" },
    };
    let default = last.is_none().then(|| Treatment { effect: RuleEffect::Ask, reason: "by default".into() });
    rules.iter().take(last.map_or(usize::MAX, |last| last + 1)).map(of).chain(default).collect()
}

fn server_findings(config: &Config, inventory: &Inventory<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (&server, listing) in &inventory.0 {
        let mut warn = |problem: String, fix: &str| {
            let location = config.references.servers.get(server).cloned();
            findings.push((Severity::Warning, Diagnostic { location, ..Diagnostic::new(problem, fix) }));
        };
        match listing {
            Err(Unreachable::Unauthorised(reason)) if config.sign_ins.contains_key(server) => warn(
                format!("the server `{server}` wants credentials, so its tools were not checked: {reason}"),
                "run `holdpoint serve` to sign in or to refresh a sign-in; a fixed key goes in `headers_env`",
            ),
            Err(reason) => warn(
                format!("the server `{server}` is down, so its tools were not checked: {reason}"),
                match config.servers.get(server) {
                    Some(Target::Stdio { .. }) => {
                        "correct its settings; `--log-level debug` shows its output"
                    }
                    _ => "start it, or correct its settings; Holdpoint tries it again whenever it is needed",
                },
            ),
            Ok(listing) => {
                for (tool, reason) in &listing.left_out {
                    let fix = "no model is offered this tool until its server corrects it";
                    warn(format!("`{server}/{tool}` is left out: {reason}"), fix);
                }
            }
        }
    }
    for (server, tool, location) in &config.references.tool_tables {
        let Some(Ok(listing)) = inventory.0.get(server.as_str()) else { continue };
        if !names(listing).any(|name| name == tool) {
            let fix = nearest(tool, names(listing)).map_or_else(
                || "remove these settings, or name one of the server's tools".into(),
                |name| format!("did you mean `{name}`?"),
            );
            let problem = format!("the server `{server}` has no tool `{tool}`");
            findings.push((Severity::Error, Diagnostic::new(problem, fix).at(location.clone())));
        }
        let spec = listing.tools.iter().find(|spec| spec.name == *tool);
        let Some(properties) = spec.and_then(|spec| spec.schema.understood()["properties"].as_object())
        else {
            continue;
        };
        let options = &config.policy.servers[server].tools[tool];
        // The argument that was meant would be left to the model.
        let bound = options.bind.keys().map(|name| (name.as_str(), "to bind"));
        let summarised = options.summary.iter().flat_map(SummaryTemplate::arguments);
        let named = bound.chain(summarised.map(|name| (name, "for its summary")));
        for (name, purpose) in named.filter(|(name, _)| !properties.contains_key(*name)) {
            let problem = format!("`{server}/{tool}` has no argument `{name}` {purpose}");
            let fix = suggest(name, &properties.keys().map(String::as_str).collect::<Vec<_>>());
            findings.push((Severity::Error, Diagnostic::new(problem, fix).at(location.clone())));
        }
    }
    findings
}
