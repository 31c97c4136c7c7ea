//! Threads and holds as an application and the wire see them. The `holdpoint` crate exports these types.

mod budget;
mod call;
mod checkpoint;
mod decision;
mod freeze;
mod grant;
mod hold;
mod id;
mod origin;
mod preview;
mod sign_in;
mod snapshot;
mod step;
mod summary;
mod time;
mod transcript;

pub use self::budget::{BudgetAccount, BudgetView};
pub use self::call::{CallStatus, CallView, FROZEN};
pub use self::checkpoint::Checkpoint;
pub use self::decision::{Decision, InvalidDecision, read_decision};
pub use self::freeze::{FreezeRequest, FreezeView};
pub use self::grant::GrantView;
pub use self::hold::{Hold, HoldKind, HoldStatus, show_hold};
pub use self::id::{HoldId, ThreadId};
pub use self::origin::Origin;
pub use self::preview::Preview;
pub use self::sign_in::{AttemptView, SignInStatus, SignInView};
pub use self::snapshot::Snapshot;
pub use self::step::{StepState, frame_names};
pub use self::summary::{ThreadStatus, ThreadSummary};
pub use self::time::Time;
pub use self::transcript::{TranscriptCall, TranscriptEntry};
