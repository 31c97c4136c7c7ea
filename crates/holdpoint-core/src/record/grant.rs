//! The parts of the log's format that describe a grant: an approval that also covers later calls.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Digest, Expression, Timestamp};

/// The grant that a person asks for with an approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GrantRequest {
    /// It covers the calls that meet this, whatever the approved call's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Expression>,
    /// Without `when`, it covers calls with the approved arguments, of which these may differ.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vary: BTreeMap<String, Leeway>,
    /// How long it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// How many later calls it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uses: Option<u32>,
    /// Whose calls it covers.
    pub scope: GrantScope,
}

impl GrantRequest {
    /// How many arguments `vary` may name.
    pub const MAX_VARIED: usize = 64;
}

/// Whose calls a person means a grant to cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantScope {
    /// Those of the hold's thread. For an outside call, those of its caller's session.
    #[default]
    Thread,
    /// All of the same caller's.
    Caller,
}

/// How an argument may differ from the approved one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leeway {
    /// A number from zero up to it.
    AtMost,
    /// A path in its folder or below, but none that is hidden.
    SameFolder,
    /// A shell line of its commands, each perhaps with more words at its end.
    MoreWords,
    /// Anything, or nothing.
    Any,
}

/// The grant that a hold's rule would allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantOffer {
    /// A digest of the tool and the rule, under which a store finds their grants.
    pub scope: Digest,
    /// How long it may last.
    pub max: Duration,
}

impl GrantOffer {
    pub(crate) const DEFAULT_DURATION: Duration = Duration::from_hours(1);

    /// How long a grant lasts that does not say.
    pub fn default_duration(self) -> Duration {
        self.max.min(Self::DEFAULT_DURATION)
    }
}

/// The limits of a grant that was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrantBounds {
    /// The rules that it was given under.
    pub rules: RuleTerms,
    /// Whose calls it covers.
    pub audience: Audience,
    /// The arguments that it covers.
    pub coverage: Coverage,
    /// The folder that the approved call was made in, if its caller said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<Digest>,
    /// A digest of how the operator bound the tool's arguments, if any were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bindings: Option<Digest>,
    /// When it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// How many calls it covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<u32>,
}

/// Some rules as they stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleTerms {
    /// Their labels.
    pub labels: Vec<String>,
    /// A digest of all that they said.
    pub digest: Digest,
}

/// Whose calls a grant covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// Those of its own thread.
    Thread,
    /// The outside calls of its thread's owner that name this session, or that name none.
    Session(Option<String>),
    /// All that its thread's owner makes.
    Caller,
}

/// The arguments that a grant covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    /// Any, as `remember` asks.
    All,
    /// Those that meet this.
    When(Expression),
    /// Those that are like the approved ones.
    Like {
        /// A digest of those that may not differ.
        same: Digest,
        /// The others, each with its approved value where that matters.
        vary: BTreeMap<String, (Leeway, Value)>,
    },
}
