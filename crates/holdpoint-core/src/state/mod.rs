//! What a log says: the state that its records fold into.

mod call;
mod effects;
mod fold;
mod fold_frames;
mod fold_holds;
mod fold_outside;
mod fold_steps;
mod frame;
mod history;
mod hold;
mod outside;
mod outside_state;
mod rejections;
mod retries;
mod run;
mod store_rewind;
mod thread;
mod thread_runs;
mod transfer;
mod weight;

pub use self::call::{Call, CallState, MemberRef, Provenance};
pub use self::effects::{Effect, Status};
pub use self::fold::Inconsistent;
pub(crate) use self::fold_frames::MAX_NESTING;
pub use self::frame::{Batch, Content, Entry, Frame, FrameState};
pub use self::hold::{Grant, Hold, HoldStatus, Resolution, Vote};
pub use self::outside::{CallerState, OutsideCall};
pub use self::retries::RetryMatch;
pub use self::run::Run;
pub use self::thread::Thread;
