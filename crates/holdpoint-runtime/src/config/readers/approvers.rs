//! The keys that say who must answer a hold and how soon, in a rule or in a workflow.

use std::time::Duration;

use holdpoint_core::{Approver, Escalation, Requirement, ReviewTerms};

use super::auth::misnamed;
use crate::base::names;
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Table, values};

pub(super) const KEYS: &[&str] =
    &["approvers", "quorum", "self_approval", "expires_after", "remind_after", "escalate"];

pub(super) fn read(table: &Table<'_>) -> Result<ReviewTerms, ConfigError> {
    let expires_after = table.parse("expires_after", values::duration)?;
    let mut requirement = requirement(table)?;
    for element in
        table.elements("escalate", r#"escalate = [{ after = "1h", approvers = ["group:leads"] }]"#)?
    {
        if requirement.approvers.is_empty() {
            let fix = "name the first `approvers`, or use `remind_after` to be told that it waits";
            return Err(element.error("anyone may answer from the start, so nobody can be added", fix));
        }
        let step = element.table()?;
        step.allow_only(&["after", "approvers"])?;
        requirement.escalate.push(Escalation {
            after: wait(step.required("after", r#""1h""#)?, expires_after)?,
            approvers: approvers(step.required("approvers", r#"["group:leads"]"#)?)?,
        });
    }
    let remind_after = table.optional("remind_after", |entry| wait(entry, expires_after))?;
    Ok(ReviewTerms { requirement, expires_after, remind_after })
}

/// Refuses all of these keys where nobody is asked.
pub(super) fn refuse(table: &Table<'_>, place: &str, fix: &str) -> Result<(), ConfigError> {
    let Some(stray) = KEYS.iter().find_map(|key| table.get(key)) else { return Ok(()) };
    Err(stray.key_error(format!("`{}` has no meaning in {place}", stray.key), fix))
}

fn wait(entry: &Entry<'_>, expires_after: Option<Duration>) -> Result<Duration, ConfigError> {
    let wait = entry.parse(values::duration)?;
    if expires_after.is_some_and(|limit| limit <= wait) {
        return Err(
            entry.public_error("the hold has expired by then", "make it shorter than `expires_after`")
        );
    }
    Ok(wait)
}

fn approvers(list: &Entry<'_>) -> Result<Vec<Approver>, ConfigError> {
    let mut approvers = Vec::new();
    for entry in list.elements(r#"approvers = ["group:finance"]"#)? {
        let approver = entry.parse(approver)?;
        if !approvers.contains(&approver) {
            approvers.push(approver);
        }
    }
    if approvers.is_empty() {
        return Err(
            list.key_error("no approver is named", "name one, or remove the key to let anyone approve")
        );
    }
    Ok(approvers)
}

fn requirement(table: &Table<'_>) -> Result<Requirement, ConfigError> {
    let approvers = table.optional("approvers", approvers)?.unwrap_or_default();
    let mut requirement = Requirement { approvers, ..Requirement::default() };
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
