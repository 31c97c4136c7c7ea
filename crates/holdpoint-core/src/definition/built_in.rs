//! The names and schemas of the tools that the core runs itself.

use std::sync::Arc;

use serde_json::{Value, json};

use super::toolbox::{BuiltIn, Host, Tool, ToolSpec};
use crate::base::Schema;

/// The label of the tools in [`BuiltIn::OFFERED`].
pub const BUILT_IN_LABEL: &str = "builtin";
/// The label under which an agent or a workflow is another agent's tool.
pub const AGENTS_LABEL: &str = "agents";
/// The label of the Rust functions that graphs call.
pub const FUNCTIONS_LABEL: &str = "functions";
/// The labels of the tools that are parts of a definition. No server may have one, and no glob reaches them.
pub const OWN_LABELS: [&str; 3] = [AGENTS_LABEL, BUILT_IN_LABEL, FUNCTIONS_LABEL];

impl BuiltIn {
    /// Those that any agent can be given.
    pub const OFFERED: [Self; 2] = [Self::AskUser, Self::UpdateState];

    /// The tool. `about` describes the member that it leads to, if any.
    pub fn tool(self, about: Option<&str>) -> Tool {
        let about = about.unwrap_or_default();
        let (name, description, schema): (String, String, _) = match &self {
            Self::UpdateState => (
                "update_state".into(),
                "Changes the state that you share with the application.".into(),
                object(
                    json!({ "changes": {
                        "type": "object",
                        "description": "A JSON merge patch: objects are merged, null removes a key, and anything else replaces.",
                    } }),
                    &["changes"],
                ),
            ),
            Self::AskUser => (
                "ask_user".into(),
                "Asks the user a question and waits for the answer. Use it when you cannot go on without one.".into(),
                object(
                    json!({
                        "question": { "type": "string" },
                        "options": {
                            "type": "array",
                            "items": { "type": "string" },
                            "description": "The only answers allowed. Leave it out for free text.",
                        },
                    }),
                    &["question"],
                ),
            ),
            Self::Ask => ("ask".into(), "Asks a person.".into(), object(json!({}), &[])),
            Self::ReviewPlan => ("review_plan".into(), "Shows a plan to a person.".into(), object(json!({}), &[])),
            Self::Handoff(target) => (
                format!("handoff_to_{target}"),
                format!("Hands the conversation over to {target}. {about}"),
                object(json!({}), &[]),
            ),
            Self::Delegate(member) => (
                member.clone(),
                format!("Gives a task to {member} and returns the answer. {about}"),
                object(
                    json!({ "task": { "type": "string", "description": "All that it needs to know: it sees nothing else." } }),
                    &["task"],
                ),
            ),
        };
        let label = if matches!(self, Self::Delegate(_)) { AGENTS_LABEL } else { BUILT_IN_LABEL };
        let description = Some(str::trim_end(&description).into());
        let spec = ToolSpec { name, description, schema, annotations: None, strict: None };
        Tool::new(label, Host::BuiltIn(self), Arc::new(spec))
    }
}

fn object(properties: Value, required: &[&str]) -> Schema {
    Schema::new(json!({ "type": "object", "properties": properties, "required": required }))
}
