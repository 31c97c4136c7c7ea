//! Says which rule a call would meet, and why the rules before it do not apply.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{
    Arguments, CallId, Channel, Digest, Host, RuleEffect, RuleInput, Schema, Tool, ToolSpec, Verdict,
};
use serde_json::json;

use super::report::effect_name;
use crate::base::names;
use crate::config::{Config, printable, suggest};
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
    let mut arguments = holdpoint_core::parse_arguments(&trial.arguments)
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
    let input =
        RuleInput { tool, arguments: &Arguments::new(), agent: &trial.agent, caller, tenant: &trial.tenant };

    let bound = config.policy.bindings(&input, CallId::foreign(0, ""))?;
    let mut lines: Vec<_> =
        bound.iter().map(|(name, value)| format!("`{name}` is bound to {value}")).collect();
    arguments.extend(bound);
    if let Err(problem) = tool.spec.schema.check(&arguments.clone().into()) {
        return Err(printable(&format!(
            "no rule is checked, because the arguments do not fit the tool's schema: {problem}"
        )));
    }
    let input = RuleInput { arguments: &arguments, ..input };
    for (rule, location) in config.policy.rules.iter().zip(&config.references.rules) {
        if !rule.tool.matches(server, name) {
            continue;
        }
        let meets = config.policy.meets(&input, rule);
        let finding = match &meets {
            Ok(true) => "matches".into(),
            Ok(false) => "does not match: its condition is false".into(),
            Err(problem) => format!("counts as at least `ask`: {problem}"),
        };
        lines.push(format!("line {}: the rule `{}` {finding}", location.line, rule.label()));
        if meets == Ok(true) {
            break;
        }
    }
    lines.push(describe(&config.policy.verdict(&input)));
    Ok(lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))
}

/// A label that only rules name is taken for that of an agent that runs elsewhere, such as `claude-code`.
fn callers_tool(config: &Config, label: &str, name: &str) -> Option<Tool> {
    let is_named = config.policy.rules.iter().any(|rule| rule.tool.names_server(label));
    (is_named && config.taken_label(label).is_none()).then(|| {
        let schema = Schema::new(json!({ "type": "object" }));
        let spec = ToolSpec { name: name.into(), description: None, schema, annotations: None, strict: None };
        Tool::new(label, Host::Caller, Arc::new(spec))
    })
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
    let listing = pool.host(tenant, target).list(Duration::ZERO).await;
    pool.close().await;
    let listing = listing.map_err(|cause| format!("the server `{server}` is down: {cause}"))?;
    listing.tools.iter().find(|spec| spec.name == name).cloned().ok_or_else(|| {
        let tools: Vec<_> = listing.tools.iter().map(|spec| spec.name.as_str()).collect();
        format!("the server `{server}` has no tool `{name}`; {}", suggest(name, &tools))
    })
}

fn describe(verdict: &Verdict) -> String {
    let reason = verdict.rule.as_ref().map_or("by default".into(), |rule| format!("by rule `{rule}`"));
    let mut parts = vec![format!("{}, {reason}", effect_name(verdict.effect))];
    if verdict.effect == RuleEffect::Ask {
        parts.extend(verdict.requirements.iter().map(|requirement| format!("needs {requirement}")));
        let limit = verdict.expires_after.and_then(|limit| jiff::SignedDuration::try_from(limit).ok());
        parts.extend(limit.map(|limit| format!("expires after {limit:#}")));
    }
    parts.join("; ")
}
