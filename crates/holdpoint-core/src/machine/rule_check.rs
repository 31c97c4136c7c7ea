//! Checks a call against the current rules, and against the approvals that it has.

use std::sync::Arc;

use serde_json::{Value, json};

use super::call_events::{hold_call, settle};
use super::context::Context;
use crate::base::{Digest, HoldId, Timestamp};
use crate::definition::Tool;
use crate::model::Arguments;
use crate::policy::{RuleEffect, RuleInput, Verdict};
use crate::record::{CallMatching, EarlierCall, Event, Outcome, Requirement, Subject, Terms};
use crate::state::{Call, Hold, Thread};

/// What stands between a call and its tool.
pub(super) enum Obstacle {
    /// A rule denies it.
    Forbidden(Option<String>),
    /// It lacks the yes that this verdict asks for.
    Unapproved(Verdict),
}

/// A call as the rules see it.
pub(super) fn rule_input<'a>(
    thread: &'a Thread,
    call: &'a Call,
    tool: &'a Tool,
    context: &'a Context<'_>,
) -> RuleInput<'a> {
    let (agent, tenant) = (call.agent(context.definitions), thread.header().tenant.as_str());
    RuleInput { tool, arguments: call.arguments(), agent, caller: &call.caller, tenant }
}

/// The record that brings a call's bound arguments up to date, if they are not.
pub(super) fn bind(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> Option<Event> {
    match context.policy.bindings(&rule_input(thread, call, tool, context), call.id()) {
        Ok(values) if values.is_empty() || call.bound.as_deref() == Some(&values) => None,
        Ok(values) => Some(Event::CallBound { call: call.id(), values: Arc::new(values) }),
        Err(cause) => Some(settle(call, Outcome::NotRun { cause })),
    }
}

pub(super) fn obstacle(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> Option<Obstacle> {
    let verdict = context.policy.verdict(&rule_input(thread, call, tool, context));
    if verdict.effect == RuleEffect::Deny {
        return Some(Obstacle::Forbidden(verdict.rule));
    }
    let requesters = call.caller.requesters(&thread.header().owner);
    let is_met = |requirement: &Requirement| requirement.shortfall(call.approvers.iter(), &requesters) == 0;
    let is_approved = !call.approvers.is_empty() && verdict.requirements.iter().all(is_met);
    let is_granted = || call.grant.is_some() && call.grant == grant(thread, call, tool, &verdict, context);
    let needs_yes = verdict.effect == RuleEffect::Ask
        || call.is_gated()
        || call.is_distrusted(tool)
        || repeats_lost_call(thread, call, tool, context);
    (needs_yes && !is_approved && !is_granted()).then_some(Obstacle::Unapproved(verdict))
}

/// Whether the model makes a call again although it may have run, and the operator has not said what follows a loss.
fn repeats_lost_call(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> bool {
    let since = thread.root().last_user_message();
    let before =
        &thread.calls[..thread.calls.partition_point(|_, other| other.proposed_at < call.proposed_at)];
    let mut recent = before.values().rev().take_while(|earlier| earlier.proposed_at > since);
    let is_lost = |earlier: &Call| matches!(earlier.outcome(), Some(Outcome::Unknown { .. }));
    call.is_outbound()
        && recent.any(|earlier| {
            is_lost(earlier) && earlier.name == call.name && earlier.made.arguments == call.made.arguments
        })
        && context.policy.options(tool).is_none_or(|options| options.on_unknown.is_none())
}

impl Obstacle {
    /// The record that settles the call, excuses it or holds it. `changed` is its tool, if that is new.
    pub(super) fn resolve(
        self,
        thread: &Thread,
        call: &Call,
        tool: &Tool,
        changed: Option<Arc<Tool>>,
        context: &mut Context<'_>,
    ) -> Event {
        let verdict = match self {
            Self::Forbidden(rule) => return settle(call, Outcome::Forbidden { rule }),
            Self::Unapproved(verdict) => verdict,
        };
        if let Some(hold) =
            grant(thread, call, tool, &verdict, context).filter(|_| !call.is_gated() && changed.is_none())
        {
            return Event::GrantUsed { hold, call: call.id() };
        }
        let reason = match (&changed, call.approvers.is_empty()) {
            (Some(_), _) => Some("the tool's server or schema has changed since the call was made".into()),
            (None, false) => {
                Some("the call was approved, but as it now stands it needs other approvers".into())
            }
            (None, true) if repeats_lost_call(thread, call, tool, context) => {
                Some("the same call was made before, and may have run".into())
            }
            (None, true) => verdict.problem,
        };
        let (server, warning) = context.policy.label_warning(tool).unzip();
        let warnings = warning.into_iter().chain(like_call_warning(thread, context.now));
        let reason =
            reason.into_iter().chain(warnings).reduce(|reason, warning| format!("{reason}, and {warning}"));
        let server = server.flatten().cloned();
        let deadline = verdict.expires_after.map(|limit| context.now.after(limit));
        let rule = verdict.rule.filter(|_| verdict.effect == RuleEffect::Ask);
        let terms = Terms { requirements: verdict.requirements, deadline };
        hold_call(thread, call, Subject::Approval { rule, changed, server, reason }, terms, context)
    }
}

/// An outside call has no key by which a retry could be told from a wish to do the same again. A person must.
fn like_call_warning(thread: &Thread, now: Timestamp) -> Option<String> {
    let CallMatching::Like(likeness) = &thread.outside_call()?.origin.matching else { return None };
    let EarlierCall { id, at, has_run } = likeness.earlier?;
    let age = match now.0.saturating_sub(at.0) / 60_000 {
        ..2 => "just".into(),
        minutes @ 2..120 => format!("{minutes} minutes"),
        minutes @ 120..2880 => format!("{} hours", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    };
    let ran = if has_run { "ran" } else { "may have run" };
    Some(format!("a like call {ran} {age} before this one ({id}), so approving would repeat it"))
}

/// Whoever had to approve a call must also say what follows the loss of its result. That never expires.
pub(super) fn terms_after_loss(thread: &Thread, call: &Call, context: &Context<'_>) -> Terms {
    let approval = call.approval.and_then(|hold| thread.hold(hold));
    let mut requirements = approval.map(|(hold, _)| hold.terms.requirements.clone()).unwrap_or_default();
    if let Some(tool) = call.tool(context.definitions) {
        let verdict = context.policy.verdict(&rule_input(thread, call, tool, context));
        Requirement::merge(&mut requirements, verdict.requirements);
    }
    Terms { requirements, deadline: None }
}

/// What remembering the approval of a hold would cover, if it can be remembered.
///
/// An edit that takes the call to another rule is no yes to the calls of this one.
pub(super) fn rememberable(
    thread: &Thread,
    hold: &Hold,
    call: &Call,
    edit: Option<&Arguments>,
    context: &Context<'_>,
) -> Option<Digest> {
    let tool = call.tool(context.definitions).filter(|_| hold.can_be_remembered())?;
    let input = rule_input(thread, call, tool, context);
    let scope_of = |arguments| scope(tool, &context.policy.verdict(&RuleInput { arguments, ..input }));
    scope_of(input.arguments).filter(|&asked| edit.is_none_or(|edit| scope_of(edit) == Some(asked)))
}

fn grant(
    thread: &Thread,
    call: &Call,
    tool: &Tool,
    verdict: &Verdict,
    context: &Context<'_>,
) -> Option<HoldId> {
    // The commits that may be lost may have revoked it.
    if thread.grants().is_empty() || call.is_distrusted(tool) || context.continuity.doubt.is_some() {
        return None;
    }
    let scope = scope(tool, verdict).filter(|_| !repeats_lost_call(thread, call, tool, context))?;
    thread.grants().iter().find(|grant| grant.scope == scope).map(|grant| grant.hold)
}

/// A yes to small payments says nothing of those that another rule holds, or of a tool that has changed.
fn scope(tool: &Tool, verdict: &Verdict) -> Option<Digest> {
    let (Tool { label, host, spec, .. }, Verdict { rule, looser_rules, .. }) = (tool, verdict);
    let covered = || json!([label, host, spec.name, spec.schema.digest(), rule, looser_rules]);
    (verdict.requirements.is_empty() && verdict.problem.is_none()).then(|| Digest::of_json(covered()))
}

pub(super) fn check_arguments(call: &Call, tool: &Tool) -> Result<(), String> {
    let checked = tool.spec.schema.check(&Value::Object(call.arguments().clone()));
    checked.map_err(|problem| format!("its arguments do not fit the tool's schema ({problem})"))
}
