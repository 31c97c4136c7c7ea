//! A freeze, as it is asked for and as it is shown.

use holdpoint_core::Freeze;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;

/// The calls to stop: those that meet every filter, whatever the letter case. With none, it is all.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FreezeRequest {
    /// Why. Reviewers see it, and models do not.
    pub reason: String,
    /// A pattern such as `bank/*`.
    pub tool: Option<String>,
    /// An agent, a workflow or a gateway, with all that runs beneath it.
    pub agent: Option<String>,
    /// The principal that makes the calls, or owns their thread.
    pub caller: Option<String>,
}

/// A stop on the dispatch of matching calls.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Freeze")]
pub struct FreezeView {
    /// The id with which to lift it.
    pub id: String,
    /// Why it was made.
    pub reason: String,
    /// It stops only the calls to these tools.
    pub tool: Option<String>,
    /// It stops only the calls of this agent, workflow or gateway.
    pub agent: Option<String>,
    /// It stops only the calls of this principal.
    pub caller: Option<String>,
    /// The calls that it stops, in words.
    pub description: String,
    /// Says so if a filter names something that is not configured.
    pub notice: Option<String>,
    /// Who made it.
    pub created_by: String,
    /// When.
    pub created_at: Time,
}

impl FreezeView {
    pub(crate) fn of(freeze: &Freeze, notice: Option<String>) -> Self {
        let Freeze { id, reason, tool, agent, caller, by, at, .. } = freeze.clone();
        let filters = [("to", &tool), ("of the agent", &agent), ("by", &caller)].into_iter();
        let filters = filters.filter_map(|(word, name)| Some(format!(" {word} {}", name.as_ref()?)));
        let description = format!("all calls{}", filters.collect::<String>());
        Self {
            id,
            reason,
            tool,
            agent,
            caller,
            description,
            notice,
            created_by: by,
            created_at: Time::of(at),
        }
    }
}
