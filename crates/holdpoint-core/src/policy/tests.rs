use std::sync::Arc;

use serde_json::{Value, json};

use super::rules::RuleEffect::{Allow, Ask, Deny};
use super::*;
use crate::base::{Digest, Expression, Schema, Timestamp};
use crate::definition::{Host, Requirement, Tool, ToolSpec};
use crate::record::{Author, Channel};

/// Wednesday, 1 July 2026, 07:30 UTC.
const NOW: i64 = 1_782_891_000_000;
const BANK: &str = "http://127.0.0.1:9000/mcp";

fn rule(tool: &str, effect: RuleEffect) -> Rule {
    Rule::new(tool.parse().unwrap(), effect)
}

fn when(condition: &str, effect: RuleEffect) -> Rule {
    Rule { when: Some(Expression::new(condition, Rule::VARIABLES).unwrap()), ..rule("bank/*", effect) }
}

fn tool(label: &str, host: Host, name: &str) -> Tool {
    let (schema, annotations) = (Schema::new(true.into()), Some(json!({ "readOnlyHint": true })));
    let spec = ToolSpec { name: name.into(), description: None, schema, annotations, strict: None };
    Tool::new(label, host, Arc::new(spec))
}

fn judge(rules: Vec<Rule>, is_trusted: bool, tool: &Tool, arguments: Value) -> Verdict {
    let address = Some(Address::of(&BANK.parse().unwrap()));
    let bank = ServerPolicy { address, is_trusted, ..ServerPolicy::default() };
    let caller = &Author { groups: vec!["sales".into()], ..Author::new("ann", Channel::Api) };
    let input = RuleInput {
        tool,
        arguments: arguments.as_object().unwrap(),
        agent: "clerk",
        caller,
        tenant: "acme",
        now: Timestamp(NOW),
    };
    Policy { rules, servers: [("bank".into(), bank)].into() }.verdict(&input)
}

fn paying(rules: Vec<Rule>, arguments: Value) -> Verdict {
    judge(rules, false, &tool("bank", configured(), "pay"), arguments)
}

fn effect(label: &str, host: Host, name: &str, require_approval: bool) -> RuleEffect {
    let rules = [("bank/lookup", Allow), ("*/wipe", Deny), ("other/risky", Ask), ("client/*", Ask)];
    let tool = Tool { require_approval, ..tool(label, host, name) };
    judge(rules.map(|(tool, effect)| rule(tool, effect)).into(), false, &tool, json!({})).effect
}

fn configured() -> Host {
    Host::Configured { identity: Digest::of_bytes(b"") }
}

fn requested(url: &str) -> Host {
    Host::Requested { url: url.into(), identity: Digest::of_bytes(b""), needs_credentials: false }
}

#[test]
fn a_configured_tool_asks_unless_a_rule_says_otherwise() {
    assert_eq!(effect("bank", configured(), "pay", false), Ask);
    assert_eq!(effect("bank", configured(), "lookup", false), Allow);
    assert_eq!(effect("bank", configured(), "wipe", false), Deny);
}

#[test]
fn a_request_can_tighten() {
    assert_eq!(effect("bank", configured(), "lookup", true), Ask);
    assert_eq!(effect("bank", requested(BANK), "lookup", true), Ask);
    assert_eq!(effect("any", requested(BANK), "lookup", false), Allow);
}

#[test]
fn a_request_cannot_loosen_by_respelling_the_url() {
    for url in [
        BANK,
        "http://LOCALHOST.:9000//MCP/",
        "https://[::1]:9000/x/../%6dcp?a=b#c",
        "http://0x7f.1:9000/mcp",
        "http://[::ffff:127.0.0.1]:9000/mcp",
    ] {
        assert_eq!(effect("any", requested(url), "pay", false), Ask, "{url}");
    }
}

#[test]
fn any_other_server_follows_the_request_unless_a_rule_is_stricter() {
    let elsewhere = || requested("http://127.0.0.1:9001/mcp");
    assert_eq!(effect("other", elsewhere(), "pay", false), Allow);
    assert_eq!(effect("other", elsewhere(), "risky", false), Ask);
    assert_eq!(effect("other", elsewhere(), "wipe", true), Deny);
    assert_eq!(effect("bank", elsewhere(), "lookup", true), Ask);
}

#[test]
fn a_clients_function_can_be_denied_but_not_held() {
    assert_eq!(effect("client", Host::Client, "pay", false), Allow);
    assert_eq!(effect("client", Host::Client, "wipe", false), Deny);
}

#[test]
fn a_condition_reads_the_arguments_the_agent_and_the_caller() {
    let small =
        "args.amount < 100 && agent == 'clerk' && 'sales' in caller.groups && caller.tenant == 'acme'";
    assert_eq!(paying(vec![when(small, Allow)], json!({ "amount": 99.5 })).effect, Allow);
    assert_eq!(paying(vec![when(small, Allow)], json!({ "amount": 100 })).effect, Ask);
}

#[test]
fn a_condition_that_fails_never_allows_and_hides_no_later_rule() {
    let broken = |effect| when("args.missing < 100", effect);
    assert_eq!(paying(vec![broken(Allow), rule("bank/*", Allow)], json!({})).effect, Ask);
    assert_eq!(paying(vec![broken(Deny), rule("bank/*", Allow)], json!({})).effect, Deny);
    assert_eq!(paying(vec![broken(Allow), rule("bank/*", Deny)], json!({})).effect, Deny);

    let requirement = Requirement { quorum: 2, ..Requirement::default() };
    let strict = Rule { requirement: requirement.clone(), name: Some("two".into()), ..rule("bank/*", Ask) };
    let verdict = paying(vec![broken(Allow), strict], json!({}));
    assert_eq!((verdict.rule.as_deref(), verdict.requirements), (Some("two"), vec![requirement]));
    assert!(verdict.problem.unwrap().contains("could not be evaluated"));
}

#[test]
fn only_a_trusted_server_is_believed_about_its_tools() {
    let effect = |is_trusted, host| {
        judge(vec![when("tool.read_only", Allow)], is_trusted, &tool("bank", host, "look"), json!({})).effect
    };
    assert_eq!(effect(true, configured()), Allow);
    assert_eq!(effect(false, configured()), Ask);
    assert_eq!(effect(true, requested(BANK)), Ask);
}

#[test]
fn a_condition_reads_the_time_in_any_zone() {
    let is_allowed = |condition| paying(vec![when(condition, Allow)], json!({})).effect == Allow;
    assert!(is_allowed("now.getHours() == 7 && now.getDayOfWeek() == 3"));
    assert!(is_allowed("now.getHours('Europe/Berlin') == 9"));
    assert!(is_allowed("now < timestamp('2026-07-01T08:00:00Z')"));
    assert!(!is_allowed("now.getHours('America/New_York') >= 9"));
    let misspelt = Expression::new("now.getHours('Europe/Berlim') > 8", Rule::VARIABLES).unwrap_err();
    assert!(misspelt.contains("`Europe/Berlim` is not a time zone"), "{misspelt}");
}

fn budgeted() -> Rule {
    let part = |source| Some(Expression::new(source, Rule::VARIABLES).unwrap());
    let per = std::time::Duration::from_hours(24);
    let budget = Budget { sum: part("args.amount"), by: part("args.to"), max: 500.into(), per };
    Rule { name: Some("small".into()), budget: Some(budget), ..rule("*/pay", Allow) }
}

#[test]
fn a_budget_gives_one_key_to_every_spelling() {
    let key = |to: Value| paying(vec![budgeted()], json!({ "amount": 1, "to": to })).charges.remove(0).key;
    assert_eq!([key(json!(" ACME")), key(json!(7.0)), key(json!(7))], ["acme", "7", "7"]);
}

#[test]
fn a_call_that_a_budget_cannot_take_goes_on_to_the_next_rule_and_is_never_allowed() {
    for arguments in [
        json!({ "amount": 501, "to": "a" }),
        json!({ "amount": -1, "to": "a" }),
        json!({ "amount": "1", "to": "a" }),
        json!({ "amount": 1, "to": null }),
        json!({ "amount": 1 }),
    ] {
        let verdict = paying(vec![budgeted(), rule("bank/*", Allow)], arguments.clone());
        assert_eq!(verdict.effect, Ask, "{arguments}");
        assert!(verdict.problem.unwrap().contains("the budget `small`"));
        assert_eq!(paying(vec![budgeted(), rule("bank/*", Deny)], arguments.clone()).effect, Deny);
        assert_eq!(
            judge(vec![budgeted()], false, &tool("client", Host::Client, "pay"), arguments).effect,
            Deny
        );
    }
}
