//! A decision on the wire: `{action, …}`.

use std::fmt::Display;

use holdpoint_core::decoding::Repairs;
use holdpoint_core::{Decision, HoldId, Subject, is_too_deep};
use holdpoint_runtime::views::{InvalidDecision, read_decision};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::extract::{check_integers, check_unrepaired, exact_fields};

/// How the Responses API spells a hold's id.
pub(crate) const APPROVAL_REQUEST: &str = "mcpr_";

/// Reads a hold's id in either of its spellings.
pub(crate) fn parse_hold_id(text: &str) -> Option<HoldId> {
    HoldId::parse_with_prefix(text, APPROVAL_REQUEST).or_else(|| text.parse().ok())
}

/// A decision, and its reason unless it is a denial.
pub(crate) type Reasoned = (Decision, Option<String>);

/// A decision of a protocol that has only yes and no.
pub(crate) fn yes_or_no(yes: Option<Decision>, reason: Option<String>) -> Reasoned {
    match yes {
        Some(yes) => (yes, reason.filter(|text| !text.trim().is_empty())),
        None => (Decision::Deny { reason }, None),
    }
}

/// Reads the decision that is found at `at`, which is empty for a whole body.
pub(crate) fn read(body: &Value, at: impl Display) -> Result<Reasoned, ApiError> {
    let path = |key: &str| format!("{at}.{key}").trim_start_matches('.').to_owned();
    read_decision(body).map_err(|invalid| match invalid {
        InvalidDecision::NotAnObject => ApiError::invalid(&at, invalid),
        InvalidDecision::Missing(key) => ApiError::missing(path(key)),
        InvalidDecision::Field(key, problem) => ApiError::invalid(path(&key), problem),
    })
}

/// Insists on JSON, so that a client's automatic "unknown tool" is never taken for a person's answer.
pub(crate) fn read_text(text: &str, at: impl Display) -> Result<Reasoned, ApiError> {
    read(&parse_text(text, &at)?, at)
}

/// The object that `text` spells, with every digit of its integers.
pub(crate) fn parse_text(text: &str, at: impl Display) -> Result<Value, ApiError> {
    let mut repairs = Repairs::default();
    let text = repairs.decode(text.as_bytes());
    check_integers(&text, &at)?;
    match serde_json::from_str(&text) {
        Ok(body @ Value::Object(_)) if !is_too_deep(&body) => {
            exact_fields(&body).try_for_each(|(_, field)| check_unrepaired(field, repairs, &at))?;
            Ok(body)
        }
        _ => Err(ApiError::invalid(at, r#"expected a decision as JSON, such as {"action": "approve"}"#)),
    }
}

/// Refuses a decision that would send a tool other text than its client wrote.
pub(crate) fn check_exact(decision: &Decision, repairs: Repairs, at: impl Display) -> Result<(), ApiError> {
    match decision {
        Decision::Approve { .. } | Decision::Answer { .. } => check_unrepaired(decision, repairs, at),
        _ => Ok(()),
    }
}

/// The JSON Schema of the decisions that answer a hold.
pub(crate) fn schema(subject: &Subject) -> Value {
    let text = json!({ "type": "string" });
    let mut properties = match subject {
        Subject::Approval { .. } => {
            let (object, flag) = (json!({ "type": "object" }), json!({ "type": "boolean" }));
            json!({ "arguments": object, "remember": flag, "grant": object, "reason": text, "value": {}, "error": text })
        }
        Subject::PlanReview => json!({ "feedback": text, "reason": text }),
        Subject::Question { schema, .. } => {
            json!({ "value": embed(schema.understood(), "value"), "reason": text })
        }
        Subject::UnknownOutcome { .. } => json!({ "value": {}, "error": text, "reason": text }),
    };
    properties["action"] = json!({ "type": "string", "enum": subject.actions() });
    json!({ "type": "object", "properties": properties, "required": ["action"] })
}

/// A schema as a property of another. With an id of its own, its `#/$defs/…` still lead where they did.
pub(crate) fn embed(schema: &Value, name: &str) -> Value {
    let mut schema = schema.clone();
    if let Some(fields) = schema
        .as_object_mut()
        .filter(|fields| fields.contains_key("$defs") || fields.contains_key("definitions"))
    {
        fields.entry("$id").or_insert_with(|| format!("urn:holdpoint:{name}").into());
    }
    schema
}
