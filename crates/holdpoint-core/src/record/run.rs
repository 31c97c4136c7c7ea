//! The parts of the log's format that describe runs.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::people::Author;
use crate::base::{Digest, Position, ReplyId, RunId, Timestamp};

/// What a client asked to watch: the records after `from`, until the thread next comes to rest.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunStart {
    /// The run.
    pub id: RunId,
    /// Who asked.
    pub by: Author,
    /// How much of the log the client had already seen.
    pub from: Position,
    /// Where the run ends, if it only catches up on a turn that the thread has left behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Position>,
    /// A digest of the calls that the request answered, by which a repeat finds this run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<Digest>,
    /// The client's own key for the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<RequestKey>,
    /// Present if the request has no key, and its client may send it again unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<RequestAttempt>,
    /// Whether the client asked for nothing to be kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstored: bool,
    /// Whether replies are committed while they are written, so that a stream of the run can resume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_drafts: bool,
    /// Whether it stays open while the thread waits only for other people.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_others: bool,
    /// What the protocol needs to show the run again. The core does not look inside.
    pub details: Box<RawValue>,
}

/// An idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestKey {
    /// A digest of the key.
    pub name: Digest,
    /// A digest of the request, less its secrets.
    pub request: Digest,
    /// Whether it was derived from the request. Such a key is no reason to write an unstored thread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_implied: bool,
}

/// One sending of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestAttempt {
    /// A digest of the caller and the whole request, which like requests share.
    pub request: Digest,
    /// How often the client has sent it before, if the client says.
    pub number: Option<u32>,
    /// When it began to arrive.
    pub arrived: Timestamp,
}

/// Some of a reply that is not whole yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftPiece {
    /// The reply.
    pub reply: ReplyId,
    /// Its reasoning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Its text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
}
