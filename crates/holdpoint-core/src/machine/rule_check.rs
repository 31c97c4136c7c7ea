//! Checks a call against the current rules, and against the approvals that it has.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::call_events::{hold_call, settle};
use super::context::Context;
use super::{grants, previews};
use crate::base::Timestamp;
use crate::definition::{Requirement, Tool};
use crate::policy::{RuleEffect, Verdict};
use crate::record::{Author, CallMatching, Channel, Charge, EarlierCall, Event, Outcome, Subject, Terms};
use crate::state::{Call, Grant, Thread};

/// A call that goes out later than this after its reservation renews it, so that it counts from when it runs.
/// Calls that had waited out a budget's window could otherwise all run at once.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(1);

/// Nothing stands between a call and its tool.
#[derive(Default)]
pub(super) struct Clearance {
    /// The rule that allows it, if it needed no yes.
    pub(super) rule: Option<String>,
    /// The record that must come first, if it has yet to take from a budget.
    pub(super) reservation: Option<Event>,
}

/// What stands between a call and its tool.
pub(super) enum Obstacle {
    /// A rule denies it.
    Forbidden(Option<String>),
    /// It lacks the yes that this verdict asks for.
    Unapproved(Box<Verdict>),
    /// The yes that it has was given to something else, as this says.
    Outdated(Box<Verdict>, &'static str),
}

/// The record that brings a call's bound arguments up to date, if they are not.
pub(super) fn bind(thread: &Thread, call: &Call, tool: &Tool, context: &Context<'_>) -> Option<Event> {
    match context.policy.bindings(&context.rule_input(thread, call, tool), call.id()) {
        Ok(values) if values.is_empty() || call.bound.as_deref() == Some(&values) => None,
        Ok(values) => Some(Event::CallBound { call: call.id(), values: Arc::new(values) }),
        Err(cause) => Some(settle(call, Outcome::NotRun { cause })),
    }
}

pub(super) fn check(
    thread: &Thread,
    call: &Call,
    tool: &Tool,
    context: &Context<'_>,
) -> Result<Clearance, Obstacle> {
    let input = context.rule_input(thread, call, tool);
    let requesters = call.caller.requesters(&thread.header().owner);
    let is_met = |requirement: &Requirement| {
        call.escalated(requirement).shortfall(call.approvers.iter(), &requesters) == 0
    };
    let is_from_slack = |by: &Author| by.via == Channel::Slack;
    let is_approved = |verdict: &Verdict| {
        !call.approvers.is_empty()
            && verdict.effect != RuleEffect::Deny
            && verdict.requirements.iter().all(is_met)
            && !(verdict.slack == Some(false) && call.approvers.iter().any(is_from_slack))
    };
    // A yes that would do with every budget spent takes from none.
    if !call.approvers.is_empty() && is_approved(&context.policy.verdict_given(&input, &|_| false)) {
        return Ok(Clearance::default());
    }
    let verdict = context.policy.verdict_given(&input, &|charge| has_room(call, charge, context));
    if verdict.effect == RuleEffect::Deny {
        return Err(Obstacle::Forbidden(verdict.rule));
    }
    let is_granted = || call.grant.is_some() && grant(thread, call, tool, &verdict, context).is_some();
    let needs_yes = verdict.effect == RuleEffect::Ask
        || call.is_gated()
        || call.is_distrusted(tool)
        || repeats_lost_call(thread, call, tool, context);
    if needs_yes && !is_approved(&verdict) && !is_granted() {
        return Err(Obstacle::Unapproved(verdict.into()));
    }
    let Verdict { rule, charges, .. } = verdict;
    let must_reserve = !charges.iter().all(|charge| has_reserved(call, charge, context.now));
    Ok(Clearance {
        rule: rule.filter(|_| !needs_yes),
        reservation: must_reserve.then(|| Event::BudgetReserved { call: call.id(), charges }),
    })
}

fn has_room(call: &Call, charge: &Charge, context: &Context<'_>) -> bool {
    has_reserved(call, charge, context.now)
        || (context.continuity.why_budgets_wait(charge.per, context.now).is_none()
            && context.controls.left_for(charge).is_none_or(|left| charge.amount <= left))
}

fn has_reserved(call: &Call, charge: &Charge, now: Timestamp) -> bool {
    call.reservation.as_ref().is_some_and(|reservation| {
        let is_fresh = now < reservation.at.after(RESERVATION_LIFETIME);
        reservation.charges.contains(charge) && (is_fresh || call.may_have_acted())
    })
}

/// Why no rule allowed a call that one might have.
fn explain(verdict: &Verdict, context: &Context<'_>) -> Option<String> {
    let problem = verdict.problem.as_ref()?;
    let detail = verdict.refused_charge.as_ref().and_then(|charge| {
        let cause = context.continuity.why_budgets_wait(charge.per, context.now);
        let left = || Some(format!(", with {} left", context.controls.left_for(charge)?.normalize()));
        cause.map(|cause| format!("; it counts as spent because {cause}")).or_else(left)
    });
    Some(format!("{problem}{}", detail.unwrap_or_default()))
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
        let (verdict, outdated) = match self {
            Self::Forbidden(rule) => return settle(call, Outcome::Forbidden { rule }),
            Self::Unapproved(verdict) => (*verdict, None),
            Self::Outdated(verdict, reason) => (*verdict, Some(reason)),
        };
        if let Some(grant) =
            grant(thread, call, tool, &verdict, context).filter(|_| !call.is_gated() && changed.is_none())
        {
            return Event::GrantUsed {
                hold: grant.hold,
                call: call.id(),
                rule: verdict.rule,
                by: grant.by.clone(),
            };
        }
        // Its grant was given on the same preview as its approval.
        if let Some(grant) =
            thread.grants().iter().find(|grant| outdated.is_some() && Some(grant.hold) == call.approval)
        {
            return Event::GrantVoided { hold: grant.hold };
        }
        if let Some(preview) = previews::before_hold(call, tool, context) {
            return preview;
        }
        let reason = match (&changed, call.approvers.is_empty()) {
            _ if outdated.is_some() => outdated.map(String::from),
            (Some(_), _) => Some("the tool's server or schema has changed since the call was made".into()),
            (None, false) => {
                Some("the call was approved, but as it now stands it needs other approvers".into())
            }
            (None, true) if repeats_lost_call(thread, call, tool, context) => {
                Some("the same call was made before, and may have run".into())
            }
            (None, true) => explain(&verdict, context),
        };
        let (server, warning) = context.policy.label_warning(tool).unzip();
        let warnings = warning.into_iter().chain(like_call_warning(thread, context.now));
        let reason =
            reason.into_iter().chain(warnings).reduce(|reason, warning| format!("{reason}, and {warning}"));
        let server = server.flatten().cloned();
        let deadline = verdict.expires_after.map(|limit| context.now.after(limit));
        let grant = grants::offer(tool, &verdict);
        let rule = verdict.rule.filter(|_| verdict.effect == RuleEffect::Ask);
        let (reminder, slack) =
            (verdict.remind_after.map(|wait| context.now.after(wait)), verdict.slack == Some(true));
        // A substitute for a workflow's question would be its answer.
        let (mut requirements, review) =
            (verdict.requirements, call.review_terms(thread, context.definitions));
        Requirement::merge(
            &mut requirements,
            review.and_then(|terms| terms.requirement.unless_met_by_anyone()),
        );
        let terms = Terms { requirements, deadline, grant, reminder, slack, is_single: grant.is_none() };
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
    let mut reminder = None;
    if let Some(tool) = call.tool(context.definitions) {
        let verdict = context.policy.verdict(&context.rule_input(thread, call, tool));
        Requirement::merge(
            &mut requirements,
            verdict.requirements.iter().map(|each| call.escalated(each).clone()),
        );
        reminder = verdict.remind_after.map(|wait| context.now.after(wait));
    }
    Terms { requirements, reminder, ..Terms::default() }
}

fn grant<'a>(
    thread: &'a Thread,
    call: &Call,
    tool: &Tool,
    verdict: &Verdict,
    context: &'a Context<'_>,
) -> Option<&'a Grant> {
    let found = grants::find(thread, call, &context.rule_input(thread, call, tool), verdict, context);
    found.filter(|_| !repeats_lost_call(thread, call, tool, context))
}

pub(super) fn check_arguments(call: &Call, tool: &Tool) -> Result<(), String> {
    let checked = tool.spec.schema.check(&Value::Object(call.arguments().clone()));
    checked.map_err(|problem| format!("its arguments do not fit the tool's schema ({problem})"))
}
