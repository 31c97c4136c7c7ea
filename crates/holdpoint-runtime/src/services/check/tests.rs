use async_trait::async_trait;
use holdpoint_core::{CallReport, Schema, ToolSpec};
use tokio::sync::Barrier;

use super::*;
use crate::config::tests::config;
use crate::tools::{Invocation, Listing};

const SERVERS: &str = "\
providers.local.base_url = 'http://127.0.0.1:1'
mcp.bank.command = 'bank'
";

/// Answers only once every server has been asked, so a check that takes turns never ends.
struct Listed(Result<Arc<Listing>, Unreachable>, Arc<Barrier>);

#[async_trait]
impl ToolHost for Listed {
    async fn list(&self, _max_age: Duration) -> Result<Arc<Listing>, Unreachable> {
        self.1.wait().await;
        self.0.clone()
    }

    async fn call(&self, _: Invocation) -> CallReport {
        panic!("a check must call no tool")
    }
}

fn listing(names: &[&str]) -> Listing {
    let spec = |name: &&str| {
        let schema = Schema::new(true.into());
        Arc::new(ToolSpec {
            name: (*name).into(),
            description: None,
            schema,
            annotations: None,
            strict: None,
        })
    };
    Listing { tools: names.iter().map(spec).collect(), ..Listing::default() }
}

async fn check_with(file: &str, servers: Vec<(&str, Result<Listing, Unreachable>)>) -> CheckReport {
    let all_asked = Arc::new(Barrier::new(servers.len()));
    let hosts = servers.into_iter().map(|(name, listing)| {
        (name, Arc::new(Listed(listing.map(Arc::new), all_asked.clone())) as Arc<dyn ToolHost>)
    });
    let config = config(&format!("{SERVERS}{file}"));
    tokio::time::timeout(Duration::from_secs(30), check_against(&config, hosts.collect())).await.unwrap()
}

async fn check(file: &str) -> CheckReport {
    check_with(file, vec![("bank", Ok(listing(&["lookup", "pay", "wipe"])))]).await
}

/// Rules from `pattern effect`, one to a line, starting on line 4.
fn rules(rules: &[&str]) -> String {
    let rules = rules.iter().map(|rule| format!("{{ tool = '{}' }},\n", rule.replace(' ', "', effect = '")));
    format!("rules = [\n{}]\n", rules.collect::<String>())
}

#[tokio::test]
async fn a_report_has_verdicts_then_findings_then_a_summary() {
    let expected = "\
bank/lookup  allow  by rule `lookups`
bank/pay     ask    by default
bank/wipe    ask    by default

error: `bank/wpie` matches no tool
 --> etc/holdpoint.toml:8:8
  |
8 | tool = 'bank/wpie'
  |        ^^^^^^^^^^^
  |
  = help: did you mean `bank/wipe`?

3 tools, 1 error, 0 warnings";
    let file = "[[rules]]\nname = 'lookups'\ntool = 'bank/look*'\neffect = 'allow'\n\
                [[rules]]\ntool = 'bank/wpie'\neffect = 'deny'";
    assert_eq!(check(file).await.to_string(), expected);
}

#[tokio::test]
async fn each_finding_has_the_right_severity() {
    for (file, heading, is_error) in [
        (rules(&["bank/refund deny"]), "error: `bank/refund` matches no tool", true),
        (rules(&["bnak/pay deny"]), "did you mean `bank/pay`?", true),
        (rules(&["bank/* allow", "bank/wipe deny"]), "error: this rule never applies", true),
        (
            rules(&["*/* ask", "bank/p* ask"]),
            "warning: this rule never applies, because `*/*` on line 4",
            false,
        ),
        (rules(&["*/wpie deny"]), "warning: `*/wpie` matches no tool", false),
        (rules(&["client/shell ask"]), "warning: `ask` cannot hold", false),
        (rules(&["client/shell deny"]), "note: `client/shell` cannot be checked", false),
        (rules(&["github/* ask"]), "note: `github/*` cannot be checked", false),
        (rules(&["*/delete_* deny"]), "note: `*/delete_*` cannot be checked", false),
        ("agents.a = { model = 'm', tools = ['bank/*', 'github/*'] }".into(), "add an `[mcp.NAME]`", true),
        ("[mcp.bank.tools.Pay]".into(), "did you mean `pay`?", true),
    ] {
        let report = check(&file).await;
        assert!(report.to_string().contains(heading), "{file}\n{report}");
        assert_eq!(report.has_errors(), is_error, "{file}\n{report}");
    }
}

#[tokio::test]
async fn a_catch_all_that_no_tool_reaches_yet_is_no_mistake() {
    let file = rules(&["bank/? deny", "bank/lookup allow", "bank/pay ask", "bank/wipe ask", "bank/* deny"]);
    let report = check_with(&file, vec![("bank", Ok(listing(&["x", "lookup", "pay", "wipe"])))]).await;
    assert!(report.to_string().ends_with("4 tools, 0 errors, 0 warnings"), "{report}");
}

#[tokio::test]
async fn a_server_that_is_down_is_one_warning_and_the_rest_are_still_checked() {
    let file =
        format!("mcp.mail = {{ command = 'mail', tools.send = {{}} }}\n{}", rules(&["mail/send deny"]));
    let servers = vec![("bank", Ok(listing(&["pay"]))), ("mail", Err(Unreachable::Down("refused".into())))];
    let report = check_with(&file, servers).await.to_string();
    assert!(report.contains("`mail` is down") && report.contains("holdpoint.toml:3:"), "{report}");
    assert!(report.ends_with("1 tool, 0 errors, 1 warning"), "{report}");
}

#[tokio::test]
async fn a_servers_text_cannot_steer_the_terminal() {
    let left_out = vec![("b\u{202E}".into(), "bad\nschema".into())];
    let report = check_with("", vec![("bank", Ok(Listing { left_out, ..listing(&["a\u{1B}[2J"]) }))]).await;
    let report = report.to_string();
    assert!(report.starts_with(r"bank/a\u{1b}[2J  ask"), "{report}");
    assert!(report.contains(r"`bank/b\u{202e}` is left out: bad\nschema"), "{report}");
}

#[tokio::test]
async fn ordinary_text_in_any_script_is_shown_as_it_is() {
    for name in ["cafe\u{301}", "भुगतान", "จ่าย", r#"it's "a\'b\\""#] {
        let report = check_with("", vec![("bank", Ok(listing(&[name])))]).await.to_string();
        assert!(report.starts_with(&format!("bank/{name}  ask")), "{report}");
    }
}

#[tokio::test]
async fn an_empty_file_is_a_warning() {
    let report = check_against(&config("# To do.\n"), BTreeMap::new()).await.to_string();
    assert!(report.starts_with("warning: etc/holdpoint.toml sets nothing"), "{report}");
}

const TEAM: &str = "
agents.boss = { model = 'm', tools = ['agents/cl*', 'builtin/ask_user'] }
agents.clerk.model = 'm'
workflows.desk = { kind = 'handoff', participants = ['boss', 'clerk'] }
workflows.flow = { kind = 'graph', nodes.a = { tool = 'bank/pay', next = 'b' }, nodes.b.function = 'score' }
";

#[tokio::test]
async fn sound_workflows_and_rules_on_our_own_tools_draw_no_finding() {
    let own = ["agents/clerk", "builtin/ask_user", "builtin/handoff_to_clerk", "functions/score"];
    let own = own.map(|tool| format!("{tool} deny"));
    let all: Vec<_> = ["*/* ask"].into_iter().chain(own.iter().map(String::as_str)).collect();
    let report = check(&(rules(&all) + TEAM)).await.to_string();
    assert!(report.ends_with("`*/*`\n\n3 tools, 0 errors, 0 warnings"), "{report}");
}

#[tokio::test]
async fn a_node_a_pattern_or_a_rule_that_misses_is_an_error() {
    for (file, fix) in [
        ("workflows.w = { kind = 'graph', nodes.a.tool = 'bank/pya' }".into(), "did you mean `bank/pay`?"),
        ("workflows.w = { kind = 'graph', nodes.a.tool = 'mail/send' }".into(), "add an `[mcp.NAME]`"),
        ("agents.a = { model = 'm', tools = ['agents/clrek'] }".into(), "did you mean `agents/clerk`?"),
        ("agents.a = { model = 'm', tools = ['agents/a'] }".into(), "name another agent"),
        (rules(&["agents/boss ask"]), "not a workflow's members"),
        (rules(&["builtin/ask_usr deny"]), "did you mean `builtin/ask_user`?"),
        (rules(&["functions/scoer ask"]), "did you mean `functions/score`?"),
    ] {
        let report = check(&format!("{file}{TEAM}")).await.to_string();
        assert!(report.contains(fix) && report.ends_with("1 error, 0 warnings"), "{file}\n{report}");
    }
}
