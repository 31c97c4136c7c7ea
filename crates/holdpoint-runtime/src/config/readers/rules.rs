//! The `[[rules]]` tables.

use holdpoint_core::{Approver, Requirement, Rule, RuleEffect};

use super::auth::misnamed;
use crate::base::names;
use crate::config::settings::References;
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Table, values};

const EFFECTS: &[(&str, RuleEffect)] =
    &[("allow", RuleEffect::Allow), ("ask", RuleEffect::Ask), ("deny", RuleEffect::Deny)];
const ASK_KEYS: &[&str] = &["approvers", "quorum", "self_approval", "expires_after"];

/// Adds the file's rules to those in `rules`.
pub(super) fn read(
    root: &Table<'_>,
    rules: &mut Vec<Rule>,
    references: &mut References,
) -> Result<(), ConfigError> {
    for element in root.elements("rules", "[[rules]]")? {
        let table = element.table()?;
        table.allow_only(&[&["name", "tool", "when", "effect"], ASK_KEYS].concat())?;
        let tool = table.required("tool", r#""bank/pay""#)?;
        let rule = Rule {
            name: table.optional("name", |entry| name(entry, rules))?,
            tool: tool.parse(values::tool_pattern)?,
            when: table.optional("when", |entry| values::condition(entry, Rule::VARIABLES))?,
            effect: table.required("effect", r#""ask""#)?.choice(EFFECTS)?,
            requirement: requirement(&table)?,
            expires_after: table.parse("expires_after", values::duration)?,
        };
        if let Some(stray) =
            ASK_KEYS.iter().find_map(|key| table.get(key)).filter(|_| rule.effect != RuleEffect::Ask)
        {
            let problem = format!("`{}` has no meaning in a rule that asks nobody", stray.key);
            return Err(stray.key_error(problem, "remove it, or make the effect `ask`"));
        }
        rules.push(rule);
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

fn requirement(table: &Table<'_>) -> Result<Requirement, ConfigError> {
    let mut requirement = Requirement::default();
    if let Some(list) = table.get("approvers") {
        for entry in list.elements(r#"approvers = ["group:finance"]"#)? {
            let approver = entry.parse(approver)?;
            if !requirement.approvers.contains(&approver) {
                requirement.approvers.push(approver);
            }
        }
        if requirement.approvers.is_empty() {
            return Err(
                list.key_error("no approver is named", "name one, or remove the key to let anyone approve")
            );
        }
    }
    if let Some(entry) = table.get("quorum") {
        requirement.quorum = entry.count(1)?;
        let named = requirement.approvers.len();
        let are_all_users =
            requirement.approvers.iter().all(|approver| matches!(approver, Approver::User(_)));
        if named > 0 && are_all_users && requirement.quorum as usize > named {
            return Err(entry
                .public_error("the quorum is more than the number of approvers", "lower it, or name more"));
        }
    }
    // Whoever names approvers or asks for several people means someone other than the requester.
    let is_for_anyone = requirement.approvers.is_empty() && requirement.quorum == 1;
    requirement.self_approval = table.optional("self_approval", Entry::flag)?.unwrap_or(is_for_anyone);
    Ok(requirement)
}

fn approver(text: &str) -> Result<Approver, Diagnostic> {
    match text
        .split_once(':')
        .map(|(kind, name)| (kind.trim(), name.trim()))
        .filter(|(_, name)| !name.is_empty())
    {
        Some(("user", principal)) => names::read(principal).map(Approver::User).map_err(misnamed),
        Some(("group", group)) => names::read(group).map(Approver::Group).map_err(misnamed),
        _ => Err(Diagnostic::new("expected a user or a group", r#"write "user:NAME" or "group:NAME""#)),
    }
}
