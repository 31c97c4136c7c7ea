//! How entries of the audit trail are made: derived from records, signed before they are stored, and sealed afterwards.

mod content;
mod entries;
mod key_file;
mod seal;
mod signature;
mod signer;

pub(crate) use self::content::CallContent;
pub use self::content::{HostKind, RecordedTool};
pub(crate) use self::entries::{
    DENIED_BY_RULE, LATE_OUTCOME, OUTCOME, Voters, detail_of, entries_of, entries_of_deletion, is_unstored,
};
pub(crate) use self::key_file::KeyFile;
pub(crate) use self::seal::{Seal, fingerprint};
pub use self::signature::PublicKey;
pub(crate) use self::signer::{COLUMNS, SignedRow, Signer, digest, payload};
