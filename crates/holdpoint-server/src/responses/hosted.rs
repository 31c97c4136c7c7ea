//! The tools of a request that only its provider could run, such as `file_search`.

use std::fmt::Display;

use holdpoint_core::SetupBuilder;
use holdpoint_runtime::engine::Scope;
use serde_json::Value;

use crate::error::ApiError;

/// How the provider's ids for calls to these tools begin.
const ID_PREFIXES: [&str; 3] = ["ws_", "fs_", "ci_"];
const ITEM_TYPES: [&str; 3] = ["web_search_call", "file_search_call", "code_interpreter_call"];

const NO_WEB_SEARCH: &str = "The application offered you a web search tool, but it is not available here. If an \
                             answer needs a search, say that you could not make one.";

pub(super) struct HostedTool {
    /// Where the request has it.
    at: String,
    kind: String,
    definition: Value,
}

impl HostedTool {
    pub(super) fn read(kind: &str, tool: &Value, at: &dyn Display) -> Result<Self, ApiError> {
        // A turn's definitions are stored with it.
        if !tool["container"]["network_policy"]["domain_secrets"].is_null() {
            let at = format_args!("{at}.container.network_policy.domain_secrets");
            return Err(ApiError::unsupported(at, "secrets in the definition of a hosted tool"));
        }
        Ok(Self { at: at.to_string(), kind: kind.into(), definition: tool.clone() })
    }

    pub(super) fn kind(&self) -> &str {
        &self.kind
    }

    /// Gives it to the agent if the operator allows that, and otherwise refuses it. A web search that
    /// the request can do without is left out instead.
    pub(super) fn add_to(
        &self,
        builder: &mut SetupBuilder,
        scope: &Scope,
        is_needed: bool,
    ) -> Result<(), ApiError> {
        let added = match builder.lead_agent() {
            Some((agent, _)) => scope
                .catalog()
                .admit_hosted_tool(&agent.provider, &self.kind)
                .map(|()| agent.settings.hosted_tools.push(self.definition.clone())),
            None => Err(format!("a workflow's agents have their own tools, and take no {:?}", self.kind)),
        };
        match added {
            // Codex offers it in every request, and works without it.
            Err(_) if self.kind.starts_with("web_search") && !is_needed => {
                builder.instruct(NO_WEB_SEARCH);
                Ok(())
            }
            added => added.map_err(|problem| {
                ApiError::invalid(format_args!("{}.type", self.at), problem).code("unsupported_parameter")
            }),
        }
    }
}

pub(super) fn is_item_type(kind: &str) -> bool {
    ITEM_TYPES.contains(&kind)
}

pub(super) fn is_item_id(id: &str) -> bool {
    ID_PREFIXES.iter().any(|prefix| id.starts_with(prefix))
}
