//! Builders for workflows, which direct agents and other workflows by name.
//!
//! Any of them nests in any other, and all are checked when the store is
//! [opened](crate::Builder::open). Conditions and inputs are [CEL](https://cel.dev) expressions.
//!
//! ```
//! use holdpoint::workflow::{Edge, Graph, Magentic, Node};
//!
//! let team = Magentic::new("local/qwen3", ["researcher", "clerk"]).plan_review(true);
//!
//! let refund = Graph::new()
//!     .node("assess", Node::workflow("team").next("review"))
//!     .node(
//!         "review",
//!         Node::ask("Refund this order?").schema::<bool>().next(Edge::to("pay").when("output")),
//!     )
//!     .node("pay", Node::tool("bank/refund").input("{'order': task}"));
//! ```

use holdpoint_runtime::config::Tables;
use schemars::JsonSchema;
use serde_json::Value;

use crate::parts::Model;
use crate::settings::{approver_setters, setters, text, texts};
use crate::tool::schema_of;

/// A workflow of any kind. Each of this module's builders converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Workflow {
    pub(crate) settings: Tables,
    /// In order, and with any name that is given twice.
    pub(crate) nodes: Vec<(String, Node)>,
}

/// Nodes that pass values along edges. Branches run concurrently, and one that waits stops no other.
#[derive(Clone, Debug)]
#[must_use]
pub struct Graph {
    settings: Tables,
    nodes: Vec<(String, Node)>,
}

impl Graph {
    /// A graph with no nodes yet.
    pub fn new() -> Self {
        Self { settings: Tables::of("kind", "graph"), nodes: Vec::new() }
    }

    /// Adds a node. The first is the start, whose input is the task.
    pub fn node(mut self, name: impl Into<String>, node: Node) -> Self {
        let name = name.into();
        if self.nodes.is_empty() {
            self.settings.set("start", name.as_str());
        }
        self.nodes.push((name, node));
        self
    }

    /// The object that `state` begins as.
    pub fn state(mut self, state: Value) -> Self {
        self.settings.set("state", state.to_string());
        self
    }

    setters! {
        /// What it is good for, which managers and other agents are told.
        description(description: impl Into<String>) => text;
        /// Its answer, from `state`, `nodes` and `task`. The default is the last node's output.
        output(expression: impl Into<String>) => text;
        /// The most nodes that one run may start. The default is 100.
        max_steps(count: u32);
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Graph> for Workflow {
    fn from(Graph { settings, nodes }: Graph) -> Self {
        Self { settings, nodes }
    }
}

/// One step of a [`Graph`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Node {
    pub(crate) settings: Tables,
}

impl Node {
    /// Gives its input to an agent.
    pub fn agent(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("agent", name.into()) }
    }

    /// Gives its input to another workflow.
    pub fn workflow(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("workflow", name.into()) }
    }

    /// Calls `set/tool` or `server/tool` with its input as the arguments, under the usual rules.
    pub fn tool(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("tool", name.into()) }
    }

    /// Calls a [`Function`](crate::Function).
    pub fn function(name: impl Into<String>) -> Self {
        Self { settings: Tables::of("function", name.into()) }
    }

    /// Asks a person, with its input as the hold's payload. Without a schema, the answer is text.
    pub fn ask(question: impl Into<String>) -> Self {
        Self { settings: Tables::of("ask", question.into()) }
    }

    /// Passes its input on. It serves to compute, to write to `state`, to branch and to join.
    pub fn step() -> Self {
        Self { settings: Tables::default() }
    }

    approver_setters!();

    /// Makes an agent's or a person's answer fit `T`.
    pub fn schema<T: JsonSchema>(self) -> Self {
        self.json_schema(schema_of::<T>())
    }

    /// Makes an agent's or a person's answer fit a JSON Schema.
    pub fn json_schema(mut self, schema: Value) -> Self {
        self.settings.set("schema", schema.to_string());
        self
    }

    /// Writes to `state` once it has its output, from `output`, `state`, `nodes` and `task`.
    pub fn set(mut self, key: &str, expression: impl Into<String>) -> Self {
        self.settings.nest(&["set", key], expression.into());
        self
    }

    /// Adds an edge. The output goes along every one that applies.
    pub fn next(mut self, edge: impl Into<Edge>) -> Self {
        self.settings.push("next", edge.into().settings);
        self
    }

    /// Adds a case to a switch, which takes only the first that applies. The last must be a plain name.
    pub fn case(mut self, edge: impl Into<Edge>) -> Self {
        self.settings.push("switch", edge.into().settings);
        self
    }

    setters! {
        /// Makes its input from `input`, which is what arrived, and from `state`, `nodes` and `task`.
        input(expression: impl Into<String>) => text;
        /// Waits for a value from each of these nodes, and gets them as an object.
        join(nodes: impl IntoIterator<Item = impl Into<String>>) => texts;
        /// The node that a failure or a denial goes to. Without one, that ends the graph.
        on_error(node: impl Into<String>) => text;
    }
}

/// A way on from a [`Node`]. A node's name stands for an edge to it that always applies.
#[derive(Clone, Debug)]
#[must_use]
pub struct Edge {
    settings: Tables,
}

impl Edge {
    /// An edge to this node.
    pub fn to(node: impl Into<String>) -> Self {
        Self { settings: Tables::of("to", node.into()) }
    }

    setters! {
        /// It applies only while this holds, of `output`, `state`, `nodes` and `task`.
        when(condition: impl Into<String>) => text;
        /// It applies only this many times in a run, which caps a loop.
        max(count: u32);
    }
}

impl From<&str> for Edge {
    fn from(node: &str) -> Self {
        Self::to(node)
    }
}

macro_rules! orchestrations {
    ($($(#[$doc:meta])+ $name:ident;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name {
            settings: Tables,
        }

        impl $name {
            setters! {
                /// What it is good for, which managers and other agents are told.
                description(description: impl Into<String>) => text;
            }
        }

        impl From<$name> for Workflow {
            fn from(team: $name) -> Self {
                Self { settings: team.settings, nodes: Vec::new() }
            }
        }
    )+};
}

orchestrations! {
    /// Each participant speaks once, in order. The last one gives the answer.
    Sequential;
    /// All participants answer at once.
    Concurrent;
    /// Each participant answers, or passes the conversation on.
    Handoff;
    /// The participants take turns.
    GroupChat;
    /// A manager plans, directs the participants, and plans again when they stall.
    Magentic;
}

fn team(kind: &str, participants: Vec<String>) -> Tables {
    let mut settings = Tables::of("kind", kind);
    settings.set("participants", participants);
    settings
}

impl Sequential {
    /// A sequence of these agents and workflows.
    pub fn new(participants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { settings: team("sequential", texts(participants)) }
    }
}

impl Concurrent {
    /// A panel of these agents and workflows.
    pub fn new(participants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { settings: team("concurrent", texts(participants)) }
    }

    setters! {
        /// The agent or workflow that makes one answer of theirs.
        aggregator(name: impl Into<String>) => text;
    }
}

impl Handoff {
    /// The first participant gets a new conversation. After that, whoever answered last goes on.
    pub fn new(participants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { settings: team("handoff", texts(participants)) }
    }

    /// Limits whom a participant may hand over to. By default that is any other.
    pub fn route(mut self, from: &str, to: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.nest(&["handoffs", from], texts(to));
        self
    }

    setters! {
        /// The most handoffs in one turn. The default is 10.
        max_handoffs(count: u32);
    }
}

impl GroupChat {
    /// A chat in which these agents and workflows speak in order.
    pub fn new(participants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { settings: team("group_chat", texts(participants)) }
    }

    /// Has a model pick each speaker and end the chat.
    pub fn manager(mut self, model: impl Into<Model>) -> Self {
        self.settings.merge(model.into().settings);
        self
    }

    setters! {
        /// The manager's system prompt.
        instructions(instructions: impl Into<String>) => text;
        /// The most replies by participants in one turn. The default is 10.
        max_rounds(count: u32);
        /// Ends the chat once this holds, of `output`, `speaker` and `round`.
        until(condition: impl Into<String>) => text;
    }
}

impl Magentic {
    /// A team of these agents and workflows, which `manager` directs.
    pub fn new(manager: impl Into<Model>, participants: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut settings = team("magentic", texts(participants));
        settings.merge(manager.into().settings);
        Self { settings }
    }

    /// Replaces the prompt `facts`, `plan`, `update_facts`, `update_plan`, `task_ledger`, `progress`
    /// or `final_answer`. `{task}`, `{team}`, `{names}`, `{facts}`, `{plan}` and `{reason}` are filled in.
    pub fn prompt(mut self, name: &str, template: impl Into<String>) -> Self {
        self.settings.nest(&["prompts", name], template.into());
        self
    }

    approver_setters!();

    setters! {
        /// The manager's system prompt.
        instructions(instructions: impl Into<String>) => text;
        /// Whether a person sees each plan before the team works on it. By default nobody does.
        plan_review(is_on: bool);
        /// The most rounds in one turn. The default is 20.
        max_rounds(count: u32);
        /// A stall count above this resets the team. The default is 3.
        max_stalls(count: u32);
        /// The most resets in one turn. The default is 2.
        max_resets(count: u32);
    }
}
