//! A scripted model, with which to test agents and workflows without a provider.
//!
//! ```
//! use holdpoint::testing::{Message, Reply, ScriptedModel};
//! use holdpoint::{Agent, Holdpoint};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let model = ScriptedModel::new([Reply::text("Hello!")]);
//! let holdpoint = Holdpoint::builder()
//!     .store(folder.path().join("test.db"))
//!     .provider("local", model.clone())
//!     .agent("greeter", Agent::new("local/any"))
//!     .open()
//!     .await?;
//!
//! assert_eq!(holdpoint.run("greeter", "Hi").await?.answer(), Some("Hello!"));
//! assert_eq!(model.requests()[0].messages(), [Message::User("Hi".into())]);
//! # Ok(()) }
//! ```

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core as core;
use holdpoint_core::{FailureKind, ModelFailure, ModelOutput, ModelRequest, OutputFormat, Part, RawCall};
use holdpoint_runtime::model::{Draft, Model};
use parking_lot::Mutex;
use serde_json::Value;

/// A model that says what you tell it to, and records what it was asked. Clones share both.
#[derive(Clone)]
pub struct ScriptedModel {
    script: Arc<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Option<Arc<Mutex<Vec<Request>>>>,
}

impl ScriptedModel {
    /// Gives these replies in order, and fails any request after the last.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self::from_fn(move |_| {
            replies.lock().pop_front().unwrap_or_else(|| Reply::failure("the script has no more replies"))
        })
    }

    /// Works out each reply from its request, which suits concurrent agents and restarts.
    pub fn from_fn(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { requests: Some(Arc::default()), ..Self::unrecorded(script) }
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.as_ref().map(|requests| requests.lock().clone()).unwrap_or_default()
    }

    /// For a server, whose memory must not grow.
    pub(crate) fn unrecorded(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { script: Arc::new(script), requests: None }
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").finish_non_exhaustive()
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn reply(&self, request: &ModelRequest, draft: &dyn Draft) -> Result<ModelOutput, ModelFailure> {
        let request = Request::of(request);
        if let Some(requests) = &self.requests {
            requests.lock().push(request.clone());
        }
        let output = (self.script)(&request).0?;
        draft.text(&output.text);
        Ok(output)
    }
}

/// What a [`ScriptedModel`] says to one request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply(Result<ModelOutput, ModelFailure>);

impl Reply {
    /// Says this.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Ok(ModelOutput { text: text.into(), ..ModelOutput::default() }))
    }

    /// Calls a tool by the name that the model sees, which is one of [`Request::tools`].
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::text("").and_call(tool, arguments)
    }

    /// Adds a call to the same reply.
    pub fn and_call(mut self, tool: impl Into<String>, arguments: Value) -> Self {
        if let Ok(output) = &mut self.0 {
            let (name, arguments) = (tool.into(), arguments.to_string());
            output.calls.push(RawCall { name, arguments, ..RawCall::default() });
        }
        self
    }

    /// Fails as a provider does once its retries are used up.
    pub fn failure(message: impl Into<String>) -> Self {
        Self(Err(ModelFailure::new(FailureKind::Unavailable, message)))
    }
}

/// What a [`ScriptedModel`] was asked.
#[derive(Clone, Debug)]
pub struct Request {
    agent: Arc<core::Agent>,
    tools: Vec<(String, Value)>,
    messages: Vec<Message>,
}

/// One step of the conversation in a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    /// Instructions that a client sent.
    System(String),
    /// What the user, a manager or another participant said.
    User(String),
    /// What the model said.
    Assistant(String),
    /// A call that the model made, with its result.
    #[non_exhaustive]
    Result {
        /// The name that the model used.
        tool: String,
        /// The arguments that it gave.
        arguments: Value,
        /// What it is told.
        output: String,
        /// Whether the call failed or did not run.
        is_error: bool,
    },
}

impl Request {
    /// The agent that asks, or the workflow if its manager does.
    pub fn agent(&self) -> &str {
        &self.agent.name
    }

    /// The system prompt.
    pub fn instructions(&self) -> Option<&str> {
        self.agent.instructions.as_deref()
    }

    /// The name and the JSON Schema of each tool on offer.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.tools.iter().map(|(name, schema)| (name.as_str(), schema))
    }

    /// The JSON Schema that the reply should fit, if there is one.
    pub fn output_schema(&self) -> Option<&Value> {
        match &self.agent.settings.format {
            Some(OutputFormat::JsonSchema { schema, .. }) => Some(schema),
            _ => None,
        }
    }

    /// The conversation, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    fn of(request: &ModelRequest) -> Self {
        let tools = request.toolbox.tools().iter();
        Self {
            agent: request.agent.clone(),
            tools: tools.map(|tool| (tool.alias.clone(), tool.spec.schema.understood().clone())).collect(),
            messages: request.history.iter().flat_map(messages).collect(),
        }
    }
}

fn messages(message: &core::Message) -> Vec<Message> {
    match message {
        core::Message::System(prompt) => vec![Message::System(Part::join(&prompt.parts))],
        core::Message::User(prompt) => vec![Message::User(Part::join(&prompt.parts))],
        core::Message::Assistant { reply, exchanges } => {
            let said = (!reply.text.is_empty()).then(|| Message::Assistant(reply.text.clone()));
            let results = exchanges.iter().map(|exchange| Message::Result {
                tool: exchange.call.name.clone(),
                arguments: exchange.call.arguments.clone().into(),
                output: exchange.result.to_text(),
                is_error: exchange.result.is_error,
            });
            said.into_iter().chain(results).collect()
        }
    }
}
