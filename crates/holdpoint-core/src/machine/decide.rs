//! The one check that every decision passes, whichever protocol brought it.

use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::grants;
use crate::base::HoldId;
use crate::model::Arguments;
use crate::policy::{RuleEffect, RuleInput};
use crate::record::{Author, Channel, Decision, Event, GrantRequest, Subject};
use crate::refusal::Refusal;
use crate::state::{Call, Hold, HoldStatus, Thread};

/// Gives the events to record, which are none if the decision only repeats a recorded one.
pub(super) fn check(
    thread: &Thread,
    id: HoldId,
    (decision, reason): (&Decision, &Option<String>),
    by: &Author,
    context: &Context<'_>,
) -> Result<Vec<Event>, Refusal> {
    let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
    let allowed = hold.subject.actions();
    if !allowed.contains(&decision.action()) {
        return Err(Refusal::WrongAction { hold: id, kind: hold.subject.kind(), allowed });
    }
    if by.via == Channel::Slack && !hold.terms.slack {
        return Err(Refusal::NotEntitled {
            hold: id,
            needs: "an answer from outside Slack, since its rule lacks `slack = true`".into(),
        });
    }
    let is_blind = matches!(decision, Decision::Approve { arguments: None, .. });
    let decision = normalise(hold, call, decision);
    // An approval that spells out the original arguments does not agree with an edit.
    let repeats =
        |recorded: &Decision| decision.repeats(recorded) && (is_blind || decision.edit() == recorded.edit());
    match (hold.status(), hold.decision()) {
        (_, Some(recorded)) if repeats(recorded) => return Ok(Vec::new()),
        (_, Some(recorded)) => return Err(Refusal::AlreadyDecided { hold: id, decision: recorded.clone() }),
        _ if hold.is_rewound => {
            let successor = thread.open_hold(call).map(|hold| hold.id);
            return Err(Refusal::HoldRewound { hold: id, successor });
        }
        (HoldStatus::Cancelled, _) => return Err(Refusal::HoldCancelled(id)),
        _ if hold.resolution.is_some() || hold.is_overdue(context.now) => {
            return Err(Refusal::HoldExpired(id));
        }
        _ if matches!(decision, Decision::Deny { .. }) && hold.admits_denial(by) => {}
        _ if !hold.admits(by) => return Err(not_entitled(hold, hold.why_not_counted(by))),
        _ => {}
    }
    // A voter takes their grant back by spelling the arguments out without it.
    let repeats_vote = |voted: &Decision| repeats(voted) && (is_blind || decision.grant() == voted.grant());
    match hold.votes.first() {
        Some(_) if hold.own_vote(by).is_some_and(|vote| repeats_vote(&vote.decision)) => {
            return Ok(Vec::new());
        }
        // The voter may not have seen the edit, and may not mean to undo it either.
        Some(vote) if is_blind && vote.decision.edit().is_some() => {
            return Err(Refusal::EditPending { hold: id, by: vote.by.principal.clone() });
        }
        Some(vote) if vote.decision == decision => {
            if let Some(reason) = hold.why_not_counted(by) {
                return Err(not_entitled(hold, Some(reason)));
            }
        }
        _ => {}
    }
    check_content(thread, hold, call, &decision, context)?;
    let mut grant = None;
    if decision.makes_grant() {
        let tool = call.tool(context.definitions).ok_or(Refusal::UnknownCall(call.id()))?;
        let input = context.rule_input(thread, call, tool);
        grant = Some(grants::make(thread, (hold, call), (&decision, by), input, context)?);
    }
    let allies =
        hold.votes.iter().filter(|vote| vote.decision == decision && vote.by.principal != by.principal);
    let closes = matches!(decision, Decision::Deny { .. })
        || hold.shortfall(allies.map(|vote| &vote.by).chain([by])) == 0;
    let (hold, by, reason) = (id, by.clone(), reason.clone());
    let vote = if closes {
        Event::HoldDecided { hold, decision, by, reason }
    } else {
        Event::VoteCast { hold, decision, by, reason }
    };
    Ok([vote].into_iter().chain(grant.filter(|_| closes)).collect())
}

/// Fills in the bound arguments that an edit leaves out and a grant's duration, and drops an edit that changes nothing.
fn normalise(hold: &Hold, call: &Call, decision: &Decision) -> Decision {
    let Decision::Approve { arguments, remember, grant } = decision else { return decision.clone() };
    let arguments = arguments.as_deref().and_then(|given| {
        let mut arguments = given.clone();
        for (name, value) in call.bound.iter().flat_map(|bound| bound.iter()) {
            arguments.entry(name).or_insert_with(|| value.clone());
        }
        (arguments != *hold.arguments(call)).then(|| Arc::new(arguments))
    });
    let with_duration = |asked: &GrantRequest| {
        Arc::new(GrantRequest { duration: Some(grants::duration(asked, hold)), ..asked.clone() })
    };
    Decision::Approve { arguments, remember: *remember, grant: grant.as_deref().map(with_duration) }
}

fn not_entitled(hold: &Hold, reason: Option<String>) -> Refusal {
    let needs = hold.terms.requirements.iter().map(ToString::to_string).collect::<Vec<_>>().join(", and ");
    let reason = reason.map(|reason| format!("; {reason}")).unwrap_or_default();
    Refusal::NotEntitled { hold: hold.id, needs: needs + &reason }
}

fn check_content(
    thread: &Thread,
    hold: &Hold,
    call: &Call,
    decision: &Decision,
    context: &Context<'_>,
) -> Result<(), Refusal> {
    match (decision, &hold.subject) {
        (Decision::Approve { arguments: Some(_), .. }, Subject::PlanReview) => Err(Refusal::PlanEdited),
        (Decision::Approve { arguments: Some(arguments), .. }, _) => {
            check_edit(thread, call, arguments, context)
        }
        (Decision::Answer { value }, Subject::Question { schema, .. }) => {
            schema.check(value).map_err(Refusal::InvalidAnswer)
        }
        (Decision::Revise { feedback }, _) if feedback.trim().is_empty() => Err(Refusal::NoFeedback),
        _ => Ok(()),
    }
}

/// An edit that a stricter rule merely holds is taken. The gate then asks that rule's approvers.
fn check_edit(
    thread: &Thread,
    call: &Call,
    arguments: &Arguments,
    context: &Context<'_>,
) -> Result<(), Refusal> {
    // The server's state was made for the old arguments, and may well carry them.
    if call.input.is_some() {
        return Err(Refusal::EditedMidCall);
    }
    let mut bound = call.bound.iter().flat_map(|bound| bound.iter());
    if let Some((name, _)) = bound.find(|(name, value)| arguments.get(*name) != Some(value)) {
        return Err(Refusal::BoundEdited(name.clone()));
    }
    let tool = call.tool(context.definitions).ok_or(Refusal::UnknownCall(call.id()))?;
    tool.spec.schema.check(&Value::Object(arguments.clone())).map_err(Refusal::InvalidEdit)?;
    let input = RuleInput { arguments, ..context.rule_input(thread, call, tool) };
    let verdict = context.policy.verdict(&input);
    match verdict.effect {
        RuleEffect::Deny => Err(Refusal::ForbiddenEdit(verdict.rule.unwrap_or_default())),
        RuleEffect::Allow | RuleEffect::Ask => Ok(()),
    }
}
