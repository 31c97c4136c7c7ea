//! Custom tools, which take plain text. Few providers know them, so a model sees a function with one argument.

use std::fmt::Display;

use holdpoint_core::Arguments;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::extract::read_object;

const ARGUMENT: &str = "input";

/// What a custom tool's text must look like.
#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Format {
    Text,
    Grammar { syntax: Syntax, definition: String },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Syntax {
    Lark,
    Regex,
}

impl Format {
    pub(super) fn read(format: &Value, at: impl Display) -> Result<Self, ApiError> {
        if format.is_null() { Ok(Self::Text) } else { read_object(format, at) }
    }

    /// That of the function's arguments.
    pub(super) fn schema(&self) -> Value {
        let rule = match self {
            Self::Text => String::new(),
            Self::Grammar { syntax: Syntax::Lark, definition } => {
                format!(" It must follow this Lark grammar:\n{definition}")
            }
            Self::Grammar { syntax: Syntax::Regex, definition } => {
                format!(" It must match this regular expression:\n{definition}")
            }
        };
        json!({
            "type": "object",
            "properties": {
                ARGUMENT: { "type": "string", "description": format!("The tool's whole input, as plain text.{rule}") },
            },
            "required": [ARGUMENT],
            "additionalProperties": false,
        })
    }
}

pub(super) fn to_arguments(input: &str) -> Arguments {
    Arguments::from_iter([(ARGUMENT.into(), input.into())])
}

/// A call without one does not fit the schema, and so is never handed to the client.
pub(super) fn input_of(arguments: &Arguments) -> &str {
    arguments.get(ARGUMENT).and_then(Value::as_str).unwrap_or_default()
}
