//! What a model is shown and what it answers, in no provider's terms.

mod context;
mod data_url;
mod message;
mod request;

pub use self::context::{CallAccount, Compacted, Compaction, CompactionPlan, Conversation, Material, Recap};
pub(crate) use self::context::{CallStatus, Item, ItemKind, LoggedCall, Stretch};
pub use self::data_url::DataUrl;
pub use self::message::{Arguments, Exchange, Message, Part, Prompt, Reply, ToolCall, ToolOutput};
pub use self::request::{CutOff, FailureKind, ModelFailure, ModelOutput, ModelRequest, RawCall, Usage};
