//! The `[[rules]]` tables.

use std::time::Duration;

use holdpoint_core::{Budget, ReviewTerms, Rule, RuleEffect};

use super::approvers;
use crate::config::settings::References;
use crate::config::syntax::{ConfigError, Entry, Table, values};

const EFFECTS: &[(&str, RuleEffect)] =
    &[("allow", RuleEffect::Allow), ("ask", RuleEffect::Ask), ("deny", RuleEffect::Deny)];

/// Adds the file's rules to those in `rules`.
pub(super) fn read(
    root: &Table<'_>,
    rules: &mut Vec<Rule>,
    references: &mut References,
) -> Result<(), ConfigError> {
    let ask_keys = [approvers::KEYS, &["grants", "slack"]].concat();
    for element in root.elements("rules", "[[rules]]")? {
        let table = element.table()?;
        table.allow_only(&[&["name", "tool", "when", "effect", "budget"], &ask_keys[..]].concat())?;
        let tool = table.required("tool", r#""bank/pay""#)?;
        let ReviewTerms { requirement, expires_after, remind_after } = approvers::read(&table)?;
        let rule = Rule {
            name: table.optional("name", |entry| name(entry, rules))?,
            tool: tool.parse(values::tool_pattern)?,
            when: table.optional("when", |entry| values::condition(entry, Rule::VARIABLES))?,
            effect: table.required("effect", r#""ask""#)?.choice(EFFECTS)?,
            requirement,
            expires_after,
            remind_after,
            slack: table.optional("slack", Entry::flag)? == Some(true),
            budget: table.optional("budget", budget)?,
            max_grant: table.optional("grants", max_grant)?,
        };
        if let Some(stray) =
            ask_keys.iter().find_map(|key| table.get(key)).filter(|_| rule.effect != RuleEffect::Ask)
        {
            let problem = format!("`{}` has no meaning in a rule that asks nobody", stray.key);
            return Err(stray.key_error(problem, "remove it, or make the effect `ask`"));
        }
        match table.get("budget") {
            Some(entry) if rule.effect != RuleEffect::Allow => {
                let fix =
                    "put it on an `allow` rule before this one, which then gets the calls that do not fit";
                return Err(
                    entry.key_error("a budget limits what a rule allows, and this one allows nothing", fix)
                );
            }
            Some(entry) if rule.name.is_none() => {
                let problem = "a budget's total is kept under its rule's name, and this rule has none";
                return Err(entry.key_error(problem, r#"add a line such as `name = "small"`"#));
            }
            _ => rules.push(rule),
        }
        references.rules.push(tool.public_location());
    }
    Ok(())
}

/// Remembered approvals and webhooks go by a rule's name, so two rules may not share one.
fn name(entry: &Entry<'_>, earlier: &[Rule]) -> Result<String, ConfigError> {
    let name = entry.string()?;
    if name.trim().is_empty() {
        return Err(entry.error("the rule's name is empty", "give it a name, or remove the key"));
    }
    if earlier.iter().any(|rule| rule.label() == name) {
        return Err(
            entry.public_error("an earlier rule has this name", "give each rule its own, or remove the copy")
        );
    }
    Ok(name)
}

fn budget(entry: &Entry<'_>) -> Result<Budget, ConfigError> {
    let table = entry.table()?;
    table.allow_only(&["sum", "max", "per", "by"])?;
    let (expression, max) =
        (|entry: &Entry<'_>| values::condition(entry, Rule::VARIABLES), table.required("max", "500")?);
    let no_number = || {
        max.public_error(
            "`max` is not a number from 0 to 10^15",
            "write it like 500 or 99.95, without quotes",
        )
    };
    Ok(Budget {
        sum: table.optional("sum", expression)?,
        by: table.optional("by", expression)?,
        max: holdpoint_core::amount(&max.json()?).ok_or_else(no_number)?,
        per: table.required("per", r#""1d""#)?.parse(values::duration)?,
    })
}

fn max_grant(entry: &Entry<'_>) -> Result<Duration, ConfigError> {
    if !entry.is_table() {
        let fix = r#"write `grants = { max = "8h" }`, or `grants = false`"#;
        let is_off = entry.flag().is_ok_and(|is_on| !is_on);
        return is_off
            .then_some(Duration::ZERO)
            .ok_or_else(|| entry.error("this does not say how long a grant may last", fix));
    }
    let table = entry.table()?;
    table.allow_only(&["max"])?;
    table.required("max", r#""8h""#)?.parse(values::duration)
}
