//! How far a call's next preview has come.

use std::sync::Arc;

use crate::base::{Position, Timestamp};
use crate::record::{Preview, PreviewRequest};

/// A preview that no hold has shown yet.
#[derive(Clone, Debug)]
pub enum PreviewStage {
    /// Its tool has yet to be found, and checked against the rules.
    Wanted,
    /// It is sent by the record just before this position.
    Sent(Arc<PreviewRequest>, Position),
    /// It was made at this time.
    Made(Arc<Preview>, Timestamp),
}
