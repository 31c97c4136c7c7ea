//! What a log says: the state that its records fold into.

mod call;
mod custody;
mod draft;
mod effects;
mod entries;
mod fold;
mod fold_frames;
mod fold_holds;
mod frame;
mod gaps;
mod history;
mod hold;
mod refusals;
mod retries;
mod run;
mod thread;
mod weight;

pub use call::{Call, CallState};
pub use custody::Provenance;
pub use effects::{Effect, Status};
pub use fold::Inconsistent;
pub(crate) use fold_frames::MAX_NESTING;
pub use fold_holds::Grant;
pub use frame::{Batch, Casting, Content, Entry, Frame, FrameState};
pub use hold::{Closure, Hold, HoldStatus, Vote};
pub use retries::Fit;
pub use run::Run;
pub use thread::Thread;
