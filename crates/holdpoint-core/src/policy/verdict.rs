//! The verdict that the rules give on a call.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::input::RuleInput;
use super::rules::{Policy, Rule, RuleEffect};
use crate::base::{Digest, Expression};
use crate::definition::{Host, Requirement, Tool};
use crate::record::Charge;

/// Whether a budget has room for a charge.
type HasRoom<'a> = &'a dyn Fn(&Charge) -> bool;

/// What the policy says of one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The effect.
    pub effect: RuleEffect,
    /// The [label](Rule::label) of the rule that gave it.
    pub rule: Option<String>,
    /// The labels of the looser rules that also had a say.
    pub looser_rules: BTreeSet<String>,
    /// Who must agree. There are several only where several rules had a say.
    pub requirements: Vec<Requirement>,
    /// How long they have.
    pub expires_after: Option<Duration>,
    /// When they are reminded.
    pub remind_after: Option<Duration>,
    /// Whether they may answer from Slack, if any rule says to ask. Every such rule must allow it.
    pub slack: Option<bool>,
    /// For how long an approval may cover later calls, if a rule limits that.
    pub max_grant: Option<Duration>,
    /// Why a rule that might have allowed the call did not: it could not be evaluated, or its budget is spent.
    pub problem: Option<String>,
    /// What the call takes from budgets if it runs.
    pub charges: Vec<Charge>,
    /// The charge for which there was no room, if that is the problem.
    pub refused_charge: Option<Charge>,
    /// Whether a budget had no room for the call, or could not count it.
    is_unbudgeted: bool,
}

impl Policy {
    /// The verdict on a call while every budget is untouched.
    pub fn verdict(&self, input: &RuleInput<'_>) -> Verdict {
        self.verdict_given(input, &|_| true)
    }

    /// Judges a call by its tool's server and own name, never by the alias.
    pub fn verdict_given(&self, input: &RuleInput<'_>, has_room: HasRoom<'_>) -> Verdict {
        let tool = input.tool;
        if let Host::BuiltIn(_) | Host::Function = tool.host {
            // These are parts of a definition, which a rule for all servers is not meant to take apart.
            let rules = self.rules_for(&tool.label, tool).filter(|rule| rule.tool.names_server(&tool.label));
            return self.evaluate(rules, input, RuleEffect::Allow, has_room);
        }
        let unmatched = match tool.host {
            Host::Configured { .. } | Host::Caller => RuleEffect::Ask,
            // A request that brings a server says itself which of its calls need approval.
            Host::Requested { .. } | Host::Client | Host::BuiltIn(_) | Host::Function => RuleEffect::Allow,
        };
        let by_label = self.evaluate(self.rules_for(&tool.label, tool), input, unmatched, has_room);
        if tool.host == Host::Client {
            // A client runs its own functions, so a hold could not stop one.
            return match by_label.effect {
                RuleEffect::Ask if by_label.is_unbudgeted => Verdict { effect: RuleEffect::Deny, ..by_label },
                RuleEffect::Ask => Verdict::without_rule(RuleEffect::Allow),
                RuleEffect::Allow | RuleEffect::Deny => by_label,
            };
        }
        let by_address = self.servers_at(&tool.host).map(|(name, _)| self.evaluate_as(name, input, has_room));
        let by_request = tool.require_approval.then(|| Verdict::without_rule(RuleEffect::Ask));
        // In a tie the first is named, and a request chooses its label.
        by_address
            .chain([by_label])
            .chain(by_request)
            .fold(Verdict::without_rule(RuleEffect::Allow), Verdict::and)
    }

    /// Evaluates a call to a server that a request named as one to this configured server.
    ///
    /// An address is matched loosely, so the annotations may be genuine or not. Both ways count.
    fn evaluate_as(&self, server: &str, input: &RuleInput<'_>, has_room: HasRoom<'_>) -> Verdict {
        let verdicts =
            [input.tool.host.clone(), Host::Configured { identity: Digest::of_bytes(&[]) }].map(|host| {
                let tool = &Tool { label: server.into(), host, ..input.tool.clone() };
                self.evaluate(
                    self.rules_for(server, tool),
                    &RuleInput { tool, ..*input },
                    RuleEffect::Ask,
                    has_room,
                )
            });
        let [doubting, trusting] = verdicts;
        doubting.and(trusting)
    }

    /// Whether a call meets a rule's condition.
    pub fn meets(&self, input: &RuleInput<'_>, rule: &Rule) -> Result<bool, String> {
        rule.when.as_ref().map_or(Ok(true), |when| when.truth(&self.value_of(input, when)?))
    }

    /// The value of an expression that reads [`Rule::VARIABLES`].
    pub(super) fn value_of(&self, input: &RuleInput<'_>, expression: &Expression) -> Result<Value, String> {
        // An address is matched loosely, which may add rules but must not lend trust.
        let is_trusted = matches!(input.tool.host, Host::Configured { .. })
            && self.servers.get(&input.tool.label).is_some_and(|server| server.is_trusted);
        input.evaluate(expression, is_trusted)
    }

    /// A rule that fails to evaluate may have matched or not, so both it and the next have their say.
    fn evaluate<'a>(
        &self,
        rules: impl Iterator<Item = &'a Rule>,
        input: &RuleInput<'_>,
        otherwise: RuleEffect,
        has_room: HasRoom<'_>,
    ) -> Verdict {
        let mut verdict = Verdict::without_rule(RuleEffect::Allow);
        for rule in rules {
            match self.meets(input, rule) {
                Ok(false) => {}
                Ok(true) => {
                    let matched = self.apply(rule, input, has_room);
                    let is_final = !matched.is_unbudgeted;
                    verdict = verdict.and(matched);
                    if is_final {
                        return verdict;
                    }
                }
                Err(problem) => {
                    let effect = rule.effect.max(RuleEffect::Ask);
                    verdict = verdict.and(Verdict { effect, problem: Some(problem), ..Verdict::of(rule) });
                }
            }
        }
        verdict.and(Verdict::without_rule(otherwise))
    }

    /// What a rule says of a call that it matches.
    fn apply(&self, rule: &Rule, input: &RuleInput<'_>, has_room: HasRoom<'_>) -> Verdict {
        let Some(budget) = &rule.budget else { return Verdict::of(rule) };
        let (problem, refused_charge) = match budget.charge(rule.label(), |part| self.value_of(input, part)) {
            Ok(charge) if charge.amount <= charge.max && has_room(&charge) => {
                return Verdict { charges: vec![charge], ..Verdict::of(rule) };
            }
            Ok(charge) => (charge.refusal(), Some(charge)),
            Err(problem) => (problem, None),
        };
        Verdict {
            problem: Some(problem),
            refused_charge,
            is_unbudgeted: true,
            ..Verdict::without_rule(RuleEffect::Ask)
        }
    }
}

impl Verdict {
    fn without_rule(effect: RuleEffect) -> Self {
        Self {
            effect,
            rule: None,
            looser_rules: BTreeSet::new(),
            requirements: Vec::new(),
            expires_after: None,
            remind_after: None,
            slack: None,
            max_grant: None,
            problem: None,
            charges: Vec::new(),
            refused_charge: None,
            is_unbudgeted: false,
        }
    }

    fn of(rule: &Rule) -> Self {
        let requirements = rule.requirement.unless_met_by_anyone();
        // A rule that says who must agree allows grants only where it says so.
        let max_grant = rule.max_grant.or(requirements.is_some().then_some(Duration::ZERO));
        Self {
            rule: Some(rule.label()),
            requirements: requirements.into_iter().collect(),
            expires_after: rule.expires_after,
            remind_after: rule.remind_after,
            slack: (rule.effect == RuleEffect::Ask).then_some(rule.slack),
            max_grant,
            ..Self::without_rule(rule.effect)
        }
    }

    /// All that either demands, under the name of the stricter.
    fn and(self, other: Self) -> Self {
        let strictness =
            |verdict: &Self| (verdict.effect, !verdict.requirements.is_empty(), verdict.rule.is_some());
        let (mut strict, loose) =
            if strictness(&other) > strictness(&self) { (other, self) } else { (self, other) };
        Requirement::merge(&mut strict.requirements, loose.requirements);
        strict.expires_after = strict.expires_after.into_iter().chain(loose.expires_after).min();
        strict.remind_after = strict.remind_after.into_iter().chain(loose.remind_after).min();
        strict.slack = strict.slack.into_iter().chain(loose.slack).min();
        strict.looser_rules.extend(loose.rule.into_iter().chain(loose.looser_rules));
        strict.max_grant = strict.max_grant.into_iter().chain(loose.max_grant).min();
        if strict.problem.is_none() {
            (strict.problem, strict.refused_charge) = (loose.problem, loose.refused_charge);
        }
        strict.is_unbudgeted |= loose.is_unbudgeted;
        for charge in loose.charges {
            if !strict.charges.contains(&charge) {
                strict.charges.push(charge);
            }
        }
        strict
    }
}
