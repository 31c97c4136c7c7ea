//! The `[gateways]` tables.

use std::collections::BTreeMap;
use std::time::Duration;

use holdpoint_core::{CLIENT_LABEL, OWN_LABELS};

use super::limits;
use crate::config::settings::References;
use crate::config::settings::agents::AgentEntry;
use crate::config::settings::gateways::GatewaySettings;
use crate::config::syntax::{ConfigError, Table, values};

/// Many clients give up after 60 seconds.
const DEFAULT_WAIT: Duration = Duration::from_secs(45);

pub(super) fn read(
    root: &Table<'_>,
    agents: &BTreeMap<String, AgentEntry>,
    references: &mut References,
) -> Result<BTreeMap<String, GatewaySettings>, ConfigError> {
    let mut gateways = BTreeMap::new();
    for entry in root.table("gateways")?.entries() {
        let (name, table) = (entry.name()?, entry.table()?);
        table.allow_only(&["tools", "wait"])?;
        if agents.contains_key(&name) {
            let problem = "an agent or a workflow has this name, and rules see both as `agent`";
            return Err(entry.key_error(problem, "rename one of them"));
        }
        if name.chars().all(|character| character == '.') {
            return Err(entry.key_error("this name cannot be part of a URL", "use letters or digits"));
        }
        let list = table.required("tools", r#"["bank/*"]"#)?;
        let mut tools = Vec::new();
        for element in list.elements(r#"tools = ["bank/*"]"#)? {
            let pattern = element.parse(values::tool_pattern)?;
            if OWN_LABELS.iter().chain([&CLIENT_LABEL]).any(|label| pattern.names_server(label)) {
                return Err(
                    element.error("a gateway offers only the tools of servers", "remove this pattern")
                );
            }
            references.agent_tools.push((pattern.clone(), element.public_location()));
            tools.push(pattern);
        }
        if tools.is_empty() {
            return Err(list.key_error("the gateway offers no tool", r#"name some, as in ["bank/*"]"#));
        }
        let wait = table.parse("wait", limits::timeout)?.unwrap_or(DEFAULT_WAIT);
        gateways.insert(name, GatewaySettings { tools, wait });
    }
    Ok(gateways)
}
