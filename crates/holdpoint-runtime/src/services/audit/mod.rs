//! The audit trail. Each entry holds its own copy of what it tells of, and never changes until that is erased.

mod backfill;
mod entry;
mod erasure;
mod from_log;
mod outcomes;
mod reading;
pub(crate) mod sealer;
mod search;
mod signed;
mod verifier;

pub(crate) use self::backfill::open_store;
pub use self::entry::{AuditEntry, Content};
pub use self::erasure::erase;
pub(crate) use self::erasure::erase_due;
pub(crate) use self::from_log::differences;
pub use self::reading::{list, stream};
pub use self::signed::{Checkpoint, Line, checkpoints, export, public_keys, signing_key};
pub use self::verifier::{TrailSummary, Verifier};
pub use crate::store::audit::PublicKey;
pub use crate::store::{AuditOutcome, HostKind, RecordedTool};
