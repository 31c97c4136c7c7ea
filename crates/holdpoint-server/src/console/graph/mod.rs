//! A workflow as nodes and edges, marked with how far its thread has come.

mod layout;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use askama::Template;
use holdpoint_core::{
    Action, CallState, Definitions, Event, Frame, FrameKind, FramePath, FrameState, Graph, Record, Thread,
    Workflow,
};

use self::layout::{Layout, NODE_HEIGHT, NODE_WIDTH};
use super::{labels, text};

const MANAGER: &str = "manager";
const PLAN_REVIEW: &str = "plan_review";

struct Node<'a> {
    name: &'a str,
    detail: String,
    /// The frames that have run it, oldest first.
    frames: Vec<Child<'a>>,
    /// As [`state_of`] gives it, or `unreached`.
    state: &'static str,
}

#[derive(Default)]
struct Edge {
    from: usize,
    to: usize,
    condition: Option<String>,
    is_error: bool,
    is_mutual: bool,
    is_taken: bool,
}

type Child<'a> = (&'a FramePath, &'a Frame);

/// The first node is where it starts.
#[derive(Default, Template)]
#[template(path = "graph.html")]
pub(super) struct Diagram<'a> {
    /// Sets its ids apart from those of the page's other diagrams.
    number: usize,
    name: &'a str,
    kind: &'a str,
    nodes: Vec<Node<'a>>,
    edges: Vec<Edge>,
    layout: Layout,
}

/// The workflows of the latest turn, outermost first. One that ran several times is drawn for its last.
pub(super) fn all<'a>(
    thread: &'a Thread,
    records: &[Arc<Record>],
    definitions: &'a Definitions,
) -> Vec<Diagram<'a>> {
    let routes = records.iter().filter_map(|record| match &record.event {
        Event::NodeRouted { frame, to, .. } => Some((frame, &to[..])),
        _ => None,
    });
    let routes: HashMap<_, _> = routes.collect();
    let frames: Vec<_> =
        thread.frames_of_turn().filter(|(_, frame)| frame.kind == FrameKind::Workflow).collect();
    let mut seen = HashSet::new();
    let diagrams = frames.into_iter().rev().filter_map(|(path, frame)| {
        let member = frame.member.as_ref().filter(|member| seen.insert(&member.name))?;
        let workflow = definitions.get(&member.setup_id)?.workflow(&member.name)?;
        let diagram = Diagram::of(workflow, &thread.children(path).collect::<Vec<_>>(), &routes);
        Some(Diagram { name: &member.name, kind: workflow.kind(), ..diagram.arrange(thread) })
    });
    let diagrams: Vec<_> = diagrams.collect();
    diagrams.into_iter().rev().zip(1..).map(|(diagram, number)| Diagram { number, ..diagram }).collect()
}

/// `waiting` for a person, `frozen`, `running`, `failed`, or how it ended.
pub(super) fn state_of(thread: &Thread, path: &FramePath, frame: &Frame) -> &'static str {
    let calls = || thread.unsettled_calls().filter(|call| call.frame.is_within(path));
    match frame.state {
        FrameState::Ended(ending) => ending.name(),
        FrameState::Failed(_) => "failed",
        _ if calls().any(|call| thread.open_hold(call).is_some()) => "waiting",
        _ if calls().any(|call| call.state == CallState::Frozen) => "frozen",
        _ => "running",
    }
}

impl<'a> Diagram<'a> {
    fn of(workflow: &'a Workflow, children: &[Child<'a>], routes: &HashMap<&FramePath, &[String]>) -> Self {
        let mut diagram = Self::default();
        let (managers, members): (Vec<Child<'_>>, Vec<_>) =
            children.iter().partition(|(_, frame)| frame.is_manager());
        let named = |name: &str| members.iter().copied().filter(|(_, frame)| frame.name() == name).collect();
        match workflow {
            Workflow::Graph(graph) => diagram.add_graph(graph, named, routes),
            // A participant may appear twice, so these go by position.
            Workflow::Sequential { participants } => {
                for (index, name) in participants.iter().enumerate() {
                    diagram.add(name, "participant", members.get(index).copied().into_iter().collect());
                }
                (1..participants.len()).for_each(|to| diagram.link(to - 1, to, false));
            }
            Workflow::Concurrent { participants, aggregator } => {
                for (index, name) in participants.iter().chain(aggregator).enumerate() {
                    let detail = if index < participants.len() { "participant" } else { "aggregator" };
                    diagram.add(name, detail, members.get(index).copied().into_iter().collect());
                }
                if aggregator.is_some() {
                    (0..participants.len()).for_each(|from| diagram.link(from, participants.len(), false));
                }
            }
            Workflow::Handoff(handoff) => {
                let names = &handoff.participants;
                names.iter().for_each(|name| diagram.add(name, "participant", named(name)));
                let leads =
                    |from: usize, to: usize| handoff.targets(&names[from]).any(|name| *name == names[to]);
                let pairs = (0..names.len()).flat_map(|from| (0..names.len()).map(move |to| (from, to)));
                for (from, to) in
                    pairs.filter(|&(from, to)| leads(from, to) && (from < to || !leads(to, from)))
                {
                    let is_taken = members.windows(2).any(|pair| {
                        [from, to].iter().all(|&end| pair.iter().any(|(_, frame)| frame.name() == names[end]))
                    });
                    diagram.edges.push(Edge {
                        from,
                        to,
                        is_mutual: leads(to, from),
                        is_taken,
                        ..Edge::default()
                    });
                }
            }
            Workflow::GroupChat(chat) if chat.manager.is_none() => {
                let count = chat.participants.len();
                chat.participants.iter().for_each(|name| diagram.add(name, "participant", named(name)));
                let turns = (0..count).map(|from| (from, (from + 1) % count, members.len() > from + 1));
                diagram.edges.extend(turns.map(|(from, to, is_taken)| Edge {
                    from,
                    to,
                    is_taken,
                    ..Edge::default()
                }));
            }
            Workflow::GroupChat(_) | Workflow::Magentic(_) => {
                diagram.add(MANAGER, "directs the team", managers);
                if matches!(workflow, Workflow::Magentic(team) if team.plan_review) {
                    diagram.add(PLAN_REVIEW, "asks a person", named(PLAN_REVIEW));
                }
                workflow.members().for_each(|name| diagram.add(name, "participant", named(name)));
                (1..diagram.nodes.len()).for_each(|to| diagram.link(0, to, true));
            }
        }
        diagram
    }

    fn add_graph(
        &mut self,
        graph: &'a Graph,
        named: impl Fn(&str) -> Vec<Child<'a>>,
        routes: &HashMap<&FramePath, &[String]>,
    ) {
        let mut nodes: Vec<_> = graph.nodes.iter().collect();
        nodes.sort_by_key(|(name, _)| **name != graph.start);
        let indexes: HashMap<_, _> =
            nodes.iter().enumerate().map(|(index, (name, _))| (*name, index)).collect();
        for (from, (name, node)) in nodes.into_iter().enumerate() {
            let detail = match &node.action {
                Action::Member { member, .. } => format!("runs {member}"),
                Action::Tool { server, tool } => format!("{server}/{tool}"),
                Action::Function(function) => format!("{function}()"),
                Action::Ask { .. } => "asks a person".into(),
                Action::Step if node.join.is_empty() => "step".into(),
                Action::Step => "join".into(),
            };
            let frames = named(name);
            let onward = node.next.iter().enumerate().map(|(index, edge)| {
                let otherwise = (node.is_switch && index > 0).then(|| "otherwise".into());
                (&edge.to, edge.when.as_ref().map(|when| format!("when {when}")).or(otherwise), false)
            });
            let on_error = node.on_error.iter().map(|to| (to, Some("on an error".into()), true));
            for (target, condition, is_error) in onward.chain(on_error) {
                let is_taken = frames.iter().any(|(path, frame)| {
                    let has_failed = frame.ending() != Some(holdpoint_core::Ending::Answered);
                    has_failed == is_error && routes.get(path).is_some_and(|sent| sent.contains(target))
                });
                let edge = |&to| Edge { from, to, condition, is_error, is_mutual: false, is_taken };
                self.edges.extend(indexes.get(target).map(edge));
            }
            self.add(name, &detail, frames);
        }
    }

    fn add(&mut self, name: &'a str, detail: &str, frames: Vec<Child<'a>>) {
        self.nodes.push(Node { name, detail: detail.into(), frames, state: "unreached" });
    }

    fn link(&mut self, from: usize, to: usize, is_mutual: bool) {
        let is_taken = !self.nodes[to].frames.is_empty();
        self.edges.push(Edge { from, to, is_mutual, is_taken, ..Edge::default() });
    }

    fn arrange(mut self, thread: &Thread) -> Self {
        for node in &mut self.nodes {
            let current = node.frames.iter().rfind(|(_, frame)| frame.is_in_turn()).or(node.frames.last());
            node.state = current.map_or(node.state, |(path, frame)| state_of(thread, path, frame));
        }
        let ends: Vec<_> = self.edges.iter().map(|edge| (edge.from, edge.to)).collect();
        Self { layout: layout::arrange(self.nodes.len(), &ends), ..self }
    }

    /// The names of the nodes that are under way.
    fn current(&self) -> Vec<&str> {
        self.nodes
            .iter()
            .filter(|node| matches!(node.state, "waiting" | "frozen" | "running"))
            .map(|node| node.name)
            .collect()
    }
}

/// Whether there are any, and they are all narrow enough to stand beside the timeline.
pub(super) fn fit_in_column(diagrams: &[Diagram<'_>]) -> bool {
    diagrams.iter().map(|diagram| diagram.layout.width).max().is_some_and(|widest| widest <= 400)
}

fn fit(text: &str, characters: usize) -> String {
    if text.chars().count() > characters { text::shorten(text, characters - 1) } else { text.into() }
}
