use holdpoint_core::Role;
use serde_json::{Value, json};

use crate::config::tests::{config, error};

const AGENTS: &str = "\
providers.local.base_url = 'http://127.0.0.1:1'
agents = { writer.model = 'm', critic.model = 'm' }
workflows.pair = { kind = 'sequential', participants = ['writer', 'critic'] }
[workflows.w]
";

fn workflow(table: &str) -> Value {
    let Role::Workflow(workflow) = &config(&format!("{AGENTS}{table}")).agents["w"].role else { panic!() };
    serde_json::to_value(workflow).unwrap()
}

/// The table's first line is line 5.
fn assert_refused(cases: &[(&str, usize, &str, &str)], prefix: &str) {
    for (table, line, problem, fix) in cases {
        let message = error(format!("{AGENTS}{prefix}{table}"));
        for part in [problem, fix, &format!("holdpoint.toml:{line}:").as_str()] {
            assert!(message.contains(part), "{table}\nshould give {part}:\n{message}");
        }
    }
}

#[test]
fn edges_are_a_name_a_list_or_tables() {
    let graph = workflow(
        "kind = 'graph'
        nodes.z.next = 'b'
        nodes.b.next = ['c', { to = 'z', when = 'output > 1', max = 2 }]
        nodes.c.switch = [{ to = 'z', max = 1 }, 'd']
        nodes.d.next = { to = 'z', max = 3 }",
    );
    let (graph, plain) = (&graph["graph"], |to| json!({ "to": to, "when": null, "max": null }));
    assert_eq!(graph["start"], "z");
    assert_eq!(graph["nodes"]["z"]["next"], json!([plain("b")]));
    assert_eq!(
        graph["nodes"]["b"]["next"],
        json!([plain("c"), { "to": "z", "when": "output > 1", "max": 2 }])
    );
    assert_eq!(graph["nodes"]["c"]["is_switch"], true);
    assert_eq!(graph["nodes"]["d"]["next"][0]["max"], 3);
}

#[test]
fn a_table_of_expressions_makes_an_object() {
    let graph = workflow(
        r#"kind = 'graph'
        nodes.a.input = { "a b" = "task // why", n = 2, list = ["input.x", true] }"#,
    );
    assert_eq!(
        graph["graph"]["nodes"]["a"]["input"],
        "{\"a b\": task // why\n, \"n\": 2, \"list\": [input.x, true]}"
    );
}

#[test]
fn a_schema_is_a_table_or_json_text() {
    let with =
        |schema| workflow(&format!("kind = 'graph'\nnodes.a = {{ ask = 'How many?', schema = {schema} }}"));
    assert_eq!(with("{ type = 'integer', maximum = 9 }"), with(r#"'{"type": "integer", "maximum": 9}'"#));
}

#[test]
fn a_team_takes_its_manager_limits_and_prompts() {
    let team = workflow(
        r#"kind = 'magentic'
        model = 'big'
        temperature = 0.5
        participants = ['writer', 'pair']
        plan_review = true
        max_stalls = 0
        prompts.progress = 'Judge {task} as {"done": true} or {}'"#,
    );
    let team = &team["magentic"];
    assert_eq!(
        (&team["manager"]["model"], &team["manager"]["settings"]["temperature"]),
        (&json!("big"), &json!(0.5))
    );
    assert_eq!(
        [&team["plan_review"], &team["max_stalls"], &team["max_rounds"]],
        [&json!(true), &json!(0), &json!(20)]
    );
    assert_eq!(team["prompts"]["progress"], r#"Judge {task} as {"done": true} or {}"#);
}

#[test]
fn a_faulty_team_is_refused_with_its_line_and_the_fix() {
    let team = "kind = 'magentic'\nmodel = 'm'\nparticipants = ['writer']\n";
    assert_refused(
        &[
            ("", 4, "`kind` is missing", "kind = \"graph\""),
            ("kind = 'magnetic'", 5, "unknown value", "did you mean `magentic`?"),
            ("kind = 'sequential'\nparticipants = ['wirter']", 6, "no agent or workflow", "`writer`?"),
            ("kind = 'sequential'\nparticipants = []", 4, "no participants", "at least one"),
            ("kind = 'sequential'\nparticipants = ['w']", 4, "`w` contains itself", "a loop"),
            ("kind = 'sequential'\nplan_review = true", 6, "unknown key `plan_review`", "`participants`"),
            ("kind = 'concurrent'\nparticipants = ['pair', 'pair']", 4, "participant twice", "once"),
            (
                "kind = 'handoff'\nparticipants = ['writer']\nhandoffs.writer = 'critic'",
                7,
                "no participant",
                "`writer`",
            ),
            (
                "kind = 'group_chat'\nparticipants = ['pair']\nuntil = 'rounds > 1'",
                7,
                "`rounds` is not",
                "`round`",
            ),
            (
                "kind = 'group_chat'\nparticipants = ['pair']\ninstructions = 'x'",
                4,
                "`model` is missing",
                "add a line",
            ),
            (&format!("{team}prompts.plan = 'Do {{tsak}}'"), 8, "`{tsak}` is not a placeholder", "`task`?"),
            (&format!("{team}prompts.plna = 'x'"), 8, "unknown key", "`plan`?"),
            (&format!("{team}plan_review = 'yes'"), 8, "expected a boolean", "`true` or `false`"),
            (&format!("{team}[workflows.writer]"), 8, "both an agent and a workflow", "rename"),
        ],
        "",
    );
}

#[test]
fn a_faulty_graph_is_refused_with_its_line_and_the_fix() {
    let branches = "nodes.b.next = 'j'\nnodes.c.next = 'j'\nnodes.j.join = ['b', 'c']";
    assert_refused(
        &[
            ("", 4, "has no nodes", "[workflows.w.nodes.first]"),
            ("start = 'frist'\nnodes.first = {}", 6, "no node named `frist`", "`first`?"),
            ("nodes.a.next = 'pya'\nnodes.pay = {}", 6, "no node named `pya`", "`pay`?"),
            ("nodes.a = {}\nnodes.b = {}", 7, "`b` cannot be reached", "add an edge"),
            ("nodes.a.ask = 'x'\nnodes.a.tool = 'a/b'", 7, "both `ask` and `tool`", "two nodes"),
            ("nodes.a.next = 'a'\nnodes.a.switch = ['a']", 7, "both `next` and `switch`", "keep one"),
            ("nodes.a.switch = [{ to = 'a', max = 1 }]", 6, "its one default", "except the last"),
            ("nodes.a.next = ['a', 'a']", 6, "two edges", "`||`"),
            ("nodes.a.agent = 'pair'", 6, "not in `[agents]`", "workflow = \"pair\""),
            ("nodes.a.workflow = 'pair'\nnodes.a.schema = {}", 7, "cannot have a schema", "agent node"),
            ("nodes.a.ask = 'x'\nnodes.a.schema.type = 'nmber'", 7, "schema is unusable", "JSON Schema"),
            ("nodes.a.ask = 'x'\nnodes.a.schema = '{'", 7, "not valid JSON", "JSON Schema"),
            ("nodes.a.tool = 'bank/*'", 6, "exactly one tool", "in full"),
            ("nodes.a.tool = 'agents/writer'", 6, "cannot call", "`agent`"),
            ("[workflows.w.nodes.a.input]\nx = 1\nto = 'ada'", 8, "`ada` is not a variable", "own quotes"),
            ("max_steps = 1001\nnodes.a = {}", 4, "between 1 and 1000", "counted apart"),
            ("nodes.a.set.n = '1 +'", 6, "not valid CEL", "CEL expression"),
            ("state.day = 2026-01-01\nnodes.a = {}", 6, "no such value", "in quotes"),
            (
                "nodes.a.next = 'j'\nnodes.j.join = ['a', 'b']\nnodes.b = {}",
                7,
                "has no edge to it",
                "add that edge",
            ),
            (&format!("nodes.a.next = 'b'\n{branches}"), 9, "`c`, which cannot run before it", "lead to"),
            (
                &format!("nodes.a.switch = [{{ to = 'b', when = 'true' }}, 'c']\n{branches}"),
                9,
                "of which `a` takes only one",
                "remove the join",
            ),
        ],
        "kind = 'graph'\n",
    );
}

#[test]
fn a_function_that_the_program_lacks_is_refused() {
    let config = config(&format!("{AGENTS}kind = 'graph'\nnodes.a.function = 'score'"));
    assert!(config.require_functions(|name| name == "score").is_ok());
    let message = config.require_functions(|_| false).unwrap_err().to_string();
    assert!(
        message.contains("no Rust function `score`") && message.contains("holdpoint.toml:6:"),
        "{message}"
    );
}
