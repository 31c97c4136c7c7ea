//! A stored stop on the dispatch of matching calls.

use serde::{Deserialize, Serialize};

use super::pattern::ToolPattern;
use crate::base::Timestamp;

/// It stops the calls of one tenant that meet all of its filters. Letter case does not matter to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Freeze {
    /// Its id.
    pub id: String,
    /// The tenant.
    pub tenant: String,
    /// Why it was made.
    pub reason: String,
    /// A [`ToolPattern`].
    pub tool: Option<String>,
    /// An agent, a workflow or a gateway, with all that runs beneath it.
    pub agent: Option<String>,
    /// A principal.
    pub caller: Option<String>,
    /// Who made it.
    pub by: String,
    /// When.
    pub at: Timestamp,
}

impl Freeze {
    /// Whether both stop the same calls.
    pub fn is_like(&self, other: &Self) -> bool {
        let filters = |it: &Self| {
            [&it.tool, &it.agent, &it.caller].map(|filter| filter.as_deref().map(str::to_lowercase))
        };
        self.tenant == other.tenant && filters(self) == filters(other)
    }

    /// Whether it covers this tool of this server. A pattern that cannot be read covers all.
    pub fn covers_tool(&self, server: &str, tool: &str) -> bool {
        let pattern = self.tool.as_ref().and_then(|text| text.to_lowercase().parse::<ToolPattern>().ok());
        pattern.is_none_or(|pattern| pattern.matches(&server.to_lowercase(), &tool.to_lowercase()))
    }

    pub(crate) fn covers_agent<'a>(&self, names: impl Iterator<Item = &'a str>) -> bool {
        is_among(self.agent.as_deref(), names)
    }

    /// Whether it covers the calls of one of these principals.
    pub fn covers_caller<'a>(&self, names: impl Iterator<Item = &'a str>) -> bool {
        is_among(self.caller.as_deref(), names)
    }
}

fn is_among<'a>(filter: Option<&str>, mut names: impl Iterator<Item = &'a str>) -> bool {
    filter.map(str::to_lowercase).is_none_or(|filter| names.any(|name| name.to_lowercase() == filter))
}
