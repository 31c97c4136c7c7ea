//! Compares a configuration with the tools that its servers really have.

mod conditions;
mod explain;
mod own_tools;
mod patterns;
mod people;
mod report;
mod schema_lookup;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Rule, RuleEffect};

pub use self::explain::{TrialCall, explain_call};
pub use self::report::CheckReport;
use self::report::{Finding, Severity, Treatment};
use super::Config;
use super::additions::explain;
use super::diagnostic::{Diagnostic, nearest, suggest};
use crate::Holdpoint;
use crate::catalog::Catalog;
use crate::runtime::DEFAULT_TENANT;
use crate::tools::mcp::{Pool, Target};
use crate::tools::{Listing, ToolHost, Unreachable};

impl Holdpoint {
    /// Like [`Config::check`], but on the connections that the agents use, which stay open.
    pub async fn check(&self) -> CheckReport {
        let catalog = self.runtime.catalog();
        self.config().check_in(&catalog.pool, catalog.tool_sets().collect()).await
    }
}

impl Config {
    /// Lists the tools of every MCP server, and reports what the configuration gets wrong about them.
    ///
    /// It starts the stdio servers and ends them again. No tool is called. It knows of no Rust function,
    /// so a program that registers some uses [`Holdpoint::check`].
    pub async fn check(&self) -> CheckReport {
        let pool = match Pool::new() {
            Ok(pool) => pool,
            Err(error) => {
                let problem = format!("no server was checked, because TLS cannot be set up: {error}");
                let diagnostic = Diagnostic::new(problem, "install the system's CA certificates");
                return CheckReport::new(Vec::new(), vec![(Severity::Error, diagnostic)]);
            }
        };
        let report = self.check_in(&pool, BTreeMap::new()).await;
        pool.close().await;
        report.with(self.missing_functions(|_| false).map(|missing| (Severity::Error, missing)))
    }

    /// Refuses a pattern or a rule that misses, as far as that shows without asking an MCP server.
    pub(crate) async fn require_tools(&self, catalog: &Catalog) -> Result<(), String> {
        let unasked = self.servers.keys().map(|name| (name.as_str(), Err(Unreachable::Down(String::new()))));
        let mut inventory = Inventory(unasked.collect());
        for (name, host) in catalog.tool_sets().collect::<Vec<_>>() {
            inventory.0.insert(name, host.list(Duration::ZERO).await);
        }
        let mut findings = patterns::findings(self, &inventory);
        findings.extend(own_tools::unmatched_delegates(self));
        let error = findings.iter().find(|(severity, _)| *severity == Severity::Error);
        error.map_or(Ok(()), |(_, diagnostic)| Err(explain(diagnostic)))
    }

    async fn check_in<'a>(
        &'a self,
        pool: &Pool,
        mut hosts: BTreeMap<&'a str, Arc<dyn ToolHost>>,
    ) -> CheckReport {
        hosts.extend(
            self.servers.iter().map(|(name, target)| (name.as_str(), pool.host(DEFAULT_TENANT, target))),
        );
        self.check_against(hosts).await
    }

    async fn check_against(&self, hosts: BTreeMap<&str, Arc<dyn ToolHost>>) -> CheckReport {
        let listings = join_all(hosts.values().map(|host| host.list(Duration::ZERO))).await;
        let inventory = Inventory(hosts.into_keys().zip(listings).collect());
        let mut findings = self.server_findings(&inventory);
        findings.extend(patterns::findings(self, &inventory));
        findings.extend(conditions::findings(self, &inventory));
        findings.extend(own_tools::unmatched_delegates(self));
        findings.extend(people::findings(self));
        if let Some(file) = &self.mentions.empty_file {
            let problem = format!("{file} sets nothing, so there are no rules");
            findings.push((Severity::Warning, Diagnostic::new(problem, "fill it in, or remove it")));
        }

        let tools = inventory.listings().flat_map(|(server, listing)| {
            listing
                .tools
                .iter()
                .map(move |spec| (format!("{server}/{}", spec.name), self.treatments(server, &spec.name)))
        });
        CheckReport::new(tools.collect(), findings)
    }

    /// The rules with conditions that a call to a tool may meet, and then what applies to any other.
    fn treatments(&self, server: &str, tool: &str) -> Vec<Treatment> {
        let rules: Vec<_> = self.policy.rules.iter().filter(|rule| rule.tool.matches(server, tool)).collect();
        let last = rules.iter().position(|rule| rule.when.is_none());
        let of = |rule: &&Rule| Treatment {
            effect: rule.effect,
            reason: match (&rule.name, &rule.when) {
                (Some(name), Some(when)) => format!("by rule `{name}` when `{when}`"),
                _ => format!("by rule `{}`", rule.label()),
            },
        };
        let default =
            last.is_none().then(|| Treatment { effect: RuleEffect::Ask, reason: "by default".into() });
        rules.iter().take(last.map_or(usize::MAX, |last| last + 1)).map(of).chain(default).collect()
    }

    fn server_findings(&self, inventory: &Inventory<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&server, listing) in &inventory.0 {
            let mut warn = |problem: String, fix: &str| {
                let location = self.mentions.servers.get(server).cloned();
                findings.push((Severity::Warning, Diagnostic { location, ..Diagnostic::new(problem, fix) }));
            };
            match listing {
                Err(reason) => warn(
                    format!("the server `{server}` is down, so its tools were not checked: {reason}"),
                    match self.servers.get(server) {
                        Some(Target::Stdio { .. }) => {
                            "correct its settings; `--log-level debug` shows its output"
                        }
                        _ => {
                            "start it, or correct its settings; Holdpoint tries it again whenever it is needed"
                        }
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
        for (server, tool, location) in &self.mentions.tool_tables {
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
            let Some(properties) = spec.and_then(|spec| spec.schema.json()["properties"].as_object()) else {
                continue;
            };
            // The argument that was meant would be left to the model.
            let bound = self.policy.servers[server].tools[tool].bind.keys();
            for name in bound.filter(|name| !properties.contains_key(*name)) {
                let problem = format!("`{server}/{tool}` has no argument `{name}` to bind");
                let fix = suggest(name, &properties.keys().map(String::as_str).collect::<Vec<_>>());
                findings.push((Severity::Error, Diagnostic::new(problem, fix).at(location.clone())));
            }
        }
        findings
    }
}

/// What each server answered.
struct Inventory<'a>(BTreeMap<&'a str, Result<Arc<Listing>, Unreachable>>);

impl Inventory<'_> {
    fn servers(&self) -> impl Iterator<Item = &str> {
        self.0.keys().copied()
    }

    fn servers_down(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, listing)| listing.is_err()).map(|(&server, _)| server)
    }

    fn listings(&self) -> impl Iterator<Item = (&str, &Listing)> {
        self.0.iter().filter_map(|(&server, listing)| Some((server, listing.as_deref().ok()?)))
    }

    /// The server and name of every tool.
    fn tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listings().flat_map(|(server, listing)| names(listing).map(move |tool| (server, tool)))
    }
}

/// Includes the tools that are left out, since naming one of those is no slip.
fn names(listing: &Listing) -> impl Iterator<Item = &str> {
    let usable = listing.tools.iter().map(|spec| spec.name.as_str());
    usable.chain(listing.left_out.iter().map(|(name, _)| name.as_str()))
}
