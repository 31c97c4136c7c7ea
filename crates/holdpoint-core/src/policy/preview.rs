//! The read-only call that shows what another call would do.

use super::input::RuleInput;
use super::rules::{Policy, PreviewOptions};
use crate::definition::{Host, Tool};
use crate::model::Arguments;

impl Policy {
    /// A preview is made with the operator's credentials, so a server that a request named has none.
    pub fn preview_of(&self, tool: &Tool) -> Option<&PreviewOptions> {
        let is_operators = matches!(tool.host, Host::Configured { .. } | Host::Function);
        self.servers.get(&tool.label).filter(|_| is_operators)?.tools.get(&tool.spec.name)?.preview.as_ref()
    }

    /// The arguments of the preview of a call.
    pub(crate) fn preview_arguments(
        &self,
        options: &PreviewOptions,
        call: &RuleInput<'_>,
    ) -> Result<Arguments, String> {
        let Some(expressions) = &options.arguments else { return Ok(call.arguments.clone()) };
        let evaluate = |(name, expression): (&String, _)| match self.value_of(call, expression) {
            Ok(value) => Ok((name.clone(), value)),
            Err(problem) => Err(format!("its argument `{name}` could not be worked out: {problem}")),
        };
        expressions.iter().map(evaluate).collect()
    }
}
