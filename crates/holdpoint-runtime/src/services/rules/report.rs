//! What a replay finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_CHARACTERS: usize = 300;

/// What other rules would have done to the calls that were made.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct ReplayReport {
    /// How many calls were replayed.
    pub calls: u64,
    /// Entries that could not be replayed, because their content has been erased.
    pub erased: u64,
    /// Calls that were refused before any rule saw them, as for arguments that did not fit the tool.
    pub invalid: u64,
    /// Calls that took more work than the server gives to rules from a request.
    pub too_costly: u64,
    /// Whether the server ran out of time, so that later calls are missing.
    pub is_partial: bool,
    /// For each thing that happened to calls, what the rules would do with them.
    pub outcomes: Vec<Outcome>,
    /// How many calls the rules would allow that a person denied, or answered in the tool's place.
    pub denied_now_allowed: u64,
    /// The first 100 of them.
    pub denied_examples: Vec<Example>,
    /// The calls that would get another verdict, in groups. Those that would now be allowed come first.
    pub changes: Vec<Change>,
    /// Changed calls beyond the first 500 groups.
    pub changes_not_listed: u64,
    /// Of the rules as they were, those whose holds were all approved unchanged. The busiest comes first.
    pub always_approved: Vec<AlwaysApproved>,
}

/// What happened to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Was {
    /// A person denied it, or gave a result in its place.
    Denied,
    /// A person changed its arguments.
    Edited,
    /// A rule denied it.
    Refused,
    /// Its hold expired or was cancelled.
    Unanswered,
    /// A person approved it as it was.
    Approved,
    /// A grant covered it.
    Granted,
    /// It needed no approval.
    Allowed,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "ReplayOutcome")]
pub struct Outcome {
    pub was: Was,
    pub allow: u64,
    pub ask: u64,
    pub deny: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "ReplayChange")]
pub struct Change {
    pub was: Was,
    /// `allow`, `ask` or `deny`.
    pub effect: &'static str,
    pub tool: String,
    /// The rule that would decide, if any.
    pub rule: Option<String>,
    pub calls: u64,
    /// One of them.
    pub example: Example,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "ReplayExample")]
pub struct Example {
    pub call_id: String,
    /// When it was made.
    pub at: String,
    pub tool: String,
    /// The first 300 characters of their JSON.
    pub arguments: String,
    /// Who answered its hold.
    pub decided_by: Option<String>,
    /// The rule that would decide, if any.
    pub rule: Option<String>,
    /// Why a rule would not allow it: its budget is spent, or it cannot be evaluated.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct AlwaysApproved {
    /// Null for calls that no rule matched.
    pub rule: Option<String>,
    /// The tool of calls that no rule matched.
    pub tool: Option<String>,
    pub holds: u64,
}

impl Was {
    pub fn words(self) -> &'static str {
        match self {
            Self::Denied => "denied by a person",
            Self::Edited => "edited by a person",
            Self::Refused => "denied by a rule",
            Self::Unanswered => "held and never answered",
            Self::Approved => "approved by a person",
            Self::Granted => "covered by a grant",
            Self::Allowed => "allowed",
        }
    }
}

impl ReplayReport {
    /// What the counts leave out, in words.
    pub fn omissions(&self) -> Vec<String> {
        let counts = [
            (self.erased, "Entries left out because their content is erased"),
            (self.invalid, "Calls left out because they were refused before any rule saw them"),
            (self.too_costly, "Calls left out because they took too much work here"),
            (self.changes_not_listed, "Changed calls that are counted but not listed"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let partial =
            "The server ran out of time, so later calls are missing. `holdpoint rules replay` has no limit.";
        let partial = self.is_partial.then(|| partial.into());
        partial.into_iter().chain(counts.map(|(count, what)| format!("{what}: {count}."))).collect()
    }
}

impl Change {
    pub fn would_be(&self) -> &'static str {
        match self.effect {
            "allow" => "allowed",
            "ask" => "held",
            _ => "denied",
        }
    }
}

impl AlwaysApproved {
    pub fn words(&self) -> String {
        self.rule.clone().unwrap_or_else(|| format!("(no rule) {}", self.tool.as_deref().unwrap_or_default()))
    }
}

pub(super) fn abridge(text: &str) -> String {
    let end = text.char_indices().nth(MAX_CHARACTERS);
    end.map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
