//! The definitions of workflows. `machine::frames` runs them.

mod graph;
mod magentic;

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::graph::{Action, Edge, Graph, Node, WorkflowError};
use self::magentic::closed_object;
pub use self::magentic::{Finding, Magentic, ProgressLedger, Prompts};
use super::agent::{Agent, OutputFormat};
use super::toolbox::{BuiltIn, Tool};
use crate::base::Expression;
use crate::definition::approvers::ReviewTerms;

/// The manager that writes prose.
pub(crate) const MANAGER: &str = "manager";
/// The manager when it is asked for JSON.
pub(crate) const ASSESSOR: &str = "assessor";

/// A way of directing other agents and workflows, which it names.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a variant's fields are described by their names")]
pub enum Workflow {
    /// Nodes and edges.
    Graph(Graph),
    /// Each participant speaks once, in order. The last one gives the answer.
    Sequential { participants: Vec<String> },
    /// All answer at once. The aggregator, if there is one, makes one answer of theirs.
    Concurrent { participants: Vec<String>, aggregator: Option<String> },
    /// Each participant answers, or passes the conversation on.
    Handoff(Handoff),
    /// The participants take turns.
    GroupChat(Box<GroupChat>),
    /// A manager plans, directs and plans again.
    Magentic(Box<Magentic>),
}

/// See [`Workflow::Handoff`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handoff {
    /// The first gets a new conversation. After that, whoever answered last goes on.
    pub participants: Vec<String>,
    /// Whom each may hand over to. One that is not listed may hand over to any other.
    pub routes: BTreeMap<String, Vec<String>>,
    /// The most handoffs in one turn.
    pub max_handoffs: u32,
}

/// See [`Workflow::GroupChat`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupChat {
    /// The speakers.
    pub participants: Vec<String>,
    /// Picks each speaker and ends the chat. Without one, they speak in order.
    pub manager: Option<Agent>,
    /// The most replies by participants in one turn.
    pub max_rounds: u32,
    /// Ends the chat once it holds. It reads [`Self::UNTIL_VARIABLES`].
    pub until: Option<Expression>,
}

impl Workflow {
    /// The agents and workflows that it names.
    pub fn members(&self) -> impl Iterator<Item = &String> {
        let aggregator =
            if let Self::Concurrent { aggregator, .. } = self { aggregator.as_ref() } else { None };
        let in_nodes = self.nodes().filter_map(|(_, node)| match &node.action {
            Action::Member { member, .. } => Some(member),
            _ => None,
        });
        self.participants().iter().chain(in_nodes).chain(aggregator)
    }

    /// The server and name of each tool and function that its nodes call.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.nodes().filter_map(|(_, node)| node.action.tool())
    }

    /// Finds what would make it hang or stumble, apart from names that lead nowhere.
    pub fn validate(&self) -> Result<(), WorkflowError> {
        let error = |problem: String, fix| Err(WorkflowError::new(problem, fix));
        let participants = self.participants();
        let mut seen = HashSet::new();
        match (self, participants.iter().find(|name| !seen.insert(*name))) {
            (Self::Graph(graph), _) => graph.validate(),
            _ if participants.is_empty() => error("there are no participants".into(), "name at least one"),
            (Self::Sequential { .. }, _) => Ok(()),
            (_, Some(name)) => error(format!("`{name}` is a participant twice"), "name it once"),
            (Self::Handoff(Handoff { routes, .. }), _) => {
                let mut named = routes.keys().chain(routes.values().flatten());
                let Some(name) = named.find(|name| !participants.contains(name)) else { return Ok(()) };
                let problem = format!("`{name}` is in the handoffs, but is not a participant");
                error(problem, "add it to the participants")
            }
            (Self::GroupChat(chat), _) => chat
                .until
                .iter()
                .try_for_each(|until| until.check_variables(GroupChat::UNTIL_VARIABLES))
                .or_else(|problem| error(problem, "correct the expression")),
            (Self::Magentic(team), _) => {
                let mut prompts = team.prompts.clone();
                let unknown = prompts.by_name().into_iter().find_map(|(name, template)| {
                    Some(format!("the prompt `{name}` has `{{{}}}`", Prompts::unknown_placeholder(template)?))
                });
                unknown.map_or(Ok(()), |unknown| {
                    error(format!("{unknown}, which is not a placeholder"), "remove it")
                })
            }
            _ => Ok(()),
        }
    }

    /// Finds a node that could never run, before those ahead of it have had their effects.
    pub(crate) fn check_parts(&self, is_agent: impl Fn(&str) -> bool, tools: &[Tool]) -> Result<(), String> {
        let is_listed = |label, name| tools.iter().any(|tool| tool.label == label && tool.spec.name == name);
        self.nodes().try_for_each(|(name, node)| match (&node.action, node.action.tool()) {
            (Action::Member { member, output: Some(_) }, _) if !is_agent(member) => {
                Err(format!("the node `{name}` runs a workflow, so it cannot have a schema"))
            }
            (_, Some((label, tool))) if !is_listed(label, tool) => {
                Err(format!("the node `{name}` calls `{label}/{tool}`, and there is no such tool"))
            }
            _ => Ok(()),
        })
    }

    /// Whether the workflow called `name` leads back to itself through workflows alone.
    pub fn contains_itself<'a>(name: &str, find: impl Fn(&str) -> Option<&'a Self>) -> bool {
        let mut pending: Vec<_> = find(name).into_iter().flat_map(Self::members).collect();
        let mut seen = HashSet::new();
        while let Some(member) = pending.pop() {
            if member == name {
                return true;
            }
            pending.extend(find(member).filter(|_| seen.insert(member)).into_iter().flat_map(Self::members));
        }
        false
    }

    /// The public name of its kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Graph(_) => "graph",
            Self::Sequential { .. } => "sequential",
            Self::Concurrent { .. } => "concurrent",
            Self::Handoff(_) => "handoff",
            Self::GroupChat(_) => "group_chat",
            Self::Magentic(_) => "magentic",
        }
    }

    /// The names in a setup of the members that exist only inside it.
    pub(crate) fn own_members(&self, name: &str, is_agent: impl Fn(&str) -> bool) -> Vec<String> {
        let parts: Vec<&str> = match self {
            Self::Graph(_) => {
                let has_schema = |node: &Node| matches!(node.action, Action::Member { output: Some(_), .. });
                self.nodes().filter(|(_, node)| has_schema(node)).map(|(name, _)| name.as_str()).collect()
            }
            Self::Handoff(handoff) => {
                handoff.participants.iter().map(String::as_str).filter(|name| is_agent(name)).collect()
            }
            _ => self.managers().into_iter().map(|(part, _)| part).collect(),
        };
        parts.into_iter().map(|part| own_member(name, part)).collect()
    }

    pub(crate) fn managers(&self) -> Vec<(&'static str, Agent)> {
        let assessor = |manager: &Agent, name: &str, schema| {
            let mut assessor = manager.clone();
            assessor.settings.format =
                Some(OutputFormat::JsonSchema { name: name.into(), schema, strict: Some(true) });
            (ASSESSOR, assessor)
        };
        match self {
            Self::GroupChat(chat) => {
                let schema = closed_object(json!({
                    "reason": { "type": "string" },
                    "terminate": { "type": "boolean" },
                    "next_speaker": { "type": "string", "enum": chat.participants },
                    "final_message": { "type": "string" },
                }));
                chat.manager.iter().map(|manager| assessor(manager, "next_speaker", schema.clone())).collect()
            }
            Self::Magentic(team) => vec![
                (MANAGER, team.manager.clone()),
                assessor(&team.manager, "progress_ledger", ProgressLedger::schema(&team.participants)),
            ],
            _ => Vec::new(),
        }
    }

    /// Who must answer each of its questions, by node, or its plan review.
    pub fn reviews(&self) -> Vec<(Option<&str>, &ReviewTerms)> {
        if let Self::Magentic(team) = self {
            return vec![(None, &team.review_terms)];
        }
        self.nodes()
            .filter_map(|(name, node)| match &node.action {
                Action::Ask { terms, .. } => Some((Some(name.as_str()), terms)),
                _ => None,
            })
            .collect()
    }

    /// The tool through which it asks a person.
    pub fn built_in(&self) -> Option<BuiltIn> {
        match self {
            Self::Graph(_) => Some(BuiltIn::Ask),
            Self::Magentic(_) => Some(BuiltIn::ReviewPlan),
            _ => None,
        }
    }

    fn nodes(&self) -> impl Iterator<Item = (&String, &Node)> {
        let nodes = if let Self::Graph(graph) = self { Some(&graph.nodes) } else { None };
        nodes.into_iter().flatten()
    }

    fn participants(&self) -> &[String] {
        match self {
            Self::Graph(_) => &[],
            Self::Sequential { participants }
            | Self::Concurrent { participants, .. }
            | Self::Handoff(Handoff { participants, .. }) => participants,
            Self::GroupChat(chat) => &chat.participants,
            Self::Magentic(team) => &team.participants,
        }
    }
}

impl Handoff {
    /// The default of [`Self::max_handoffs`].
    pub const DEFAULT_MAX_HANDOFFS: u32 = 10;

    /// Whom this participant may hand over to.
    pub fn targets(&self, from: &str) -> impl Iterator<Item = &String> {
        self.routes.get(from).unwrap_or(&self.participants).iter().filter(move |target| *target != from)
    }
}

impl GroupChat {
    /// The default of [`Self::max_rounds`].
    pub const DEFAULT_MAX_ROUNDS: u32 = 10;

    /// The last reply, who gave it, and how many there have been.
    pub const UNTIL_VARIABLES: &[&str] = &["output", "speaker", "round"];
}

/// No configured name has a `#`.
pub(crate) fn own_member(workflow: &str, part: &str) -> String {
    format!("{workflow}#{part}")
}
