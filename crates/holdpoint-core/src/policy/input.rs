//! A call as rules see it.

use serde_json::{Value, json};

use crate::base::{Expression, Timestamp};
use crate::definition::Tool;
use crate::model::Arguments;
use crate::record::Author;

/// A call, with all that a rule may ask about it.
#[derive(Clone, Copy, Debug)]
pub struct RuleInput<'a> {
    /// The tool.
    pub tool: &'a Tool,
    /// The arguments that would run.
    pub arguments: &'a Arguments,
    /// The agent that makes the call, or the workflow whose node it is.
    pub agent: &'a str,
    /// Who began the turn.
    pub caller: &'a Author,
    /// The thread's tenant.
    pub tenant: &'a str,
    /// The time.
    pub now: Timestamp,
}

impl RuleInput<'_> {
    pub(super) fn evaluate(&self, expression: &Expression, is_trusted: bool) -> Result<Value, String> {
        let hints = self.tool.spec.annotations.as_ref().filter(|_| is_trusted);
        // MCP's defaults assume the worst of a tool.
        let hint = |name: &str, default| hints.and_then(|hints| hints[name].as_bool()).unwrap_or(default);
        let read_only = hint("readOnlyHint", false);
        let tool = json!({
            "server": self.tool.label,
            "name": self.tool.spec.name,
            "read_only": read_only,
            "destructive": !read_only && hint("destructiveHint", true),
            "idempotent": read_only || hint("idempotentHint", false),
            "open_world": hint("openWorldHint", true),
        });
        let (args, agent, caller) = (self.arguments.clone().into(), self.agent.into(), self.identity());
        expression.evaluate_at(
            Some(self.now),
            &[("args", &args), ("agent", &agent), ("caller", &caller), ("tool", &tool)],
        )
    }

    pub(super) fn identity(&self) -> Value {
        json!({ "id": self.caller.principal, "groups": self.caller.groups, "tenant": self.tenant })
    }
}
