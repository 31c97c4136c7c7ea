//! The tools of a turn, and the names under which a model sees them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{Digest, Schema, public_url};

/// The longest tool name that the major providers all accept.
const MAX_ALIAS: usize = 64;

/// The label of the functions that a client runs itself.
pub const CLIENT_LABEL: &str = "client";

/// A tool as its server or client describes it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Its name, which is unique only within its server.
    pub name: String,
    /// What it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The schema of its arguments.
    pub schema: Schema,
    /// MCP's annotations, which are only the server's claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Value>,
    /// OpenAI's `strict`, for a client's function.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
}

/// Where a tool runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    /// In the client.
    Client,
    /// In an agent that runs elsewhere, and that asks for leave first.
    Caller,
    /// In the core.
    BuiltIn(BuiltIn),
    /// In this process, as a graph's Rust function.
    Function,
    /// On a server that the operator set up under the tool's label.
    Configured {
        /// A digest of its address or command, which shows when the label has been repointed.
        identity: Digest,
    },
    /// On a server that a request named.
    Requested {
        /// Its public URL. Format 1 kept the path whole, so show [`Host::public_url`] instead.
        url: String,
        /// A digest of the whole URL.
        identity: Digest,
        /// Whether the request came with headers, a query or user info, which the log does not have.
        needs_credentials: bool,
    },
}

impl Host {
    /// What may be shown of the URL that a request named.
    pub fn public_url(&self) -> Option<String> {
        let Self::Requested { url, .. } = self else { return None };
        Some(url.parse().map_or_else(|_| url.clone(), |url| public_url(&url)))
    }
}

/// A tool that needs no I/O. It is called like any other, so it pauses and is cancelled like any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltIn {
    /// Patches the state that the thread shares with its client.
    UpdateState,
    /// A model's question to a person.
    AskUser,
    /// An ask node's question.
    Ask,
    /// A Magentic manager's plan review.
    ReviewPlan,
    /// Ends an agent's turn in favour of this participant.
    Handoff(String),
    /// Runs this member in a frame of its own.
    Delegate(String),
}

/// A tool on offer in a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// The name that the model sees.
    pub alias: String,
    /// The name of its server.
    pub label: String,
    /// Where it runs.
    pub host: Host,
    /// Whether the request asked for approval, whatever the rules say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_approval: bool,
    /// Whether it is a client's custom tool, which takes plain text. A model passes that as its one argument.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_custom: bool,
    /// Its description.
    pub spec: Arc<ToolSpec>,
}

impl Tool {
    /// A tool that goes by its own name until a [`Toolbox`] finds that it cannot.
    pub fn new(label: &str, host: Host, spec: Arc<ToolSpec>) -> Self {
        let (alias, label) = (spec.name.clone(), label.into());
        Self { alias, label, host, require_approval: false, is_custom: false, spec }
    }

    /// A legal name made from the label and the tool's name, which no other tool can have.
    fn unique_alias(&self) -> String {
        let digest =
            Digest::of_json(json!([self.label, self.spec.name, self.host == Host::Client])).to_string();
        let stem = legalise(&self.spec.name);
        format!("{}_{}", &stem[..stem.len().min(MAX_ALIAS - 9)], &digest[..8])
    }
}

/// The tools of a turn. Stored with the turn, it is also the map back from aliases to tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolbox {
    tools: Vec<Tool>,
}

impl Toolbox {
    /// Gives each tool a legal, distinct alias that does not depend on the order of `tools`.
    ///
    /// A tool keeps its own name where it can. Where two collide, each gets its server's label as a
    /// prefix, and a digest settles what still collides or is too long.
    pub fn new(mut tools: Vec<Tool>) -> Self {
        for tool in &mut tools {
            tool.alias = legalise(&tool.spec.name);
        }
        rename(&mut tools, |tool, collides| {
            (collides && tool.host != Host::Client)
                .then(|| legalise(&format!("{}_{}", tool.label, tool.spec.name)))
        });
        rename(&mut tools, |tool, collides| {
            let client_keeps_it = tool.host == Host::Client && tool.alias == tool.spec.name;
            (tool.alias.len() > MAX_ALIAS || (collides && !client_keeps_it)).then(|| tool.unique_alias())
        });
        // Only a tool that is listed twice, or named to imitate a digest, can still collide.
        let mut taken = HashSet::new();
        tools.retain(|tool| taken.insert(tool.alias.clone()));
        Self { tools }
    }

    /// All the tools, in the order in which they are offered.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Some of the tools, under the aliases that they have here.
    pub(crate) fn only(&self, aliases: &[String]) -> Self {
        Self { tools: self.tools.iter().filter(|tool| aliases.contains(&tool.alias)).cloned().collect() }
    }

    /// The same tools under the same aliases, each with this change.
    pub(crate) fn changed(&self, change: impl FnMut(&mut Tool)) -> Self {
        let mut toolbox = self.clone();
        toolbox.tools.iter_mut().for_each(change);
        toolbox
    }

    /// The tool that a model means by `alias`.
    pub fn get(&self, alias: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.alias == alias)
    }
}

fn rename(tools: &mut [Tool], new_alias: impl Fn(&Tool, bool) -> Option<String>) {
    let mut uses = HashMap::<String, usize>::new();
    for tool in &*tools {
        *uses.entry(tool.alias.clone()).or_default() += 1;
    }
    for tool in tools {
        if let Some(alias) = new_alias(tool, uses[&tool.alias] > 1) {
            tool.alias = alias;
        }
    }
}

/// Keeps to ASCII letters, digits, `_` and `-`, and starts with a letter or `_`, as Gemini needs.
pub(crate) fn legalise(name: &str) -> String {
    let legal = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    let starts_badly = name.chars().next().is_none_or(|c| c.is_ascii_digit() || c == '-');
    starts_badly.then_some('_').into_iter().chain(legal).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aliases(names: &[(&str, &str)]) -> Vec<String> {
        let tools = names.iter().map(|&(label, name)| {
            let host = match label {
                CLIENT_LABEL => Host::Client,
                _ => Host::Configured { identity: Digest::of_bytes(label.as_bytes()) },
            };
            let schema = Schema::new(json!({}));
            let spec =
                ToolSpec { name: name.into(), description: None, schema, annotations: None, strict: None };
            Tool::new(label, host, Arc::new(spec))
        });
        Toolbox::new(tools.collect()).tools.into_iter().map(|tool| tool.alias).collect()
    }

    #[test]
    fn only_colliding_tools_get_a_prefix() {
        assert_eq!(
            aliases(&[("a", "search"), ("b", "search"), ("b", "pay")]),
            ["a_search", "b_search", "pay"]
        );
    }

    #[test]
    fn a_clients_function_keeps_its_name() {
        assert_eq!(aliases(&[("a", "search"), (CLIENT_LABEL, "search")]), ["a_search", "search"]);
    }

    #[test]
    fn awkward_names_become_legal_and_distinct_in_any_order() {
        let long = "x".repeat(100);
        let mut names = [
            ("a", "fs.read"),
            ("a", "fs_read"),
            ("a", &long),
            ("b", &long),
            ("a", "3d"),
            ("a", "é"),
            ("a", ""),
        ];
        let forwards = aliases(&names);
        assert_eq!(forwards.iter().collect::<HashSet<_>>().len(), names.len());
        assert!(forwards.iter().all(|alias| alias.len() <= MAX_ALIAS && *alias == legalise(alias)));
        names.reverse();
        assert_eq!(aliases(&names).into_iter().rev().collect::<Vec<_>>(), forwards);
    }
}
