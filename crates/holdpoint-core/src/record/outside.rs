//! The parts of the log's format that describe an outside call: one that an agent made which runs elsewhere.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::preview::Preview;
use crate::base::{CallId, Digest, Timestamp};

/// Where an outside call came from, and on what terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallOrigin {
    /// How its caller finds it again.
    pub matching: CallMatching,
    /// What its caller said about it.
    #[serde(default, skip_serializing_if = "CallerWords::is_empty")]
    pub words: CallerWords,
    /// How long an approval or a result waits for the caller.
    pub claim_window: Duration,
    /// How long a worker has to report, if the caller runs the call itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

/// How a repeat of an outside call is recognised.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallMatching {
    /// By the caller's idempotency key, of which this is a digest.
    Key(Digest),
    /// By its content.
    Like(Likeness),
}

/// An outside call's place among those that are like it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Likeness {
    /// A digest of all that like calls share.
    pub content: Digest,
    /// One more than that of the last like call which could be found when it was made.
    pub number: u64,
    /// Whether like calls can find it from the start. Any other is listed once it is held, or its caller has gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_listed: bool,
    /// The last like call that ran, or may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierCall>,
}

/// A like call that a reviewer should know of.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EarlierCall {
    /// The call.
    pub id: CallId,
    /// When it was made.
    pub at: Timestamp,
    /// Whether it is known to have run.
    pub has_run: bool,
}

/// What a caller says about its call. Nothing vouches for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallerWords {
    /// The name of its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The conversation or job that the call belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// Anything else.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub context: Map<String, Value>,
    /// What the call would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Arc<Preview>>,
}

impl CallerWords {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A request that waits for an outside call's result.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Waiter {
    /// Names the request.
    pub id: Digest,
    /// When it is answered at the latest, if the call is held.
    pub until: Timestamp,
    /// Whether its client can cancel it by another request, which must then find the call by `id`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cancellable: bool,
}
