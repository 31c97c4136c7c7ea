//! The definition of a graph, and the checks that it must pass when it is loaded.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::{Expression, Schema};
use crate::definition::approvers::ReviewTerms;
use crate::definition::built_in::FUNCTIONS_LABEL;

/// Nodes that pass values along edges. A node starts as soon as its input is there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graph {
    /// The node that gets the task.
    pub start: String,
    /// The nodes, by name.
    pub nodes: IndexMap<String, Node>,
    /// What `state` begins as.
    pub state: Map<String, Value>,
    /// The graph's result. Without it, that is the output of the node where it ends.
    pub output: Option<Expression>,
    /// The most nodes that one run may start.
    pub max_steps: u32,
}

/// One node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// What it does with its input.
    pub action: Action,
    /// It waits for a value from each of these, and gets them as an object.
    pub join: Vec<String>,
    /// Makes its input of what arrived.
    pub input: Option<Expression>,
    /// What it writes to `state` once it has its output.
    pub set: BTreeMap<String, Expression>,
    /// Where its output goes.
    pub next: Vec<Edge>,
    /// Whether only the first edge that applies is taken.
    pub is_switch: bool,
    /// Where a failure or a denial goes. Without it, that ends the graph.
    pub on_error: Option<String>,
}

/// What a node does with its input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a variant's fields are described by their names")]
pub enum Action {
    /// Gives it to an agent or a workflow. An agent's answer must then fit `output`.
    Member { member: String, output: Option<Arc<Schema>> },
    /// Calls a tool with it, under the same rules as a model's call.
    Tool { server: String, tool: String },
    /// Calls a Rust function with `{input, state}`.
    Function(String),
    /// Shows it to a person, whose answer must fit `schema`.
    Ask {
        question: String,
        schema: Option<Arc<Schema>>,
        expires_after_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "ReviewTerms::is_empty")]
        terms: ReviewTerms,
    },
    /// Passes it on.
    Step,
}

/// A way on from a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edge {
    /// Where it leads.
    pub to: String,
    /// It applies only while this holds.
    pub when: Option<Expression>,
    /// It applies only this many times in a run, which caps a loop.
    pub max: Option<u32>,
}

impl Action {
    pub(crate) fn tool(&self) -> Option<(&str, &str)> {
        match self {
            Self::Tool { server, tool } => Some((server, tool)),
            Self::Function(name) => Some((FUNCTIONS_LABEL, name)),
            _ => None,
        }
    }
}

impl Node {
    /// What [`Self::input`] reads.
    pub const INPUT_VARIABLES: &[&str] = &["input", "state", "nodes", "task"];

    /// What [`Self::set`] and [`Edge::when`] read.
    pub const OUTPUT_VARIABLES: &[&str] = &["output", "state", "nodes", "task"];

    /// A node with no edges.
    pub fn new(action: Action) -> Self {
        let (join, set, next) = Default::default();
        Self { action, join, input: None, set, next, is_switch: false, on_error: None }
    }

    /// Every node that it can lead to.
    fn targets(&self) -> impl Iterator<Item = &String> {
        self.next.iter().map(|edge| &edge.to).chain(&self.on_error)
    }

    /// The expressions that read its output.
    fn on_output(&self) -> impl Iterator<Item = &Expression> {
        self.set.values().chain(self.next.iter().filter_map(|edge| edge.when.as_ref()))
    }

    /// The largest sets of targets that one run of it can send to.
    fn alternatives(&self) -> Vec<Vec<&String>> {
        let next = self.next.iter().map(|edge| &edge.to);
        let on_success =
            if self.is_switch { next.map(|to| vec![to]).collect() } else { vec![next.collect()] };
        on_success.into_iter().chain(self.on_error.iter().map(|to| vec![to])).collect()
    }
}

impl Graph {
    /// The default of [`Self::max_steps`].
    pub const DEFAULT_MAX_STEPS: u32 = 100;

    /// The highest [`Self::max_steps`]. Each step looks at those before it, and a loop of CEL steps runs
    /// without yielding.
    const MOST_STEPS: u32 = 1000;

    /// What [`Self::output`] reads.
    pub const OUTPUT_VARIABLES: &[&str] = &["state", "nodes", "task"];

    pub(super) fn validate(&self) -> Result<(), WorkflowError> {
        if !self.nodes.contains_key(&self.start) {
            return Err(WorkflowError::new(
                format!("the start node `{}` does not exist", self.start),
                "add it",
            ));
        }
        if !(1..=Self::MOST_STEPS).contains(&self.max_steps) {
            let problem = format!("`max_steps` is not between 1 and {}", Self::MOST_STEPS);
            return Err(WorkflowError::new(
                problem,
                "change it; the steps of a sub-workflow are counted apart",
            ));
        }
        self.output
            .iter()
            .try_for_each(|output| output.check_variables(Self::OUTPUT_VARIABLES))
            .map_err(|problem| WorkflowError::new(problem, "correct the graph's output"))?;
        let each_node = |check: &dyn Fn(&str, &Node) -> Result<(), WorkflowError>| {
            self.nodes.iter().try_for_each(|(name, node)| {
                check(name, node).map_err(|WorkflowError { problem, fix, .. }| WorkflowError {
                    node: Some(name.clone()),
                    problem: format!("the node `{name}` {problem}"),
                    fix,
                })
            })
        };
        each_node(&|_, node| self.check_edges(node))?;
        each_node(&|name, node| self.check_sources(name, node))?;
        each_node(&|_, node| check_contents(node))?;
        each_node(&|_, node| {
            node.input.iter().chain(node.on_output()).try_for_each(|each| self.check_mentions(each))
        })?;
        let about_output = |WorkflowError { problem, fix, .. }| {
            WorkflowError::new(format!("the graph's output {problem}"), fix)
        };
        self.output.iter().try_for_each(|output| self.check_mentions(output)).map_err(about_output)?;
        let reachable = self.reachable(None);
        // Joins first: the nodes behind one that cannot fire are not at fault.
        each_node(&|name, node| self.check_join(name, node, &reachable))?;
        each_node(&|name, _| {
            let error =
                || WorkflowError::new("cannot be reached from the start", "add an edge to it, or remove it");
            reachable.contains(name).then_some(()).ok_or_else(error)
        })
    }

    fn check_mentions(&self, expression: &Expression) -> Result<(), WorkflowError> {
        let unknown = expression.fields_of("nodes").into_iter().find(|name| !self.nodes.contains_key(*name));
        unknown.map_or(Ok(()), |name| {
            Err(WorkflowError::new(format!("reads `nodes.{name}`, which is not a node"), "correct it"))
        })
    }

    fn check_edges(&self, node: &Node) -> Result<(), WorkflowError> {
        if let Some(unknown) = node.targets().chain(&node.join).find(|other| !self.nodes.contains_key(*other))
        {
            return Err(WorkflowError::new(
                format!("names `{unknown}`, which is not a node"),
                "add that node",
            ));
        }
        let is_plain = |edge: &Edge| edge.when.is_none() && edge.max.is_none();
        let mut seen = HashSet::new();
        if node.is_switch {
            if node.next.iter().position(is_plain).is_none_or(|default| default + 1 != node.next.len()) {
                let fix = "give every case a `when` or a `max`, except the last";
                return Err(WorkflowError::new("has a switch that does not end with its one default", fix));
            }
        } else if let Some(edge) = node.next.iter().find(|edge| !seen.insert(&edge.to)) {
            let fix = "keep one, and join their conditions with `||`";
            return Err(WorkflowError::new(format!("has two edges to `{}`", edge.to), fix));
        }
        Ok(())
    }

    fn check_sources(&self, name: &str, node: &Node) -> Result<(), WorkflowError> {
        if node.join.is_empty() {
            return Ok(());
        }
        if name == self.start {
            return Err(WorkflowError::new("is the start, so it cannot be a join", "start at another node"));
        }
        if node.join.iter().collect::<HashSet<_>>().len() < node.join.len() {
            return Err(WorkflowError::new("joins the same node twice", "name it once"));
        }
        for (source, other) in &self.nodes {
            match (node.join.contains(source), other.targets().any(|target| target == name)) {
                (true, false) => {
                    let problem = format!("can never fire: it joins `{source}`, which has no edge to it");
                    return Err(WorkflowError::new(
                        problem,
                        "add that edge, or take that node out of the join",
                    ));
                }
                (false, true) => {
                    let problem = format!("has an edge from `{source}`, which is missing from its join");
                    return Err(WorkflowError::new(problem, "add that node to the join, or remove the edge"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_join(&self, name: &str, node: &Node, reachable: &HashSet<&str>) -> Result<(), WorkflowError> {
        let is_reached = |source: &&String| reachable.contains(source.as_str());
        if !node.join.iter().any(|source| is_reached(&source)) {
            return Ok(());
        }
        if let Some(source) = node.join.iter().find(|source| !is_reached(source)) {
            let problem = format!("can never fire: it joins `{source}`, which cannot run before it");
            return Err(WorkflowError::new(
                problem,
                "lead to that node from the start, or take it out of the join",
            ));
        }
        for (chooser, choices) in self.nodes.iter().filter(|(chooser, _)| self.runs_at_most_once(chooser)) {
            let fires_with = |targets: &Vec<&String>| self.reachable(Some((chooser, targets))).contains(name);
            if !choices.alternatives().iter().any(fires_with) {
                let problem =
                    format!("can never fire: it joins branches of which `{chooser}` takes only one");
                let fix = "remove the join, so that it runs for whichever branch arrives";
                return Err(WorkflowError::new(problem, fix));
            }
        }
        Ok(())
    }

    /// The nodes that can run, if `choice` is all that one of them sends to.
    fn reachable(&self, choice: Option<(&str, &[&String])>) -> HashSet<&str> {
        let mut reached = HashSet::from([self.start.as_str()]);
        let mut arrived = HashSet::new();
        let mut pending = vec![self.start.as_str()];
        while let Some(from) = pending.pop() {
            let is_taken = |to: &&String| {
                choice.is_none_or(|(chooser, targets)| chooser != from || targets.contains(to))
            };
            for to in self.nodes[from].targets().filter(is_taken) {
                arrived.insert((from, to));
                let is_ready =
                    self.nodes[to].join.iter().all(|source| arrived.contains(&(source.as_str(), to)));
                if is_ready && reached.insert(to) {
                    pending.push(to);
                }
            }
        }
        reached
    }

    /// Errs towards `false`. A join that then starves is an error when the graph runs.
    fn runs_at_most_once(&self, name: &str) -> bool {
        let mut seen = HashSet::from([name]);
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let sources = self.nodes.iter().filter(|(_, node)| node.targets().any(|target| target == name));
            let sources: Vec<_> = sources.map(|(source, _)| source.as_str()).collect();
            if sources.len() + usize::from(name == self.start) > self.nodes[name].join.len().max(1) {
                return false;
            }
            pending.extend(sources.into_iter().filter(|source| seen.insert(source)));
        }
        true
    }
}

fn check_contents(node: &Node) -> Result<(), WorkflowError> {
    let inputs = node.input.iter().map(|input| input.check_variables(Node::INPUT_VARIABLES));
    let outputs = node.on_output().map(|each| each.check_variables(Node::OUTPUT_VARIABLES));
    let checked = inputs.chain(outputs).collect::<Result<(), _>>();
    checked
        .map_err(|problem| WorkflowError::new(format!("has a faulty expression: {problem}"), "correct it"))?;
    match &node.action {
        Action::Member { output: Some(schema), .. } | Action::Ask { schema: Some(schema), .. } => {
            schema.mistake().map_or(Ok(()), |mistake| {
                Err(WorkflowError::new(format!("has an unusable schema: {mistake}"), "correct it"))
            })
        }
        _ => Ok(()),
    }
}

/// What is wrong with a workflow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct WorkflowError {
    /// The graph node that it is about, if any.
    pub node: Option<String>,
    /// The problem.
    pub problem: String,
    /// What to do about it.
    pub fix: &'static str,
}

impl WorkflowError {
    pub(super) fn new(problem: impl Into<String>, fix: &'static str) -> Self {
        Self { node: None, problem: problem.into(), fix }
    }
}
