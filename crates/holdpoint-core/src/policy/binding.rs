//! The arguments that the operator fills in, so that no model can choose them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::input::RuleInput;
use super::rules::Policy;
use crate::base::{CallId, Digest, Expression, Schema};
use crate::definition::{Pinned, Tool, ToolSpec};
use crate::model::{Arguments, ModelRequest};

impl Policy {
    /// The values of a call's bound arguments.
    pub fn bindings(&self, input: &RuleInput<'_>, call: CallId) -> Result<Arguments, String> {
        let mut values = Arguments::new();
        for (name, expression) in self.bound_in(input.tool) {
            let (agent, caller) = (input.agent.into(), input.identity());
            let (call, thread) = (json!({ "id": call }), json!({ "id": call.thread() }));
            let variables = [("agent", &agent), ("call", &call), ("caller", &caller), ("thread", &thread)];
            let failed = |problem| format!("its argument `{name}` is bound, and {problem}");
            let value = expression.evaluate(&variables).map_err(failed)?;
            if values.insert(name.clone(), value.clone()).is_some_and(|other| other != value) {
                return Err(failed("the servers at its address bind it differently".into()));
            }
        }
        Ok(values)
    }

    /// A digest of the expressions that bind a tool's arguments, if it has any.
    pub(crate) fn binding_terms(&self, tool: &Tool) -> Option<Digest> {
        Digest::of_serialized(&Some(self.bound_in(tool)).filter(|bound| !bound.is_empty())?).ok()
    }

    fn bound_in(&self, tool: &Tool) -> Vec<(&String, &Expression)> {
        self.all_options(tool).into_iter().flat_map(|options| &options.bind).collect()
    }

    /// Takes the bound arguments out of the schemas that a model is shown.
    pub fn hide_bound_arguments(&self, request: &mut ModelRequest) {
        if request.toolbox.tools().iter().all(|tool| self.bound_in(tool).is_empty()) {
            return;
        }
        request.toolbox = Pinned::new(request.toolbox.changed(|tool| {
            let (Some(schema), spec) = (self.unbound_schema(tool), &tool.spec) else { return };
            tool.spec = Arc::new(ToolSpec {
                name: spec.name.clone(),
                description: spec.description.clone(),
                schema: Schema::new(schema),
                annotations: spec.annotations.clone(),
                strict: spec.strict,
            });
        }));
    }

    /// A tool's schema without its bound arguments, if it has any.
    pub fn unbound_schema(&self, tool: &Tool) -> Option<Value> {
        let bound = Some(self.bound_in(tool)).filter(|bound| !bound.is_empty())?;
        let is_free = |name: &str| bound.iter().all(|(other, _)| *other != name);
        let mut schema = tool.spec.schema.json().clone();
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| is_free(name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| name.as_str().is_none_or(is_free));
        }
        Some(schema)
    }
}
