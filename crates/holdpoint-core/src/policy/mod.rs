//! The operator's rules. They are never pinned: the current ones apply, also to a paused turn.

mod address;
mod binding;
mod input;
mod pattern;
mod rules;
#[cfg(test)]
mod tests;

pub use self::address::Address;
pub use self::input::RuleInput;
pub use self::pattern::{MalformedPattern, ToolPattern};
pub use self::rules::{
    DEFAULT_TOOL_TIMEOUT, OnUnknown, Policy, Rule, RuleEffect, ServerPolicy, ToolOptions, Verdict,
};
