//! The table of a graph, and those of its nodes.

use std::sync::Arc;

use holdpoint_core::{
    Action, CLIENT_LABEL, Edge, Expression, Graph, Node, OWN_LABELS, Schema, Workflow, is_too_deep,
};
use serde_json::{Map, Value};

use super::reader::{COMMON_KEYS, Reader, one_of};
use crate::config::readers::approvers;
use crate::config::syntax::{ConfigError, Entry, Table, values};

const ACTIONS: &[&str] = &["agent", "workflow", "tool", "ask", "function"];
const NODE_KEYS: &[&str] = &["schema", "input", "set", "next", "switch", "join", "on_error"];

pub(super) fn read(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Workflow, ConfigError> {
    table.allow_only(&[COMMON_KEYS, &["nodes", "start", "state", "output", "max_steps"]].concat())?;
    let tables = table.table("nodes")?;
    let names: Vec<_> = tables.entries().iter().map(|entry| entry.key).collect();
    let Some(&first) = names.first() else {
        let fix = format!("add a table such as `[workflows.{}.nodes.first]`", reader.name);
        return Err(table.error("the graph has no nodes", fix));
    };
    let nodes =
        tables.entries().iter().map(|entry| Ok((entry.name()?, node(reader, &entry.table()?, &names)?)));
    Ok(Workflow::Graph(Graph {
        nodes: nodes.collect::<Result<_, ConfigError>>()?,
        start: table.optional("start", |entry| one_of(entry, &names, "node"))?.unwrap_or(first.into()),
        state: table.optional("state", state)?.unwrap_or_default(),
        output: table.optional("output", |entry| value(entry, Graph::OUTPUT_VARIABLES))?,
        max_steps: table.count("max_steps", 1)?.unwrap_or(Graph::DEFAULT_MAX_STEPS),
    }))
}

fn node(reader: &mut Reader<'_>, table: &Table<'_>, names: &[&str]) -> Result<Node, ConfigError> {
    table.allow_only(&[ACTIONS, NODE_KEYS, approvers::KEYS].concat())?;
    let node_name = |entry: &Entry<'_>| one_of(entry, names, "node");
    let edges = at_most_one(table, &["next", "switch"], "keep one: `next` takes every edge that applies")?;
    let join = table.elements("join", r#"join = ["credit", "fraud"]"#)?;
    let writes = table.table("set")?;
    let set = writes.entries().iter().map(|key| Ok((key.key.into(), value(key, Node::OUTPUT_VARIABLES)?)));
    let next = edges.into_iter().flat_map(Entry::one_or_many).map(|entry| edge(&entry, names));
    Ok(Node {
        action: action(reader, table)?,
        join: join.iter().map(node_name).collect::<Result<_, _>>()?,
        input: table.optional("input", |entry| value(entry, Node::INPUT_VARIABLES))?,
        set: set.collect::<Result<_, ConfigError>>()?,
        next: next.collect::<Result<_, _>>()?,
        is_switch: edges.is_some_and(|edges| edges.key == "switch"),
        on_error: table.optional("on_error", node_name)?,
    })
}

fn at_most_one<'t, 'a>(
    table: &'t Table<'a>,
    keys: &[&str],
    fix: &str,
) -> Result<Option<&'t Entry<'a>>, ConfigError> {
    let mut given = table.entries().iter().filter(|entry| keys.contains(&entry.key));
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => {
            Err(second
                .key_error(format!("a node cannot have both `{}` and `{}`", first.key, second.key), fix))
        }
        (only, _) => Ok(only),
    }
}

fn action(reader: &mut Reader<'_>, table: &Table<'_>) -> Result<Action, ConfigError> {
    let action = at_most_one(table, ACTIONS, "make two nodes, and link them with `next`")?;
    let schema = table.optional("schema", |entry| match action.map(|action| action.key) {
        Some("agent" | "ask") => schema(entry),
        Some("workflow") => Err(entry.key_error(
            "a workflow node cannot have a schema",
            "put it on the agent node that gives that workflow's answer",
        )),
        _ => Err(entry.key_error("only an `agent` or an `ask` node can have a schema", "remove it")),
    })?;
    if action.is_none_or(|action| action.key != "ask") {
        approvers::refuse(
            table,
            "a node that asks nobody",
            "for a tool, put it in the rule that holds the call",
        )?;
    }
    let Some(entry) = action else { return Ok(Action::Step) };
    Ok(match entry.key {
        "tool" => tool(reader, entry)?,
        "ask" => {
            let mut terms = approvers::read(table)?;
            // Where format 1 has it.
            let expires_after_ms =
                terms.expires_after.take().map(|limit| limit.as_millis().try_into().unwrap_or(u64::MAX));
            Action::Ask { question: entry.string()?, schema, expires_after_ms, terms }
        }
        "function" => {
            reader.references.functions.push((entry.string()?, entry.public_location()));
            Action::Function(entry.string()?)
        }
        key => {
            let member = reader.member(entry)?;
            let is = if reader.agents.contains(&member.as_str()) { "agent" } else { "workflow" };
            if is != key {
                let fix = format!("write `{is} = \"{member}\"`");
                return Err(entry.public_error(format!("`{member}` is not in `[{key}s]`"), fix));
            }
            Action::Member { member, output: schema }
        }
    })
}

fn tool(reader: &mut Reader<'_>, entry: &Entry<'_>) -> Result<Action, ConfigError> {
    let text = entry.text()?;
    let is_whole = |(server, tool): &(&str, &str)| !server.is_empty() && !tool.is_empty();
    let Some((server, tool)) = text.split_once('/').filter(is_whole).filter(|_| !text.contains(['*', '?']))
    else {
        return Err(entry.error("a node calls exactly one tool", "name it in full, as in `bank/pay`"));
    };
    if server == CLIENT_LABEL || OWN_LABELS.contains(&server) {
        let fix = "name a server's tool, or make this an `agent`, `workflow`, `ask` or `function` node";
        return Err(entry.error(format!("a `tool` node cannot call `{text}`"), fix));
    }
    reader.references.agent_tools.push((entry.parse(values::tool_pattern)?, entry.public_location()));
    Ok(Action::Tool { server: server.into(), tool: tool.into() })
}

fn edge(entry: &Entry<'_>, names: &[&str]) -> Result<Edge, ConfigError> {
    if !entry.is_table() {
        return Ok(Edge { to: one_of(entry, names, "node")?, when: None, max: None });
    }
    let table = entry.table()?;
    table.allow_only(&["to", "when", "max"])?;
    Ok(Edge {
        to: one_of(table.required("to", r#""NODE""#)?, names, "node")?,
        when: table.optional("when", |when| values::condition(when, Node::OUTPUT_VARIABLES))?,
        max: table.count("max", 1)?,
    })
}

/// A table, or JSON text, which can also hold `null`.
fn json(entry: &Entry<'_>, fix: &str) -> Result<Value, ConfigError> {
    match entry.json()? {
        Value::String(text) => serde_json::from_str(&text)
            .map_err(|error| entry.key_error(format!("the {} is not valid JSON: {error}", entry.key), fix)),
        json => Ok(json),
    }
}

fn state(entry: &Entry<'_>) -> Result<Map<String, Value>, ConfigError> {
    let fix = "write it as a table, such as `{ tries = 0 }`, or as JSON text";
    match json(entry, fix)? {
        state if is_too_deep(&state) => Err(entry.key_error("the state nests too deeply", "flatten it")),
        Value::Object(state) => Ok(state),
        _ => Err(entry.key_error("the state is not an object", fix)),
    }
}

fn schema(entry: &Entry<'_>) -> Result<Arc<Schema>, ConfigError> {
    let fix = r#"write a JSON Schema as a table, such as `{ type = "boolean" }`, or as JSON text"#;
    let schema = Schema::new(json(entry, fix)?);
    match schema.mistake() {
        Some(mistake) => Err(entry.key_error(format!("the schema is unusable: {mistake}"), fix)),
        None => Ok(Arc::new(schema)),
    }
}

/// A string is an expression. A table or an array makes an object or a list of the values in it.
fn value(entry: &Entry<'_>, variables: &[&str]) -> Result<Expression, ConfigError> {
    let part = |entry: &Entry<'_>| {
        let source = value(entry, variables)?.to_string();
        // Only a line break ends a comment.
        Ok::<_, ConfigError>(if source.contains("//") { source + "\n" } else { source })
    };
    let source = match entry.json()? {
        Value::String(source) => source,
        Value::Object(_) => {
            let table = entry.table()?;
            let fields = table
                .entries()
                .iter()
                .map(|field| Ok(format!("{}: {}", Value::from(field.key), part(field)?)));
            format!("{{{}}}", fields.collect::<Result<Vec<_>, ConfigError>>()?.join(", "))
        }
        Value::Array(_) => {
            format!("[{}]", entry.one_or_many().iter().map(part).collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        literal => literal.to_string(),
    };
    values::expression(entry, &source, variables)
}
