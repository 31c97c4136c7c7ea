//! Makes grants, and finds the one that covers a call.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::context::Context;
use crate::base::{Digest, HoldId, spell_duration};
use crate::definition::{Requirement, Tool};
use crate::policy::{RuleInput, Verdict};
use crate::record::{
    Audience, Author, Coverage, Decision, Event, GrantBounds, GrantOffer, GrantRequest, GrantScope, Subject,
};
use crate::refusal::Refusal;
use crate::state::{Call, Grant, Hold, Thread};

/// Where the rule does not say.
const MAX_DURATION: Duration = Duration::from_hours(7 * 24);

/// The grant that a verdict allows. None reaches past a budget, or a rule that could not be evaluated.
///
/// A yes to small payments says nothing of those that another rule holds, or of a tool that has changed.
pub(super) fn offer(tool: &Tool, verdict: &Verdict) -> Option<GrantOffer> {
    let (Tool { label, host, spec, .. }, Verdict { rule, looser_rules, .. }) = (tool, verdict);
    let max = verdict.max_grant.unwrap_or(MAX_DURATION);
    let scope = || Digest::of_json(json!([label, host, spec.name, spec.schema.digest(), rule, looser_rules]));
    (!max.is_zero() && verdict.problem.is_none() && verdict.charges.is_empty())
        .then(|| GrantOffer { scope: scope(), max })
}

/// The record of the grant that an approval asks for. `input` is the hold's call.
pub(super) fn make(
    thread: &Thread,
    (hold, call): (&Hold, &Call),
    (decision, by): (&Decision, &Author),
    input: RuleInput<'_>,
    context: &Context<'_>,
) -> Result<Event, Refusal> {
    let Decision::Approve { grant: request, .. } = decision else { return Err(not_offered()) };
    let approved = RuleInput { arguments: decision.edit().unwrap_or(input.arguments), ..input };
    let verdict = context.policy.verdict(&input);
    // An edit that takes the call to another rule is no yes to the calls of this one.
    let offer = offer(input.tool, &verdict).filter(|&asked| {
        hold.is_approval()
            && !hold.terms.is_single
            && self::offer(input.tool, &context.policy.verdict(&approved)) == Some(asked)
            && verdict
                .requirements
                .iter()
                .all(|requirement| hold.terms.requirements.contains(call.escalated(requirement)))
    });
    let rules = context.policy.terms_of(verdict.rule.into_iter().chain(verdict.looser_rules).collect());
    let bindings = context.policy.binding_terms(input.tool);
    let Some(request) = request else {
        let GrantOffer { scope, .. } =
            offer.filter(|_| hold.can_be_remembered()).ok_or(Refusal::CannotRemember)?;
        let (audience, coverage) = (Audience::Thread, Coverage::All);
        let expires = verdict.max_grant.map(|max| context.now.after(max));
        let bounds = GrantBounds { rules, audience, coverage, cwd: None, bindings, expires, uses: None };
        return Ok(Event::GrantMade { hold: hold.id, scope, bounds: Some(Arc::new(bounds)) });
    };
    let offer = offer.ok_or_else(not_offered)?;
    let is_named = |each: &Requirement| each.counts(by, &[]);
    if hold.escalated_at.is_some()
        && !verdict.requirements.is_empty()
        && !verdict.requirements.iter().any(is_named)
    {
        return Err(Refusal::InvalidGrant(
            "an escalation lets you answer this call, but not later ones".into(),
        ));
    }
    if let Some(when) = &request.when {
        context.policy.meets_grant(&approved, when).map_err(Refusal::InvalidGrant)?;
    }
    let bounds = GrantBounds {
        rules,
        audience: audience(thread, call, request)?,
        coverage: request.coverage(&call.without_bound(approved.arguments)).map_err(Refusal::InvalidGrant)?,
        cwd: cwd(thread),
        bindings,
        expires: Some(context.now.after(within(duration(request, hold), offer.max)?)),
        uses: request.uses,
    };
    Ok(Event::GrantMade { hold: hold.id, scope: offer.scope, bounds: Some(Arc::new(bounds)) })
}

fn not_offered() -> Refusal {
    Refusal::InvalidGrant(
        "this approval can cover no later call. A rule that names approvers or a quorum allows that only with \
         `grants = { max = … }`. No grant reaches past a budget or a rule that failed to evaluate, and an edit \
         must stay under the same rule"
            .into(),
    )
}

pub(super) fn duration(request: &GrantRequest, hold: &Hold) -> Duration {
    request
        .duration
        .unwrap_or(hold.terms.grant.map_or(GrantOffer::DEFAULT_DURATION, GrantOffer::default_duration))
}

fn within(duration: Duration, max: Duration) -> Result<Duration, Refusal> {
    let too_long = || format!("a grant under this rule may last {} at most", spell_duration(max));
    if duration <= max { Ok(duration) } else { Err(Refusal::InvalidGrant(too_long())) }
}

fn audience(thread: &Thread, call: &Call, request: &GrantRequest) -> Result<Audience, Refusal> {
    match (request.scope, thread.outside_call()) {
        (GrantScope::Thread, None) => Ok(Audience::Thread),
        (GrantScope::Thread, Some(outside)) => Ok(Audience::Session(outside.origin.words.session.clone())),
        (GrantScope::Caller, _) if is_owners(thread, call) => Ok(Audience::Caller),
        (GrantScope::Caller, _) => Err(Refusal::InvalidGrant(
            "this call was made in someone else's thread, so its grant can cover only that thread".into(),
        )),
    }
}

/// A thread's owner may decide its holds, and must not thereby approve what a visitor does elsewhere.
fn is_owners(thread: &Thread, call: &Call) -> bool {
    call.caller.principal == thread.header().owner
}

/// The same command does something else in another folder.
fn cwd(thread: &Thread) -> Option<Digest> {
    Some(Digest::of_json(thread.outside_call()?.origin.words.context.get("cwd")?.clone()))
}

/// The records that end the grants whose rules have changed, so that none comes back with its rule.
pub(super) fn void_outdated(thread: &Thread, context: &Context<'_>) -> Vec<Event> {
    let is_outdated = |grant: &&Grant| {
        grant.is_valid(context.continuity, context.now)
            && grant.bounds.as_ref().is_some_and(|bounds| !context.policy.still_says(&bounds.rules))
    };
    thread.grants().iter().filter(is_outdated).map(|grant| Event::GrantVoided { hold: grant.hold }).collect()
}

/// The grant that the call has, if that still covers it, or else the oldest that could.
pub(super) fn find<'a>(
    thread: &'a Thread,
    call: &Call,
    input: &RuleInput<'_>,
    verdict: &Verdict,
    context: &'a Context<'_>,
) -> Option<&'a Grant> {
    let has_any = !thread.grants().is_empty() || !context.controls.grants.is_empty();
    // The commits that may be lost may have revoked it.
    if !has_any || call.is_distrusted(input.tool) || context.continuity.doubt.is_some() {
        return None;
    }
    let (scope, unbound) = (offer(input.tool, verdict)?.scope, call.without_bound(input.arguments));
    let (requesters, cwd) = (call.caller.requesters(&thread.header().owner), cwd(thread));
    let session = thread.outside_call().map(|outside| &outside.origin.words.session);
    let is_within = |bounds: &GrantBounds| {
        let is_for_it = match &bounds.audience {
            Audience::Thread => true,
            Audience::Session(named) => session == Some(named),
            Audience::Caller => is_owners(thread, call),
        };
        is_for_it
            && bounds.cwd == cwd
            && bounds.bindings == context.policy.binding_terms(input.tool)
            && context.policy.covers(&bounds.coverage, input, &unbound)
            && context.policy.still_says(&bounds.rules)
    };
    let own = thread.grants().iter().filter(|grant| !grant.is_shared());
    own.chain(context.controls.grants.get(&scope).into_iter().flatten()).find(|grant| {
        call.grant.map_or(grant.has_uses_left(), |hold| hold == grant.hold)
            && grant.scope == scope
            && grant.is_valid(context.continuity, context.now)
            && verdict.requirements.iter().all(|each| each.shortfall(grant.by.iter(), &requesters) == 0)
            && grant.bounds.as_deref().is_none_or(is_within)
    })
}

impl Thread {
    /// Says in a sentence which later calls this decision on a hold would cover, or why it can cover none.
    pub fn describe_grant(&self, id: HoldId, decision: &Decision) -> Result<String, Refusal> {
        let (hold, call) = self.hold(id).ok_or(Refusal::UnknownHold(id))?;
        let (Subject::Approval { rule, server, .. }, Decision::Approve { grant: request, .. }) =
            (&hold.subject, decision)
        else {
            return Err(not_offered());
        };
        let tool =
            format!("{}/{}", server.as_deref().or(call.server()).unwrap_or_default(), call.tool_name());
        let rule = rule.as_ref().map(|rule| format!(" under the rule `{rule}`")).unwrap_or_default();
        let Some(request) = request else {
            let limit = hold.terms.grant.map(|offer| offer.max).filter(|&max| max != MAX_DURATION);
            let time = limit.map(|max| format!(", for {}", spell_duration(max))).unwrap_or_default();
            return Ok(format!(
                "Any number of later calls to `{tool}`{rule} in this thread{time}, with any arguments."
            ));
        };
        if hold.terms.is_single {
            return Err(not_offered());
        }
        let duration =
            within(duration(request, hold), hold.terms.grant.map_or(MAX_DURATION, |offer| offer.max))?;
        let approved = call.without_bound(decision.edit().unwrap_or(hold.arguments(call)));
        request.coverage(&approved).map_err(Refusal::InvalidGrant)?;
        let count = match request.uses {
            None => "Any number of later calls".into(),
            Some(1) => "One later call".into(),
            Some(uses) => format!("Up to {uses} later calls"),
        };
        let owner = &self.header().owner;
        let place = match audience(self, call, request)? {
            Audience::Thread => "in this thread".into(),
            Audience::Session(Some(session)) => format!("by {owner} in the session {}", json!(session)),
            Audience::Session(None) => format!("by {owner} that name no session"),
            Audience::Caller => format!("by {owner} in any thread or session"),
        };
        let folder = self.outside_call().and_then(|outside| outside.origin.words.context.get("cwd"));
        let folder = folder.map(|folder| format!(", from the folder {folder}")).unwrap_or_default();
        let (time, arguments) = (spell_duration(duration), request.describe_coverage(&approved));
        let bound = call.bound.iter().flat_map(|bound| bound.keys());
        let bound: String =
            bound.map(|name| format!(" The operator fills in `{name}` for each call.")).collect();
        Ok(format!("{count} to `{tool}`{rule} {place}{folder}, for {time}, {arguments}.{bound}"))
    }
}
