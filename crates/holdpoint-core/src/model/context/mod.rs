//! Keeps a conversation inside its model's context window.
//!
//! A [`Conversation`] plans which old messages give way. A driver has them summarised, and the log keeps
//! the result as a [`Compaction`]. Later requests begin with its [`Recap`], and read nothing from before it.

mod account;
mod compaction;
mod conversation;
mod cut;
mod plan;
mod recap;
mod summary;
#[cfg(test)]
mod tests;
mod tokens;

pub use self::account::CallAccount;
pub(crate) use self::account::{CallStatus, LoggedCall};
pub use self::compaction::{Compacted, Compaction};
pub use self::conversation::Conversation;
pub(crate) use self::conversation::{Item, ItemKind, Stretch};
pub use self::plan::CompactionPlan;
pub use self::recap::Recap;
pub use self::summary::Material;
