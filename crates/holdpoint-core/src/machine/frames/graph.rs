//! Runs a graph. There are no supersteps: a node that waits holds up only the nodes behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::active::{ActiveFrame, member_task, message_of, value_of};
use crate::base::{MAX_DEPTH, ReplyId, is_too_deep, lenient};
use crate::definition::{Action, BuiltIn, Graph, Host, Node, Tool, own_member};
use crate::model::{Arguments, FailureKind, ModelFailure};
use crate::record::{Ending, Event, FramePath, FrameRole, Limit, Output, Task};
use crate::state::{Frame, FrameState};

pub(super) fn step(active: &mut ActiveFrame<'_>, graph: &Graph) -> Option<Event> {
    let thread = active.thread;
    let children: Vec<_> = thread.children(active.path).collect();
    if let Some(event) = children.iter().find_map(|&child| give_up(active, graph, child)) {
        return Some(event);
    }
    // Of several branches that end the graph, one with an unknown outcome must have the last word.
    let unrouted = children.iter().filter(|(_, child)| child.ending().is_some() && child.routed.is_none());
    let unrouted = unrouted.min_by_key(|(_, child)| child.ending() != Some(Ending::OutcomeUnknown));
    let ready = if children.is_empty() {
        Some((&graph.start, Vec::new()))
    } else {
        ready_node(active.frame, &children, graph)
    };
    let result = match (unrouted, ready) {
        (Some(&(path, child)), _) => {
            route(active, graph, path, child).map_err(|problem| in_node(child.name(), &problem))
        }
        (None, Some(_)) if children.len() >= graph.max_steps as usize => {
            let limit = graph.max_steps;
            let notice =
                format!("The workflow stopped before it had finished, at its limit of {limit} steps.");
            Ok(active.end(Ending::Limit(Limit::Steps), notice))
        }
        (None, Some((name, sources))) => {
            start(active, graph, name, &sources).map_err(|problem| in_node(name, &problem))
        }
        (None, None) if children.iter().any(|(_, child)| child.is_in_turn()) => return None,
        (None, None) => finish(active, graph),
    };
    Some(result.unwrap_or_else(|problem| active.end(Ending::Failed, problem)))
}

/// Ends a node whose provider refuses its request, as it would again, if the graph has a way on without it.
fn give_up(active: &mut ActiveFrame<'_>, graph: &Graph, (path, child): Child<'_>) -> Option<Event> {
    let FrameState::Failed(ModelFailure {
        kind: FailureKind::Rejected | FailureKind::Filtered, message, ..
    }) = &child.state
    else {
        return None;
    };
    graph.nodes.get(child.name())?.on_error.as_ref()?;
    let id = ReplyId::mint(active.thread.id(), active.entropy).to_string();
    let output = Some(Arc::new(Output { id, value: message.as_str().into() }));
    Some(Event::FrameEnded { frame: path.clone(), ending: Ending::Failed, output })
}

fn in_node(name: &str, problem: &str) -> String {
    format!("The node `{name}` failed: {problem}")
}

type Child<'a> = (&'a FramePath, &'a Frame);

/// The first node that has all its inputs, with the children that gave them.
fn ready_node<'a>(
    frame: &'a Frame,
    children: &[Child<'a>],
    graph: &Graph,
) -> Option<(&'a String, Vec<Child<'a>>)> {
    let child = |index| children.iter().copied().find(|(path, _)| path.index() == Some(index));
    frame.deliveries.iter().find_map(|(from, to)| {
        let join = &graph.nodes.get(to)?.join;
        let first_from = |source: &String| {
            let waiting = frame.deliveries.iter().filter(|(_, other)| other == to);
            waiting.filter_map(|(from, _)| child(*from)).find(|(_, child)| child.name() == source)
        };
        let sources = if join.is_empty() {
            vec![child(*from)?]
        } else {
            join.iter().map(first_from).collect::<Option<_>>()?
        };
        Some((to, sources))
    })
}

/// What expressions can read, besides a node's own input or output.
struct Variables {
    state: Value,
    nodes: Value,
    task: Value,
}

impl Variables {
    fn of(active: &ActiveFrame<'_>, graph: &Graph) -> Self {
        let state = graph.state.clone().into_iter().chain(active.frame.variables.clone()).collect();
        let answered = active.children().into_iter().filter(|child| child.ending() == Some(Ending::Answered));
        let latest: BTreeMap<_, _> = answered.map(|child| (child.name(), value_of(child))).collect();
        let nodes = latest.into_iter().map(|(name, output)| (name, output.clone())).collect();
        Self { state, nodes, task: lenient::structure(active.thread.task(active.path)) }
    }

    fn with<'a>(&'a self, name: &'a str, value: &'a Value) -> [(&'a str, &'a Value); 4] {
        [(name, value), ("state", &self.state), ("nodes", &self.nodes), ("task", &self.task)]
    }
}

fn route(
    active: &mut ActiveFrame<'_>,
    graph: &Graph,
    path: &FramePath,
    child: &Frame,
) -> Result<Event, String> {
    let node = graph.nodes.get(child.name()).ok_or("it is not in the graph")?;
    let routed = |to, set| Ok(Event::NodeRouted { frame: path.clone(), to, set });
    match (child.ending(), &node.on_error) {
        (Some(Ending::Answered), _) => {}
        (_, Some(handler)) => return routed(vec![handler.clone()], Map::new()),
        (Some(Ending::Failed), None) => return Err(child.text()),
        (ending, None) => {
            let notice = format!("The workflow stopped at `{}`. {}", child.name(), child.text());
            return Ok(active.end(ending.unwrap_or(Ending::Failed), notice));
        }
    }
    let (mut variables, output) = (Variables::of(active, graph), value_of(child));
    let set = node
        .set
        .iter()
        .map(|(key, value)| Ok((key.clone(), value.evaluate(&variables.with("output", output))?)));
    let set = set.collect::<Result<Map<_, _>, String>>()?;
    for (key, value) in &set {
        variables.state[key] = value.clone();
    }
    let runs: Vec<_> = active.children().into_iter().filter(|other| other.name() == child.name()).collect();
    let mut to = Vec::new();
    for edge in &node.next {
        let earlier = runs.iter().flat_map(|run| run.routed.iter().flatten());
        let taken = earlier.filter(|to| **to == edge.to).count();
        let is_open = edge.max.is_none_or(|max| taken < max as usize) && (!node.is_switch || to.is_empty());
        if is_open
            && edge.when.as_ref().map_or(Ok(true), |when| when.holds(&variables.with("output", output)))?
        {
            to.push(edge.to.clone());
        }
    }
    routed(to, set)
}

fn start(
    active: &mut ActiveFrame<'_>,
    graph: &Graph,
    name: &str,
    sources: &[Child<'_>],
) -> Result<Event, String> {
    let (node, variables) = (&graph.nodes[name], Variables::of(active, graph));
    let arrived = match sources {
        [] => variables.task.clone(),
        [(_, only)] if node.join.is_empty() => message_of(only),
        joined => joined.iter().map(|(_, child)| (child.name(), message_of(child))).collect(),
    };
    let input = match &node.input {
        Some(input) => input.evaluate(&variables.with("input", &arrived))?,
        None => arrived,
    };
    if is_too_deep(&input) {
        return Err(format!("its input nests more than {MAX_DEPTH} levels deep"));
    }
    let task = match &node.action {
        Action::Member { member, output } => {
            let member = if output.is_some() { &own_member(active.member, name) } else { member };
            // The first node gets the conversation itself, with its earlier turns and its images.
            let inherits = sources.is_empty() && node.input.is_none();
            member_task(active.setup, member, inherits, (!inherits).then(|| lenient::text(&input)))
        }
        Action::Step => Task::Value(input),
        Action::Tool { .. } | Action::Function(_) | Action::Ask { .. } => {
            call(active, node, input, variables.state)?
        }
    };
    let taken = sources.iter().filter_map(|(path, _)| path.index()).collect();
    Ok(active.start(name, FrameRole::Node(taken), task, None))
}

fn call(active: &mut ActiveFrame<'_>, node: &Node, input: Value, state: Value) -> Result<Task, String> {
    let arguments: Arguments = match (&node.action, input) {
        (Action::Ask { question, schema, expires_after_ms, .. }, payload) => {
            let schema = schema.as_ref().map_or(json!({ "type": "string" }), |schema| schema.json().clone());
            [("question", json!(question)), ("payload", payload), ("schema", schema)]
                .into_iter()
                .chain(expires_after_ms.map(|limit| ("expires_after_ms", limit.into())))
                .map(|(key, value)| (key.into(), value))
                .collect()
        }
        (Action::Function(_), input) => {
            [("input".into(), input), ("state".into(), state)].into_iter().collect()
        }
        (_, Value::Object(arguments)) => arguments,
        _ => return Err("a tool's arguments must be an object; make one with `input`".into()),
    };
    Ok(match node.action.tool() {
        Some((server, name)) => {
            active.call(name, |tool: &Tool| tool.label == server && tool.spec.name == name, arguments)
        }
        None => active.call("ask", |tool| tool.host == Host::BuiltIn(BuiltIn::Ask), arguments),
    })
}

fn finish(active: &mut ActiveFrame<'_>, graph: &Graph) -> Result<Event, String> {
    let children = active.children();
    if let Some((_, join)) = active.frame.deliveries.first() {
        let waiting = active.frame.deliveries.iter().filter(|(_, to)| to == join);
        let senders = waiting.filter_map(|(from, _)| active.thread.frame(&active.path.child(*from)));
        let arrived: Vec<_> = senders.map(Frame::name).collect();
        let sources = graph.nodes.get(join).into_iter().flat_map(|node| &node.join);
        let missing: Vec<_> =
            sources.map(String::as_str).filter(|source| !arrived.contains(source)).collect();
        return Err(format!(
            "The join `{join}` can never fire: nothing came from `{}`, and no node is running.",
            missing.join("` or `")
        ));
    }
    if let Some(output) = &graph.output {
        let value = output.evaluate(&Variables::of(active, graph).with("", &Value::Null))?;
        return Ok(active.end(Ending::Answered, value));
    }
    let ends: Vec<_> =
        children.into_iter().filter(|child| child.routed.as_ref().is_some_and(Vec::is_empty)).collect();
    if let [only] = ends[..] {
        return Ok(active.end_as(only));
    }
    let value: Value = ends.iter().map(|end| (end.name(), value_of(end).clone())).collect();
    Ok(active.end(Ending::Answered, if is_too_deep(&value) { value.to_string().into() } else { value }))
}
