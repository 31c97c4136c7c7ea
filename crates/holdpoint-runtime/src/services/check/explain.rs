//! Says which rule a call would meet, and why the rules before it do not apply.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Channel, Digest, Host, RuleInput, Tool, ToolSpec};

use super::trace::{describe, imagined_tool, trace};
use crate::base::clock::now;
use crate::base::names;
use crate::config::{Config, printable, suggest};
use crate::engine::sign_ins::{Session, Vault};
use crate::tools::mcp::Pool;

/// A call that nobody makes.
#[derive(Debug)]
pub struct TrialCall {
    /// As `server/tool`.
    pub tool: String,
    /// As a model would write them.
    pub arguments: String,
    pub agent: String,
    pub caller: String,
    pub groups: Vec<String>,
    pub tenant: String,
}

/// One line for each rule that is tried, and then the verdict. The server is asked for its tools, and none is called.
pub async fn explain_call(config: &Config, trial: TrialCall) -> Result<String, String> {
    let (server, name) = trial.tool.split_once('/').ok_or("name the tool as `server/tool`")?;
    let arguments = holdpoint_core::parse_arguments(&trial.arguments)
        .map_err(|problem| format!("the call is invalid: {problem}"))?;
    let tool = &match callers_tool(config, server, name) {
        Some(tool) => tool,
        None => {
            let spec = find_tool(config, &trial.tenant, server, name)
                .await
                .map_err(|problem| printable(&problem))?;
            Tool::new(server, Host::Configured { identity: Digest::of_bytes(&[]) }, spec)
        }
    };
    let caller = &names::author(&trial.caller, &trial.groups, Channel::Cli);
    names::check_author(&trial.tenant, caller)?;
    let (agent, tenant) = (&trial.agent, &trial.tenant);
    let input = RuleInput { tool, arguments: &arguments, agent, caller, tenant, now: now() };
    let (mut lines, verdict) = trace(&config.rule_set(), input, &|_| true)?;
    lines.push(printable(&describe(&verdict)));
    Ok(lines.join("\n"))
}

/// A label that only rules name is taken for that of an agent that runs elsewhere, such as `claude-code`.
fn callers_tool(config: &Config, label: &str, name: &str) -> Option<Tool> {
    let is_named = config.policy.rules.iter().any(|rule| rule.tool.names_server(label));
    (is_named && config.taken_label(label).is_none()).then(|| imagined_tool(label, name, Host::Caller, None))
}

async fn find_tool(config: &Config, tenant: &str, server: &str, name: &str) -> Result<Arc<ToolSpec>, String> {
    let target = config.servers.get(server).ok_or_else(|| {
        let servers: Vec<_> = config.servers.keys().map(String::as_str).collect();
        if servers.is_empty() {
            return format!("there is no MCP server `{server}`, and no rule names that label");
        }
        format!("there is no MCP server `{server}`; {}", suggest(server, &servers))
    })?;
    let pool = Pool::new().map_err(|error| error.to_string())?;
    let vault = Arc::new(Vault::reader(&config.boot));
    let listing = Session::host((&vault, &pool), tenant, target, config.sign_ins.get(server))
        .list(Duration::ZERO)
        .await;
    pool.close().await;
    vault.close().await;
    let listing = listing.map_err(|cause| format!("the server `{server}` is down: {cause}"))?;
    listing.tools.iter().find(|spec| spec.name == name).cloned().ok_or_else(|| {
        let tools: Vec<_> = listing.tools.iter().map(|spec| spec.name.as_str()).collect();
        format!("the server `{server}` has no tool `{name}`; {}", suggest(name, &tools))
    })
}
