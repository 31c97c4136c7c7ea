//! A person's answer to a hold, and its JSON: `{action, …}`.

use std::borrow::Cow;

use holdpoint_core as core;
use holdpoint_core::{MAX_DEPTH, is_too_deep};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::grant::GrantShape;

/// A person's answer to a [`Hold`](super::Hold).
///
/// It serialises as the HTTP API spells it, so a decision from a form or a queue can be read as it is.
///
/// ```
/// # use holdpoint_runtime::views::Decision;
/// let decision: Decision = serde_json::from_str(r#"{"action": "deny", "reason": "Too much."}"#)?;
/// assert_eq!(decision, Decision::deny_because("Too much."));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Decision(Value);

impl Decision {
    /// Runs the call, or lets the team follow its plan.
    pub fn approve() -> Self {
        Self::from(&core::Decision::APPROVE)
    }

    /// Runs the call, and the thread's later calls to the same tool under the same rule, until that is
    /// revoked. A rule that restricts who approves does not allow it.
    pub fn approve_and_remember() -> Self {
        Self::from(&core::Decision::Approve { arguments: None, remember: true, grant: None })
    }

    /// Runs the call with these arguments in place of the model's. They must fit the tool's schema.
    pub fn approve_with(arguments: Value) -> Self {
        // On the wire, null means no edit. Here it is a slip, which must not run the call as it was.
        let arguments = if arguments.is_null() { "null".into() } else { arguments };
        Self(json!({ "action": "approve", "arguments": arguments }))
    }

    /// Refuses the call, the plan or the question.
    pub fn deny() -> Self {
        Self::from(&core::Decision::Deny { reason: None })
    }

    /// Refuses, and tells the model why.
    pub fn deny_because(reason: impl Into<String>) -> Self {
        Self::from(&core::Decision::Deny { reason: Some(reason.into()) })
    }

    /// Sends nothing, and takes `value` for the call's result.
    pub fn substitute(value: impl Into<Value>) -> Self {
        Self::from(&core::Decision::Substitute { value: value.into() })
    }

    /// Sends nothing, and records that the call failed. The model is told so, and a graph takes `on_error`.
    pub fn substitute_error(error: impl Into<String>) -> Self {
        Self::from(&core::Decision::SubstituteError { error: error.into() })
    }

    /// Has the manager change its plan, and asks again.
    pub fn revise(feedback: impl Into<String>) -> Self {
        Self::from(&core::Decision::Revise { feedback: feedback.into() })
    }

    /// Answers a question. The value must fit the question's schema.
    pub fn answer(value: impl Into<Value>) -> Self {
        Self::from(&core::Decision::Answer { value: value.into() })
    }

    /// Sends a call whose outcome is unknown again, although it may have run.
    pub fn retry() -> Self {
        Self::from(&core::Decision::Retry)
    }

    /// Gives up on a call whose outcome is unknown, and tells the model so.
    pub fn abandon() -> Self {
        Self::from(&core::Decision::Abandon)
    }

    /// Says why, for the audit trail. The model is told only the reason for a denial.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.0["reason"] = reason.into().into();
        self
    }

    pub(crate) fn given(decision: &core::Decision, reason: Option<&str>) -> Self {
        reason.into_iter().fold(Self::from(decision), Self::because)
    }

    /// The action's name, which is one of [`Hold::actions`](super::Hold::actions).
    pub fn action(&self) -> &str {
        self.0["action"].as_str().unwrap_or_default()
    }
}

impl From<&core::Decision> for Decision {
    fn from(decision: &core::Decision) -> Self {
        use core::Decision::{Answer, Approve, Deny, Revise, Substitute, SubstituteError};
        let action = decision.action();
        let mut json = match decision {
            Approve { arguments: Some(arguments), .. } => json!({ "action": action, "arguments": arguments }),
            Deny { reason: Some(reason) } => json!({ "action": action, "reason": reason }),
            Substitute { value } | Answer { value } => json!({ "action": action, "value": value }),
            SubstituteError { error } => json!({ "action": action, "error": error }),
            Revise { feedback } => json!({ "action": action, "feedback": feedback }),
            _ => json!({ "action": action }),
        };
        if let Approve { remember: true, .. } = decision {
            json["remember"] = true.into();
        }
        if let Some(request) = decision.grant() {
            json["grant"] = json!(GrantShape::of(request));
        }
        Self(json)
    }
}

impl<'de> Deserialize<'de> for Decision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (decision, reason) =
            read_decision(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self::given(&decision, reason.as_deref()))
    }
}

impl JsonSchema for Decision {
    fn schema_name() -> Cow<'static, str> {
        "Decision".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Shape::json_schema(generator)
    }
}

/// A person's answer to a hold. The hold's `actions` say which of these fit it.
#[derive(JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[expect(dead_code, reason = "it only describes what `read_decision` takes")]
enum Shape {
    /// Run the call, or let the team follow its plan.
    Approve {
        /// They replace the model's, and must fit the tool's schema.
        #[serde(skip_serializing_if = "Option::is_none")]
        arguments: Option<Map<String, Value>>,
        /// Whether the thread's later calls to the same tool, under the same rule, may run too.
        #[serde(skip_serializing_if = "Option::is_none")]
        remember: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        grant: Option<GrantShape>,
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Refuse the call, the plan or the question.
    Deny {
        /// What the model is told.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Send nothing, and take `value` for the call's result.
    Substitute {
        value: Value,
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Send nothing, and record that the call failed with `error`.
    #[serde(rename = "substitute")]
    SubstituteError {
        error: String,
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Have the manager change its plan.
    Revise {
        feedback: String,
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Answer the question with a value that fits its schema.
    Answer {
        value: Value,
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Send a call whose outcome is unknown again.
    Retry {
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Give up on a call whose outcome is unknown.
    Abandon {
        /// For the audit trail.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
}

/// Why some JSON is not a decision.
#[derive(Debug, thiserror::Error)]
pub enum InvalidDecision {
    /// It is some other kind of value.
    #[error("expected an object")]
    NotAnObject,
    /// It lacks this field.
    #[error("{0}: this is required")]
    Missing(&'static str),
    /// This field has this problem.
    #[error("{0}: {1}")]
    Field(String, String),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Approve,
    Deny,
    Substitute,
    Revise,
    Answer,
    Retry,
    Abandon,
}

/// Gives the decision, and its reason unless it is a denial, which has that in itself.
///
/// It refuses a field that the action does not take. Ignoring a misspelt `arguments` would run the
/// very call that the person meant to change.
pub fn read_decision(body: &Value) -> Result<(core::Decision, Option<String>), InvalidDecision> {
    use core::Decision::{Abandon, Answer, Approve, Deny, Retry, Revise, Substitute, SubstituteError};
    let fields = body.as_object().ok_or(InvalidDecision::NotAnObject)?;
    let mut reason = optional::<Option<String>>(body, "reason")?.flatten();
    let (decision, taken): (_, &[&str]) = match required(body, "action")? {
        Action::Approve => {
            let remember = optional(body, "remember")? == Some(Some(true));
            let invalid = |problem: String| InvalidDecision::Field("grant".into(), problem);
            let grant = optional::<Option<GrantShape>>(body, "grant")?.flatten();
            if remember && grant.is_some() {
                return Err(invalid("give `grant` or `remember`, but not both".into()));
            }
            let grant = grant.map(GrantShape::read).transpose().map_err(invalid)?.map(Into::into);
            (
                Approve { arguments: optional(body, "arguments")?.flatten(), remember, grant },
                &["arguments", "remember", "grant"],
            )
        }
        Action::Deny => (Deny { reason: reason.take() }, &[]),
        Action::Substitute => match optional::<Option<String>>(body, "error")?.flatten() {
            None => (Substitute { value: required(body, "value")? }, &["value"]),
            Some(_) if !body["value"].is_null() => {
                let problem = "give `value` if the call worked, or `error` if it failed, but not both";
                return Err(InvalidDecision::Field("error".into(), problem.into()));
            }
            Some(error) if error.trim().is_empty() => {
                return Err(InvalidDecision::Field("error".into(), "say what went wrong".into()));
            }
            Some(error) => (SubstituteError { error }, &["error"]),
        },
        Action::Revise => (Revise { feedback: required(body, "feedback")? }, &["feedback"]),
        Action::Answer => (Answer { value: required(body, "value")? }, &["value"]),
        Action::Retry => (Retry, &[]),
        Action::Abandon => (Abandon, &[]),
    };
    match fields.iter().find(|(key, value)| {
        !value.is_null() && *key != "action" && *key != "reason" && !taken.contains(&key.as_str())
    }) {
        Some((key, _)) => {
            Err(InvalidDecision::Field(key.clone(), format!("`{}` takes no such field", decision.action())))
        }
        None => Ok((decision, reason.filter(|text| !text.trim().is_empty()))),
    }
}

fn required<T: DeserializeOwned>(body: &Value, key: &'static str) -> Result<T, InvalidDecision> {
    optional(body, key)?.ok_or(InvalidDecision::Missing(key))
}

fn optional<T: DeserializeOwned>(body: &Value, key: &str) -> Result<Option<T>, InvalidDecision> {
    let Some(value) = body.get(key) else { return Ok(None) };
    if is_too_deep(value) {
        return Err(InvalidDecision::Field(key.into(), format!("nests more than {MAX_DEPTH} levels deep")));
    }
    T::deserialize(value).map(Some).map_err(|error| InvalidDecision::Field(key.into(), error.to_string()))
}
