//! The operator's rules. They are never pinned: the current ones apply, also to a paused turn.

mod address;
mod binding;
mod budget;
mod coverage;
mod freeze;
mod input;
mod pattern;
mod preview;
mod rules;
mod summary;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::address::Address;
pub use self::budget::Budget;
pub use self::freeze::Freeze;
pub use self::input::RuleInput;
pub use self::pattern::{MalformedPattern, ToolPattern};

pub use self::rules::{
    DEFAULT_TOOL_TIMEOUT, OnUnknown, Policy, PreviewOptions, Rule, RuleEffect, ServerPolicy, ToolOptions,
};
pub use self::summary::{Summary, SummaryPart, SummaryTemplate};
pub use self::verdict::Verdict;
