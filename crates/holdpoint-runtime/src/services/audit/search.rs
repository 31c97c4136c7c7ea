//! Searches entries for a text, whatever its letter case. The stores only narrow the search, so both find the same.

use holdpoint_core::{Arguments, Decision};
use serde_json::Value;

use crate::base::text::fold_case;
use crate::store::AuditRow;
use crate::store::audit::CallContent;

pub(super) struct Search(String);

impl Search {
    pub(super) fn new(text: &str) -> Self {
        Self(fold_case(text))
    }

    pub(super) fn folded(&self) -> String {
        self.0.clone()
    }

    pub(super) fn finds(&self, row: &AuditRow, content: Option<&CallContent<'_>>) -> bool {
        let ids = [row.thread.map(|id| id.to_string()), row.hold.map(|id| id.to_string())];
        let names = [&row.principal, &row.key_id, &row.key_made_by, &row.topic.tool, &row.topic.rule];
        let detail = || row.detail.as_deref().and_then(|detail| serde_json::from_str(detail).ok());
        ids.iter().chain(names).flatten().any(|text| self.is_in(text))
            || row.call.is_some_and(|call| self.is_in(&call.to_string()))
            || detail().is_some_and(|detail| self.is_in_value(&detail))
            || content.is_some_and(|content| self.is_in_content(content))
    }

    fn is_in_content(&self, content: &CallContent<'_>) -> bool {
        let CallContent { caller, agent, origin, decision, reason, requested, sent, .. } = content;
        [caller, agent, reason].into_iter().flatten().any(|text| self.is_in(text))
            || [requested, sent].into_iter().flatten().any(|arguments| self.is_in_object(arguments))
            || decision.as_deref().is_some_and(|decision| self.is_in_decision(decision))
            || origin.iter().flat_map(|origin| origin.caller_words()).any(|words| self.is_in_value(&words))
    }

    fn is_in_decision(&self, decision: &Decision) -> bool {
        match decision {
            Decision::Deny { reason: Some(text) }
            | Decision::SubstituteError { error: text }
            | Decision::Revise { feedback: text } => self.is_in(text),
            Decision::Substitute { value } | Decision::Answer { value } => self.is_in_value(value),
            _ => decision.edit().is_some_and(|edit| self.is_in_object(edit)),
        }
    }

    fn is_in_object(&self, object: &Arguments) -> bool {
        object.iter().any(|(name, value)| self.is_in(name) || self.is_in_value(value))
    }

    fn is_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_in(text),
            Value::Array(values) => values.iter().any(|value| self.is_in_value(value)),
            Value::Object(object) => self.is_in_object(object),
            scalar => self.is_in(&scalar.to_string()),
        }
    }

    fn is_in(&self, text: &str) -> bool {
        fold_case(text).contains(&self.0)
    }
}
