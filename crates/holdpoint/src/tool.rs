//! Rust code as a tool or as a graph's function.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use holdpoint_core::{Arguments, CallId, CallReport, Part, Schema, ToolOutput, ToolSpec};
use holdpoint_runtime::base::outbound::with_causes;
use holdpoint_runtime::config::Tables;
use holdpoint_runtime::tools::rust::{Handler, RustTool};
use holdpoint_runtime::views::ThreadId;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::settings::{duration, setters, text};

/// An async Rust function that a model or a graph can call. It waits for approval unless a
/// [`Rule`](crate::Rule) says otherwise.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use holdpoint::{Tool, ToolError};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Payment {
///     /// The amount in cents.
///     cents: u32,
/// }
///
/// let balance = Arc::new(Mutex::new(1000_u32));
/// let pay = Tool::new("pay", "Pays an invoice.", move |payment: Payment, _call| {
///     let balance = balance.clone();
///     async move {
///         let mut balance = balance.lock()?;
///         *balance = balance.checked_sub(payment.cents).ok_or(ToolError::new("not enough money"))?;
///         Ok(*balance)
///     }
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tool {
    pub(crate) settings: Tables,
    pub(crate) code: RustTool,
    pub(crate) preview: Option<Preview>,
}

/// The code of a tool's preview, which becomes a function once the tool has its set.
#[derive(Clone)]
pub(crate) struct Preview(Handler);

impl Preview {
    pub(crate) fn into_function(self, name: String) -> Function {
        Function { settings: Tables::default(), code: code(name, String::new(), any_object(), self.0) }
    }
}

impl fmt::Debug for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Preview")
    }
}

impl Tool {
    /// A tool whose schema comes from `A`, doc comments included. `A` is a struct, or `()` for none.
    ///
    /// The model is given a string result as it is, and any other as JSON. After a panic, the
    /// call's outcome is unknown.
    pub fn new<A, T, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A, CallContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let schema = schema_of::<A>();
        let takes_nothing = schema["type"] == "null";
        let handler = handler(move |arguments, call| {
            let arguments = if takes_nothing { Value::Null } else { arguments.into() };
            Ok(run(read(arguments, "arguments")?, call))
        });
        let schema = if takes_nothing { any_object() } else { schema };
        Self {
            settings: Tables::default(),
            code: code(name.into(), description.into(), schema, handler),
            preview: None,
        }
    }

    /// Shows a reviewer what a call would do. `look` gets the call's arguments, and must change nothing.
    ///
    /// It runs before the hold opens, and again before the call does. If its answer has changed, a person is asked again.
    pub fn preview<A, T, F>(self, look: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let takes_nothing = serde_json::from_value::<A>(Value::Null).is_ok();
        let handler = handler(move |arguments: Arguments, _| {
            let arguments =
                if takes_nothing && arguments.is_empty() { Value::Null } else { arguments.into() };
            Ok(look(read(arguments, "arguments")?))
        });
        Self { preview: Some(Preview(handler)), ..self }
    }

    /// Fills an argument from a CEL expression on `caller`, `call`, `thread` and `agent`, and hides it from the model.
    pub fn bind(mut self, argument: &str, expression: impl Into<String>) -> Self {
        self.settings.nest(&["bind", argument], expression.into());
        self
    }

    setters! {
        /// One line that tells a reviewer what a call does, as in `"Refund {euros} EUR for order {order}"`.
        summary(template: impl Into<String>) => text;
        /// How long to wait for its result. The default is 5 minutes.
        ///
        /// After that the outcome is unknown. The code has 10 more minutes to give a late result
        /// before its future is dropped.
        timeout(timeout: Duration) => duration;
        /// What to do when its result is lost. The default is to ask if the call was gated or a
        /// graph made it, and otherwise to tell the model.
        on_unknown(action: OnUnknown) => OnUnknown::name;
    }
}

/// An async Rust function that a graph's [`Node::function`](crate::workflow::Node::function) calls.
///
/// It runs without approval, unless a [`Rule`](crate::Rule) names `functions/NAME`. If its result is
/// lost, it runs again only as [`OnUnknown`] says.
#[derive(Clone, Debug)]
#[must_use]
pub struct Function {
    pub(crate) settings: Tables,
    pub(crate) code: RustTool,
}

impl Function {
    /// A function of the node's input and the graph's state, whose result is the node's output.
    ///
    /// Either may be a [`Value`]. If one does not fit its type, the node fails and nothing runs.
    pub fn new<I, S, T, F>(
        name: impl Into<String>,
        run: impl Fn(I, S, CallContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned,
        S: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let handler = handler(move |mut arguments, call| {
            let mut take = |key| arguments.remove(key).unwrap_or_default();
            Ok(run(read(take("input"), "input")?, read(take("state"), "state")?, call))
        });
        Self { settings: Tables::default(), code: code(name.into(), String::new(), any_object(), handler) }
    }

    setters! {
        /// As [`Tool::timeout`].
        timeout(timeout: Duration) => duration;
        /// What to do when its result is lost. The default is to ask.
        on_unknown(action: OnUnknown) => OnUnknown::name;
    }
}

/// What a tool or a function is told about its call.
#[derive(Clone, Debug)]
pub struct CallContext {
    key: String,
    thread: ThreadId,
}

impl CallContext {
    /// A key that no other call has, and that every attempt at this one shares, in any process.
    ///
    /// Pass it to whatever has the effect, and a repeat does no harm. It is the call's id.
    pub fn idempotency_key(&self) -> &str {
        &self.key
    }

    /// The thread that made the call.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }
}

/// Why a tool or a function has no result. `?` makes one of any error.
///
/// Its text is stored and shown to the model, so keep secrets out of it.
#[derive(Debug)]
pub struct ToolError {
    message: String,
    is_unknown: bool,
}

impl ToolError {
    /// The call failed. The model is told so, or the node fails.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), is_unknown: false }
    }

    /// The call may have taken effect, as when a request was sent and its reply never came.
    /// [`OnUnknown`] says what follows.
    pub fn unknown_outcome(cause: impl fmt::Display) -> Self {
        Self { is_unknown: true, ..Self::new(cause) }
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(with_causes(&error))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// What to do about a call that began, but whose result was lost to a crash, a panic or a timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnUnknown {
    /// Raise a hold of kind [`UnknownOutcome`](crate::HoldKind::UnknownOutcome).
    Ask,
    /// Tell the model that the outcome is unknown. In a graph, the node ends that way.
    TellModel,
    /// Run it again, up to three times in all. Choose it only for a call that is safe to repeat.
    Retry,
}

impl OnUnknown {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::TellModel => "tell_model",
            Self::Retry => "retry",
        }
    }
}

/// Nested types are written out in place, because small models do not follow references.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // It is the type's name, and a changed schema needs a new approval.
    schema.remove("title");
    schema.into()
}

fn any_object() -> Value {
    json!({ "type": "object", "properties": {} })
}

fn code(name: String, description: String, schema: Value, handler: Handler) -> RustTool {
    let description = Some(description).filter(|text| !text.is_empty());
    let spec = ToolSpec { name, description, schema: Schema::new(schema), annotations: None, strict: None };
    RustTool { spec: Arc::new(spec), handler }
}

fn read<T: DeserializeOwned>(value: Value, what: &str) -> Result<T, String> {
    serde_json::from_value(value).map_err(|error| format!("its {what} could not be read: {error}"))
}

/// `start` fails only before the user's code has been reached.
fn handler<T: Serialize, F: Future<Output = Result<T, ToolError>> + Send + 'static>(
    start: impl Fn(Arguments, CallContext) -> Result<F, String> + Send + Sync + 'static,
) -> Handler {
    Arc::new(move |id: CallId, arguments| {
        match start(arguments, CallContext { key: id.to_string(), thread: ThreadId::from(id.thread()) }) {
            Ok(running) => running.map(|result| report(result.map(serde_json::to_value))).boxed(),
            Err(cause) => std::future::ready(CallReport::NotRun(cause)).boxed(),
        }
    })
}

fn report(result: Result<serde_json::Result<Value>, ToolError>) -> CallReport {
    match result {
        Ok(Ok(value)) => {
            let parts = value.as_str().map(|text| Part::Text(text.into())).into_iter().collect();
            CallReport::Returned(ToolOutput { parts, structured: Some(value), ..ToolOutput::default() })
        }
        // A plain failure would invite the model to call again.
        Ok(Err(error)) => CallReport::Lost(format!("it ran, but its result is not JSON: {error}")),
        Err(ToolError { message, is_unknown: true }) => CallReport::Lost(message),
        Err(ToolError { message, .. }) => CallReport::Returned(ToolOutput::error(message)),
    }
}
