//! Compares the people whom rules name, and the tenants of webhooks, with those who can sign in.

use std::collections::BTreeSet;

use holdpoint_core::{Approver, Requirement, Rule};

use super::report::{Finding, Severity};
use crate::base::caller::{Caller, Role};
use crate::base::names;
use crate::config::webhooks::Webhook;
use crate::config::{AuthSettings, Config, Diagnostic};

/// They are warnings, since the store's keys and the people whom a program signs in are not in the file.
pub(super) fn findings(config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (rule, location) in config.policy.rules.iter().zip(&config.references.rules) {
        let (what, in_slack) = (format!("the rule `{}`", rule.label()), slack_people(rule, config));
        let unanswerable = unanswerable(&what, &rule.requirement, &config.auth, &in_slack)
            .filter(|_| !location.is_in_rust());
        let found = unanswerable.into_iter().chain(misspelled_caller(rule)).chain(unposted(rule, config));
        findings.extend(found.map(|diagnostic| (Severity::Warning, diagnostic.at(location.clone()))));
    }
    for (name, entry) in &config.agents {
        let holdpoint_core::Role::Workflow(workflow) = &entry.role else { continue };
        let found = workflow.reviews().into_iter().filter_map(|(node, terms)| {
            let step = node.map_or("the plan review".into(), |node| format!("the node `{node}`"));
            unanswerable(&format!("{step} of `{name}`"), &terms.requirement, &config.auth, &[])
        });
        findings.extend(found.map(|diagnostic| (Severity::Warning, diagnostic)));
    }
    for webhook in &config.webhooks {
        for tenant in webhook.tenants.names().iter().filter(|tenant| !config.auth.may_have_tenant(tenant)) {
            let problem = format!(
                "the webhook `{}` names the tenant `{tenant}`, which no declared key has",
                webhook.name
            );
            let fix = "correct the name in its `tenants`, or it may never be told of a hold";
            findings.push((Severity::Warning, Diagnostic::new(problem, fix)));
        }
    }
    findings
}

/// The webhooks that would put buttons under a rule's holds.
fn slack_channels<'a>(rule: &'a Rule, config: &'a Config) -> impl Iterator<Item = &'a Webhook> {
    config.webhooks.iter().filter(|webhook| {
        let matches = webhook.rules.has(Some(&rule.label())) && webhook.kinds.has(Some("approval"));
        rule.slack && webhook.channel.is_some() && matches
    })
}

/// Those of `[[slack.people]]` who would get such buttons.
fn slack_people<'a>(rule: &Rule, config: &'a Config) -> Vec<&'a Caller> {
    let people = config.slack.iter().flat_map(|app| &app.people).map(|person| &person.caller);
    people.filter(|one| slack_channels(rule, config).any(|to| to.tenants.has(Some(&one.tenant)))).collect()
}

fn unposted(rule: &Rule, config: &Config) -> Option<Diagnostic> {
    let problem = format!("the rule `{}` has `slack = true`, but no Slack app posts its holds", rule.label());
    let fix = r#"add a webhook with `format = "slack_app"`, whose `rules` and `kinds` let them through"#;
    (rule.slack && slack_channels(rule, config).next().is_none()).then(|| Diagnostic::new(problem, fix))
}

fn unanswerable(
    what: &str,
    requirement: &Requirement,
    auth: &AuthSettings,
    in_slack: &[&Caller],
) -> Option<Diagnostic> {
    let is_anyone_possible = auth.oidc.is_some() || auth.keys.iter().any(|key| key.is_trusted_key_maker);
    if is_anyone_possible || *requirement == Requirement::default() {
        return None;
    }
    let declared: Vec<_> = auth.keys.iter().map(|key| &key.caller).collect();
    let is_alone_enough = requirement.quorum == 1 && requirement.self_approval;
    let tenant_of = |one: &Caller| {
        declared
            .iter()
            .chain(in_slack)
            .copied()
            .filter(|other| other.tenant == one.tenant)
            .collect::<Vec<_>>()
    };
    let (is_possible, cause) = if !auth.is_required {
        // Without sign-in it can make no key for an approver.
        let local = Caller { roles: vec![Role::Run, Role::Review], ..Caller::local() };
        let is_possible = can_meet(requirement, [tenant_of(&local), vec![&local]].concat());
        (is_possible, "nobody has to sign in, so every caller is the one person `local`")
    } else if declared.is_empty() {
        let is_possible = is_alone_enough || in_slack.iter().any(|one| can_meet(requirement, tenant_of(one)));
        (is_possible, "all stored keys count as one person, who made the first")
    } else {
        let is_possible = declared.iter().any(|one| can_meet(requirement, tenant_of(one)));
        (is_possible, "too few such people have declared keys, and a stored key counts as its maker")
    };
    let slack = if in_slack.is_empty() { "" } else { ", and too few of `[[slack.people]]` are such people" };
    let problem = format!("nobody could answer {what}: it needs {requirement}, but {cause}{slack}");
    let fix = "sign each person in through `[[auth.keys]]` or `[auth.oidc]`, or make their keys with a declared one \
               that has `trusted_key_maker = true`";
    let stored = if auth.is_required {
        ""
    } else {
        "; if the store has keys already, say so with `auth.required = true`"
    };
    (!is_possible).then(|| Diagnostic::new(problem, format!("{fix}{stored}")))
}

/// An administrator can make a key for any approver, and so adds one vote at most.
fn can_meet(requirement: &Requirement, callers: Vec<&Caller>) -> bool {
    let sees_hold = |caller: &Caller| caller.has(Role::Review) || requirement.self_approval;
    let can_vote =
        |caller: &&&Caller| caller.has(Role::Admin) || (is_named(requirement, caller) && sees_hold(caller));
    let voters: BTreeSet<_> = callers.iter().filter(can_vote).map(|caller| &caller.principal).collect();
    let requesters: Vec<_> = callers.iter().filter(|caller| caller.has(Role::Run)).collect();
    let is_always_a_voter =
        !requesters.is_empty() && requesters.iter().all(|each| voters.contains(&each.principal));
    let barred = usize::from(is_always_a_voter && !requirement.self_approval);
    voters.len() - barred >= requirement.quorum as usize
}

fn is_named(requirement: &Requirement, caller: &Caller) -> bool {
    requirement.approvers.is_empty()
        || requirement.approvers.iter().any(|approver| match approver {
            Approver::User(principal) => *principal == caller.principal,
            Approver::Group(group) => caller.groups.contains(group),
        })
}

/// A condition compares text exactly, so an address in capitals is never the caller's.
fn misspelled_caller(rule: &Rule) -> Option<Diagnostic> {
    let condition = rule.when.as_ref()?.to_string();
    let mut terms = condition.split(['&', '|']).filter(|term| term.contains("caller."));
    let written = terms.find_map(|term| {
        term.split(['"', '\'']).skip(1).step_by(2).find(|text| names::normalise(text) != *text)
    })?;
    let problem =
        format!("no caller or group is ever `{written}`, since names with an `@` are put in lower case");
    Some(Diagnostic::new(problem, format!("write `{}`", names::normalise(written))))
}
