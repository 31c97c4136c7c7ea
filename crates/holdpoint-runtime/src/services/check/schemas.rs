//! Finds the keywords in tools' schemas that no call is checked against.

use super::inventory::Inventory;
use super::report::{Finding, Severity};
use crate::config::{Config, Diagnostic};

/// How many of one tool's keywords are named.
const MAX_NAMED: usize = 5;

pub(super) async fn findings(config: &Config, inventory: &Inventory<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (server, listing) in inventory.listings() {
        // Compiling a server's schemas can take long enough to hold up other work.
        let tools = listing.tools.clone();
        let skipped = tokio::task::spawn_blocking(move || {
            Vec::from_iter(tools.iter().map(|tool| tool.schema.find_skipped()))
        });
        for (tool, mut skipped) in listing.tools.iter().zip(skipped.await.unwrap_or_default()) {
            if skipped.is_empty() {
                continue;
            }
            if let more @ 1.. = skipped.len().saturating_sub(MAX_NAMED) {
                skipped.splice(MAX_NAMED.., [format!("and {more} more")]);
            }
            let problem = format!(
                "a part of the schema of `{server}/{}` is skipped: {}",
                tool.name,
                skipped.join("; ")
            );
            let fix = "the tool is offered and the rest is checked; correct the schema, or check that part in a rule";
            let location = config.references.servers.get(server).cloned();
            findings.push((Severity::Warning, Diagnostic { location, ..Diagnostic::new(problem, fix) }));
        }
    }
    findings
}
