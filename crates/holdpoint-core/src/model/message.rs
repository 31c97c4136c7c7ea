//! What a model is shown.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::data_url::{self, DataUrl};
use crate::base::CallId;

/// The arguments of a tool call.
pub type Arguments = Map<String, Value>;

/// One message of a model's history.
///
/// There is no variant for a tool result. A result exists only beside its call, so a history in
/// which the two have come apart cannot be written down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Instructions from the application.
    System(Arc<Prompt>),
    /// What the user said.
    User(Arc<Prompt>),
    /// What the model said, and what became of its calls.
    Assistant {
        /// The reply, less its calls.
        reply: Arc<Reply>,
        /// Its calls, in the model's order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        exchanges: Vec<Exchange>,
    },
}

impl Message {
    /// A user message that is only text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(Arc::new(Prompt { id: None, parts: vec![Part::Text(text.into())] }))
    }
}

/// The content of a system or user message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// The client's id for the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The content.
    pub parts: Vec<Part>,
}

/// A piece of a message or of a tool's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Plain text.
    Text(String),
    /// An image, as an `http(s)` or `data:` URL.
    Image(String),
    /// A document or any other file.
    File {
        /// Its name, as the model is told it.
        name: String,
        /// An `http(s)` or `data:` URL. Holdpoint never fetches it.
        url: String,
    },
    /// Content that is stored whole, but that a model is only told about.
    Other {
        /// A short text that stands in for it, such as `[audio/wav, 48 KiB]`.
        placeholder: String,
        /// The content as its source gave it.
        data: Value,
    },
}

impl Part {
    /// The part as text. Media never becomes base64 in a prompt.
    pub fn as_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Other { placeholder: text, .. } => text.into(),
            Self::Image(_) => "[an image, which cannot be shown here]".into(),
            Self::File { name, url } => data_url::as_text(name, url).into(),
        }
    }

    /// Whether [`Self::as_text`] gives its content, and not a mention of it.
    pub fn is_text(&self) -> bool {
        match self {
            Self::Text(_) => true,
            Self::File { url, .. } => DataUrl::parse(url).is_some_and(|data| data.text().is_some()),
            Self::Image(_) | Self::Other { .. } => false,
        }
    }

    /// Several parts as text, one after another.
    pub fn join(parts: &[Self]) -> String {
        parts.iter().map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

/// What a model said in one reply, apart from its calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Our id for the reply, or the client's for one that it brought along.
    pub id: String,
    /// The visible text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Whether the provider marked that text as the model's refusal to answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_refusal: bool,
    /// Readable reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the provider ran itself, as items of the Responses API.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosted_calls: Vec<Value>,
    /// The sources that the text cites, as annotations of the Responses API.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotations: Vec<Value>,
    /// The provider that made the reply. `native` fields, here and on calls, go back only to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// State that the provider needs to see again, such as signatures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
}

/// A call as the model made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Our id for this occurrence.
    pub id: CallId,
    /// The provider's id, which may be empty or repeated.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider_id: String,
    /// The name that the model used.
    pub name: String,
    /// Empty where the model's text was not a JSON object, so that history stays parseable.
    pub arguments: Arguments,
    /// See [`Tool::is_custom`](crate::Tool::is_custom).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_custom: bool,
    /// State that the provider needs to see again with this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
}

/// A call and its one result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// The call.
    pub call: Arc<ToolCall>,
    /// What the model is told.
    pub result: Arc<ToolOutput>,
}

/// What a tool returned, or what a model is told in its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    /// The content.
    pub parts: Vec<Part>,
    /// MCP's `structuredContent`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// MCP's `_meta`. It is kept only for a caller that is owed the result unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meta: Option<Value>,
}

impl ToolOutput {
    /// A successful result.
    pub fn text(text: impl Into<String>) -> Self {
        Self { parts: vec![Part::Text(text.into())], ..Self::default() }
    }

    /// A failure, in words that a model can act on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// The output as text: its parts, or else its structured content.
    pub fn to_text(&self) -> String {
        match &self.structured {
            Some(structured) if self.parts.is_empty() => structured.to_string(),
            _ => Part::join(&self.parts),
        }
    }
}
