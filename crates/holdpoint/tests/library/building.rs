//! What a builder accepts, and how it refuses the rest.

use std::time::Duration;

use holdpoint::testing::ScriptedModel;
use holdpoint::workflow::{Edge, Graph, Magentic, Node, Sequential};
use holdpoint::{
    Agent, Builder, Config, Decision, ErrorKind, Function, Holdpoint, McpServer, Model, Provider, Rule, Tool,
};
use serde_json::{Value, json};

use crate::fixture::{World, only_hold, pay_ann};

fn config(world: &World, text: &str) -> Config {
    let file = world.folder.join("holdpoint.toml");
    std::fs::write(&file, text).unwrap();
    // Naming a provider keeps those of the environment out.
    Config::builder().file(file).provider_url("http://127.0.0.1:9/v1").load().unwrap()
}

async fn refusal(builder: Builder) -> String {
    let error = tokio::spawn(builder.open()).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[tokio::test]
async fn each_mistake_is_named_before_the_store_is_touched() {
    let world = World::new();
    let base = || world.clerk(&ScriptedModel::new([]), world.pay());
    let graph = |node| base().workflow("flow", Graph::new().node("first", node));
    let agent = || Agent::new("local/any");
    let cases = [
        (world.builder().agent("a", agent()), "agents.a.model: there is no provider for this model"),
        (
            base().agent("a", Agent::new("locl/any")),
            "agents.a.model: there is no provider named `locl` (did you mean `local/any`?)",
        ),
        (
            base().agent("a", Agent::new(Model::new("any").temperature(f64::NAN))),
            "agents.a.temperature: `temperature` is out of range",
        ),
        (base().agent("a b", agent()), "`a b` cannot be used as a name"),
        (base().agent("clerk", agent()), "agents.clerk: this name is given twice"),
        (
            base().agent("a", agent().tools(["bank/pya"])),
            "`bank/pya` matches no tool (did you mean `bank/pay`?)",
        ),
        (base().agent("a", agent().tools(["shop/*"])), "`shop/*` matches no tool"),
        (base().agent("a", agent().tools(["agents/clrek"])), "did you mean `agents/clerk`?"),
        (base().rule(Rule::deny("bank/pya")), "`bank/pya` matches no tool"),
        (
            base().rule(Rule::allow("*/*")).rule(Rule::deny("bank/pay")),
            "the rule for `bank/pay` never applies",
        ),
        (base().rule(Rule::allow("pay")), "rules.tool: expected a pattern"),
        (base().tool("bank", world.pay()), "tools.bank.pay: this name is given twice"),
        (base().tool("client", world.pay()), "the name `client` is reserved"),
        (
            base().tool("b", world.pay().timeout(Duration::ZERO)),
            "tools.b.pay.timeout: expected a duration above zero",
        ),
        (
            base().tool("b", Tool::new("t", "", async |n: u8, _| Ok(n))),
            "tools.b.t: its input schema does not describe an object",
        ),
        (base().mcp("bank", McpServer::stdio("bank")), "tools.bank: this name is taken"),
        (base().mcp("m", McpServer::http("nowhere")), "mcp.m.url: the URL must start with http"),
        (
            base().provider("p", Provider::preset("olama")),
            "providers.p.preset: there is no such preset (did you mean `ollama`?)",
        ),
        (base().store(":memory:"), "a store in memory would lose its holds"),
        (base().workflow("clerk", Sequential::new(["clerk"])), "workflows.clerk: this name is taken"),
        (
            base().workflow("w", Sequential::new(["clrek"])),
            "workflows.w.participants: there is no agent or workflow named `clrek`",
        ),
        (base().workflow("w", Sequential::new(["w"])), "the workflow `w` contains itself"),
        (
            base().workflow("w", Magentic::new("any", ["clerk"]).prompt("plan", "{tsak}")),
            "did you mean `task`?",
        ),
        (base().workflow("w", Graph::new()), "the graph has no nodes"),
        (
            base().workflow("w", Graph::new().node("a", Node::step()).node("a", Node::step())),
            "workflows.w.nodes.a: this name is given twice",
        ),
        (
            base().workflow("w", Graph::new().node("a", Node::step()).node("b", Node::step())),
            "the node `b` cannot be reached",
        ),
        (
            base().workflow("w", Graph::new().node("a", Node::step()).state(json!(1))),
            "the state is not an object",
        ),
        (
            graph(Node::function("score")),
            "workflows.flow.nodes.first.function: this program has no Rust function `score`",
        ),
        (graph(Node::tool("bank/pya")), "`bank/pya` matches no tool"),
        (graph(Node::step().next("second")), "there is no node named `second`"),
        (
            graph(Node::step().next(Edge::to("first").when("outptu"))),
            "first.next.when: `outptu` is not a variable",
        ),
    ];
    for (builder, expected) in cases {
        let message = refusal(builder).await;
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
    assert_eq!(std::fs::read_dir(&world.folder).unwrap().count(), 0);
}

#[tokio::test]
async fn no_secret_shows_in_a_builder_or_its_errors() {
    let builder = World::new()
        .builder()
        .provider("p", Provider::chat("http://me:hunter2@127.0.0.1:9/v1").api_key("hunter2"))
        .mcp("a", McpServer::stdio("bank").args(["hunter2"]).env("KEY", "hunter2"))
        .mcp("b", McpServer::http("http://127.0.0.1:9/?key=hunter2").header("X-Key", "hunter2\nhunter2"));

    let shown = format!("{builder:?}");
    let message = refusal(builder).await;

    assert!(message.starts_with("mcp.b.headers.X-Key: the header's value has a line break"), "{message}");
    assert!(!(shown + &message).contains("hunter2"));
}

const GRAPH_OF_RUST_PARTS: &str = r#"
[workflows.payout]
kind = "graph"
nodes.draft = { function = "draft", next = "pay" }
nodes.pay = { tool = "bank/pay" }

[[rules]]
tool = "bank/pay"
effect = "ask"
name = "from the file"
"#;

#[tokio::test]
async fn a_file_and_rust_share_their_names_and_the_files_rules_come_first() {
    let world = World::new();
    let draft = Function::new("draft", async |to: String, _: Value, _| Ok(json!({ "to": to, "amount": 2 })));
    let builder = world
        .clerk(&ScriptedModel::from_fn(pay_ann), world.pay())
        .config(config(&world, GRAPH_OF_RUST_PARTS))
        .function(draft)
        .workflow("outer", Graph::new().node("inner", Node::workflow("payout")))
        .rule(Rule::allow("bank/*"));
    let holdpoint = builder.open().await.unwrap();

    let hold = only_hold(&holdpoint.run("outer", "bob").await.unwrap());
    holdpoint.decide(hold.id(), Decision::approve()).await.unwrap();

    assert_eq!((hold.rule(), hold.path().join("/")), (Some("from the file"), "outer/inner/pay".into()));
    assert_eq!(world.payments(), ["bob 2"]);
    let report = holdpoint.check().await;
    assert!(!report.has_errors() && report.to_string().starts_with("bank/pay  ask"), "{report}");
}

#[tokio::test]
async fn a_reload_takes_the_files_changes_and_keeps_what_rust_added() {
    let world = World::new();
    let draft = Function::new("draft", async |to: String, _: Value, _| Ok(json!({ "to": to, "amount": 5 })));
    let builder = world.clerk(&ScriptedModel::from_fn(pay_ann), world.pay()).function(draft);
    let holdpoint = builder.config(config(&world, "")).open().await.unwrap();
    let write = |text: &str| std::fs::write(world.folder.join("holdpoint.toml"), text).unwrap();

    write("[[rules]]\ntool = 'bank/pya'\neffect = 'allow'");
    assert_eq!(holdpoint.reload().await.unwrap_err().kind(), ErrorKind::Config);
    only_hold(&holdpoint.run("clerk", "Pay.").await.unwrap());

    write(&format!("limits.runs = 5\n{}", GRAPH_OF_RUST_PARTS.replace("ask", "allow")));
    assert_eq!(holdpoint.reload().await.unwrap(), ["limits.runs"]);
    holdpoint.run("payout", "ann").await.unwrap();
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn a_files_mistake_points_at_its_line() {
    let world = World::new();
    let from_file = || world.builder().config(config(&world, GRAPH_OF_RUST_PARTS));

    let message = refusal(from_file()).await;
    let clash = refusal(from_file().workflow("payout", Graph::new())).await;

    assert!(message.contains("holdpoint.toml:4: this program has no Rust function `draft`"), "{message}");
    assert_eq!(clash, "workflows.payout: this name is taken (choose another)");
}

#[tokio::test]
async fn the_demo_appears_only_where_there_is_nothing_else() {
    let world = World::new();
    let demo = world.builder().open().await.unwrap();
    let hold = only_hold(&demo.run("demo", "Buy milk").await.unwrap());
    demo.decide(hold.id(), Decision::approve()).await.unwrap();
    assert_eq!(world.lines("notes.txt"), ["Buy milk"]);
    demo.close().await;

    let with_graph = world.builder().workflow("echo", Graph::new().node("only", Node::step()));
    let with_provider = Holdpoint::builder().config(config(&world, ""));
    for builder in [with_graph, with_provider] {
        let holdpoint = builder.open().await.unwrap();
        assert_eq!(holdpoint.run("demo", "Hello.").await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}
