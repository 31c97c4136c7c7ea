//! Tries rules out: on cases that someone wrote, and on the calls that were really made.

mod budgets;
mod cases;
mod past_call;
mod replay;
mod report;
mod tally;
mod untrusted;

pub use self::cases::{CaseResult, TestReport, test};
pub use self::past_call::PastEntry;
pub use self::replay::Replay;
pub use self::report::{AlwaysApproved, Change, Example, Outcome, ReplayReport, Was};
pub use self::untrusted::{replay_text, test_text};
