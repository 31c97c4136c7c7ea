//! The agents, workflows and rules that are simulated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{
    Action, Agent, Approver, Availability, Budget, BuiltIn, CLIENT_LABEL, CallId, CallReport, Command,
    Digest, Edge, Escalation, Expression, Graph, GroupChat, Handoff, Host, LoopSettings, Magentic,
    MemberBuilder, Node, OnUnknown, Policy, Position, PreviewOptions, Requirement, Role, Rule, RuleEffect,
    Schema, ServerPolicy, Setup, SetupBuilder, Tool, ToolExecution, ToolOptions, ToolOutput, ToolSpec,
    Workflow,
};
use serde_json::json;

pub(crate) const GATED: &str = "pay";
pub(crate) const FREE: &str = "look";
pub(crate) const FORBIDDEN: &str = "wipe";
/// Gated, and declared safe to repeat.
pub(crate) const REPEATABLE: &str = "sync";

/// Needs two of [`FINANCE`], within [`DEADLINE`] steps.
pub(crate) const RESTRICTED: &str = "wire";
pub(crate) const FINANCE: [&str; 3] = ["ann", "bob", "cy"];
pub(crate) const DEADLINE: u64 = 25;
/// When a hold of [`RESTRICTED`] has its reminder, and when it lets [`LEAD`] answer.
pub(crate) const REMINDER: u64 = 3;
pub(crate) const ESCALATION: u64 = 6;
pub(crate) const LEAD: &str = "lee";
/// Gives the previews of [`GATED`].
const PREVIEW: &str = "peek";
/// How many calls to [`FREE`] its budget allows.
pub(crate) const FREE_CALLS: usize = 1;

pub(crate) fn policy() -> Policy {
    let rule =
        |tool: &str, effect| Rule::new(format!("bank/{tool}").parse().expect("it is a pattern"), effect);
    let options = ToolOptions { on_unknown: Some(OnUnknown::Retry), ..ToolOptions::default() };
    let (server, tool, timeout) = ("bank".into(), PREVIEW.into(), Duration::MAX);
    let preview = Some(PreviewOptions { server, tool, arguments: None, recheck: true, timeout });
    let previewed = ToolOptions { preview, ..ToolOptions::default() };
    let escalate = vec![Escalation {
        after: Duration::from_millis(ESCALATION),
        approvers: vec![Approver::User(LEAD.into())],
    }];
    let bank = ServerPolicy {
        tools: [(REPEATABLE.into(), options), (GATED.into(), previewed)].into(),
        ..ServerPolicy::default()
    };
    let approvers = vec![Approver::Group("finance".into())];
    let restricted = Rule {
        requirement: Requirement { approvers, quorum: 2, self_approval: true, escalate },
        remind_after: Some(Duration::from_millis(REMINDER)),
        expires_after: Some(Duration::from_millis(DEADLINE)),
        ..rule(RESTRICTED, RuleEffect::Ask)
    };
    let budget = Budget { sum: None, by: None, max: FREE_CALLS.into(), per: Duration::MAX };
    let free = Rule { name: Some(FREE.into()), budget: Some(budget), ..rule(FREE, RuleEffect::Allow) };
    Policy {
        rules: vec![restricted, free, rule(PREVIEW, RuleEffect::Allow), rule(FORBIDDEN, RuleEffect::Deny)],
        servers: [("bank".into(), bank)].into(),
    }
}

pub(crate) fn find_preview(call: CallId) -> Command {
    let host = Host::Configured { identity: Digest::of_bytes(b"bank") };
    Command::SendPreview {
        call,
        tool: format!("bank/{PREVIEW}"),
        availability: Availability::Ready { host, spec: spec(PREVIEW) },
    }
}

pub(crate) fn end_preview(call: CallId, sent_at: Position, answer: Option<&str>) -> Command {
    Command::PreviewEnded {
        call,
        sent_at,
        report: answer.map(|text| CallReport::Returned(ToolOutput::text(text))),
    }
}

pub(crate) fn setup(lead: &str) -> Setup {
    let names = |names: &[&str]| names.iter().map(|&name| String::from(name)).collect::<Vec<_>>();
    let client = Tool::new(CLIENT_LABEL, Host::Client, spec("beep"));
    let delegate = |name: &str| BuiltIn::Delegate(name.into()).tool(None);
    let handoff =
        Handoff { participants: names(&["worker", "helper"]), routes: BTreeMap::new(), max_handoffs: 2 };
    let chat = GroupChat {
        participants: names(&["worker", "desk"]),
        manager: Some(model()),
        max_rounds: 2,
        until: None,
    };
    let team = Magentic {
        plan_review: true,
        max_rounds: 3,
        max_stalls: 0,
        max_resets: 1,
        ..Magentic::new(model(), names(&["worker", "helper"]))
    };
    let members = [
        ("clerk", agent(ToolExecution::Concurrent, [client.clone(), BuiltIn::UpdateState.tool(None)])),
        ("careful", agent(ToolExecution::InOrder, [client])),
        ("worker", agent(ToolExecution::Concurrent, [])),
        ("helper", agent(ToolExecution::InOrder, [])),
        ("boss", agent(ToolExecution::Concurrent, [delegate("worker"), delegate("panel")])),
        ("graph", workflow(Workflow::Graph(graph()))),
        ("desk", workflow(Workflow::Handoff(handoff))),
        ("chat", workflow(Workflow::GroupChat(Box::new(chat)))),
        ("team", workflow(Workflow::Magentic(Box::new(team)))),
        (
            "panel",
            workflow(Workflow::Concurrent { participants: names(&["worker", "helper"]), aggregator: None }),
        ),
        ("pipeline", workflow(Workflow::Sequential { participants: names(&["panel", "chat"]) })),
    ];
    let members = members.into_iter().map(|(name, member)| (name.into(), member)).collect();
    SetupBuilder { lead: lead.into(), members, context: Default::default() }
        .pin()
        .expect("the setup is sound")
}

/// Three branches at once, two of them the same agent, then a join, a question and a capped loop.
fn graph() -> Graph {
    let to = |name: &str, max| Edge { to: name.into(), when: None, max };
    let expression = |source| Some(Expression::new(source, Node::INPUT_VARIABLES).expect("it is CEL"));
    let worker = || Node {
        next: vec![to("join", None)],
        ..Node::new(Action::Member { member: "worker".into(), output: None })
    };
    let pay = Node {
        input: expression("{'n': size(nodes)}"),
        next: vec![to("join", None)],
        on_error: Some("join".into()),
        ..Node::new(Action::Tool { server: "bank".into(), tool: GATED.into() })
    };
    let join = Node {
        join: ["left", "right", "pay"].map(String::from).into(),
        next: vec![to("start", Some(1))],
        ..Node::new(Action::Ask {
            question: "Again?".into(),
            schema: None,
            expires_after_ms: None,
            terms: Default::default(),
        })
    };
    let start =
        Node { next: ["left", "right", "pay"].map(|name| to(name, None)).into(), ..Node::new(Action::Step) };
    let nodes = [("start", start), ("left", worker()), ("right", worker()), ("pay", pay), ("join", join)];
    let nodes = nodes.into_iter().map(|(name, node)| (name.into(), node)).collect();
    Graph { start: "start".into(), nodes, state: Default::default(), output: None, max_steps: 20 }
}

fn model() -> Agent {
    Agent { provider: "simulated".into(), model: "random".into(), ..Agent::default() }
}

fn agent(tool_execution: ToolExecution, extra: impl IntoIterator<Item = Tool>) -> MemberBuilder {
    let agent = Agent {
        loop_settings: LoopSettings { max_turns: 3, tool_execution, ..LoopSettings::default() },
        ..model()
    };
    let tools = bank().chain([BuiltIn::AskUser.tool(None)]).chain(extra).collect();
    MemberBuilder { description: None, role: Role::Agent(Arc::new(agent)), tools }
}

fn workflow(workflow: Workflow) -> MemberBuilder {
    MemberBuilder { description: None, role: Role::Workflow(Arc::new(workflow)), tools: bank().collect() }
}

fn bank() -> impl Iterator<Item = Tool> {
    let host = || Host::Configured { identity: Digest::of_bytes(b"bank") };
    [GATED, FREE, FORBIDDEN, REPEATABLE, RESTRICTED]
        .into_iter()
        .map(move |name| Tool::new("bank", host(), spec(name)))
}

pub(crate) fn spec(name: &str) -> Arc<ToolSpec> {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    Arc::new(ToolSpec {
        name: name.into(),
        description: None,
        schema: Schema::new(schema),
        annotations: None,
        strict: None,
    })
}
