//! The file of `[[cases]]` that `holdpoint rules test` takes.

use std::collections::BTreeMap;
use std::path::Path;

use holdpoint_core::{Amount, Approver, Arguments, Author, Channel, Rule, RuleEffect, Timestamp};
use serde_json::{Map, Value};

use super::auth::misnamed;
use crate::base::caller::DEFAULT_TENANT;
use crate::base::names;
use crate::config::settings::rule_set::{ExpectedVerdict, RuleCase, RuleSet};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Source, Table, suggest, values};

const CALL_KEYS: &[&str] =
    &["name", "tool", "arguments", "annotations", "agent", "caller", "groups", "tenant", "now", "spent"];
const VERDICT_KEYS: &[&str] = &["effect", "rule", "approvers", "quorum"];
const HINTS: &[&str] = &["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

impl RuleCase {
    /// The cases of a file, of which there is at least one. The budgets that they name are among these rules.
    pub fn load(file: &Path, rules: &RuleSet) -> Result<Vec<Self>, ConfigError> {
        read(&Source::read(file)?, &rules.policy.rules)
    }

    pub(crate) fn parse(text: &str, rules: &RuleSet) -> Result<Vec<Self>, ConfigError> {
        read(&Source::decode(Path::new("cases"), text.as_bytes())?, &rules.policy.rules)
    }
}

fn read(source: &Source, rules: &[Rule]) -> Result<Vec<RuleCase>, ConfigError> {
    let document = source.parse()?;
    let root = Table::root(source, &document);
    if let Some(entry) = root.get("rules") {
        let fix = "name the file of cases here, and the configuration with --config";
        return Err(entry.key_error("this file has rules, where cases are expected", fix));
    }
    root.allow_only(&["cases", "now"])?;
    let now = root.optional("now", Entry::instant)?;
    let elements = root.elements("cases", "[[cases]]")?;
    if elements.is_empty() {
        let problem = format!("{} has no cases", source.name().unwrap_or_default());
        return Err(Diagnostic::new(problem, "add a `[[cases]]` table with a `tool` and an `effect`").into());
    }
    let breaks: Vec<_> = source.text().match_indices('\n').map(|(offset, _)| offset).collect();
    let line = |element: &Entry<'_>| breaks.partition_point(|offset| *offset < element.offset()) + 1;
    elements.iter().map(|element| case(&element.table()?, line(element), now, rules)).collect()
}

fn case(
    table: &Table<'_>,
    line: usize,
    now: Option<Timestamp>,
    rules: &[Rule],
) -> Result<RuleCase, ConfigError> {
    table.allow_only(&[CALL_KEYS, VERDICT_KEYS].concat())?;
    let (server, tool) = table.required("tool", r#""bank/pay""#)?.parse(tool_name)?;
    let name = |text: &str| names::read(text).map_err(misnamed);
    let groups = table.elements("groups", r#"groups = ["sales"]"#)?;
    let caller = Author {
        groups: groups.iter().map(|group| group.parse(name)).collect::<Result<_, _>>()?,
        ..Author::new(table.parse("caller", name)?.unwrap_or_else(|| "local".into()), Channel::Cli)
    };
    let now = table.optional("now", Entry::instant)?.or(now);
    // The time of day would decide whether the test passes.
    let timed = rules.iter().find(|rule| rule.tool.matches(&server, &tool) && reads_now(rule));
    if let Some(rule) = timed.filter(|_| now.is_none()) {
        let problem = format!("the rule `{}` reads `now`, and this case has no time", rule.label());
        return Err(table.error(problem, "add `now = 2030-01-31T09:00:00Z`, here or at the top of the file"));
    }
    Ok(RuleCase {
        name: table.optional("name", Entry::string)?.unwrap_or_else(|| format!("{server}/{tool}")),
        line,
        server,
        tool,
        annotations: annotations(&table.table("annotations")?)?,
        arguments: table.optional("arguments", arguments)?.unwrap_or_default(),
        agent: table.optional("agent", Entry::string)?.unwrap_or_else(|| "default".into()),
        caller,
        tenant: table.optional("tenant", Entry::string)?.unwrap_or_else(|| DEFAULT_TENANT.into()),
        now: now.unwrap_or(Timestamp(0)),
        spent: table.optional("spent", |entry| spent(entry, rules))?.unwrap_or_default(),
        expected: expected(table)?,
    })
}

fn tool_name(text: &str) -> Result<(String, String), Diagnostic> {
    values::tool_pattern(text)?;
    let parts = text.split_once('/').filter(|_| !text.contains('*'));
    let not_one = || Diagnostic::new("a case calls one tool", "name it in full, as in `bank/pay`");
    parts.map(|(server, tool)| (server.into(), tool.into())).ok_or_else(not_one)
}

fn reads_now(rule: &Rule) -> bool {
    let of_budget = rule.budget.iter().flat_map(|budget| budget.sum.iter().chain(&budget.by));
    rule.when.iter().chain(of_budget).any(|expression| expression.reads("now"))
}

/// As JSON too, which has null and can be copied from the audit trail.
fn arguments(entry: &Entry<'_>) -> Result<Arguments, ConfigError> {
    if entry.is_table() {
        return entry.table()?.json();
    }
    let fix = r#"write a table such as `{ amount = 20 }`, or JSON such as `'{"amount": 20}'`"#;
    let text = entry.text().map_err(|_| entry.error("the arguments are neither a table nor text", fix))?;
    holdpoint_core::parse_arguments(text)
        .map_err(|problem| entry.error(format!("the call is invalid: {problem}"), fix))
}

fn annotations(table: &Table<'_>) -> Result<Value, ConfigError> {
    table.allow_only(HINTS)?;
    let hints = table.entries().iter().map(|hint| Ok((hint.key.into(), hint.flag()?.into())));
    hints.collect::<Result<Map<_, _>, _>>().map(Value::from)
}

fn spent(entry: &Entry<'_>, rules: &[Rule]) -> Result<BTreeMap<String, Option<Amount>>, ConfigError> {
    let budgets: Vec<_> =
        rules.iter().filter(|rule| rule.budget.is_some()).filter_map(|rule| rule.name.as_deref()).collect();
    let known = |name: &str, entry: &Entry<'_>| {
        if budgets.contains(&name) {
            return Ok(name.to_owned());
        }
        let fix =
            if budgets.is_empty() { "no rule has one, so remove it".into() } else { suggest(name, &budgets) };
        Err(entry.public_error(format!("there is no budget `{name}`"), fix))
    };
    if !entry.is_table() {
        let names = entry.elements(r#"spent = ["small"]` or `spent = { small = 480 }"#)?;
        return names.iter().map(|name| Ok((known(name.text()?, name)?, None))).collect();
    }
    let part = |part: &Entry<'_>| {
        let no_number =
            || part.error("this is not a number from 0 to 10^15", "write it like 480, without quotes");
        Ok((known(part.key, part)?, Some(holdpoint_core::amount(&part.json()?).ok_or_else(no_number)?)))
    };
    entry.table()?.entries().iter().map(part).collect()
}

fn expected(table: &Table<'_>) -> Result<ExpectedVerdict, ConfigError> {
    let effects = [("allow", RuleEffect::Allow), ("ask", RuleEffect::Ask), ("deny", RuleEffect::Deny)];
    let effect = table.required("effect", r#""ask""#)?.choice(&effects)?;
    let of_holds = ["approvers", "quorum"].into_iter().find_map(|key| table.get(key));
    if let Some(stray) = of_holds.filter(|_| effect != RuleEffect::Ask) {
        let problem = format!("`{}` has no meaning in a case that asks nobody", stray.key);
        return Err(stray.key_error(problem, "remove it, or make the effect `ask`"));
    }
    let rule = |entry: &Entry<'_>| {
        if entry.flag().is_ok_and(|flag| !flag) { Ok(None) } else { entry.string().map(Some) }
    };
    let approvers = |list: &Entry<'_>| {
        list.elements(r#"approvers = ["group:finance"]"#)?.iter().map(|each| each.parse(approver)).collect()
    };
    Ok(ExpectedVerdict {
        effect,
        rule: table.optional("rule", rule)?,
        approvers: table.optional("approvers", approvers)?,
        quorum: table.count("quorum", 1)?,
    })
}

fn approver(text: &str) -> Result<Approver, Diagnostic> {
    match text.split_once(':').map(|(kind, name)| (kind.trim(), names::normalise(name.trim()))) {
        Some(("user", name)) => Ok(Approver::User(name)),
        Some(("group", name)) => Ok(Approver::Group(name)),
        _ => Err(Diagnostic::new("expected a user or a group", r#"write "user:NAME" or "group:NAME""#)),
    }
}
