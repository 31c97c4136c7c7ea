//! Counts a replay's verdicts, in memory that does not grow with the number of calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdpoint_core::{RuleEffect, Verdict};

use super::past_call::{PastCall, PastEntry};
use super::report::{AlwaysApproved, Change, Example, Outcome, ReplayReport, Was, abridge};
use crate::services::check::effect_name;
use crate::views::Time;

const MAX_DENIED_EXAMPLES: usize = 100;

/// Callers choose the names of tools, so there may be any number.
const MAX_GROUPS: usize = 500;
const MAX_HELD_TOOLS: usize = 10_000;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) report: ReplayReport,
    outcomes: BTreeMap<Was, Outcome>,
    changes: BTreeMap<(RuleEffect, Was, String, Option<String>), Change>,
    /// The approvals under each rule, or of each tool without one. It is `None` once a hold has ended otherwise.
    approvals: BTreeMap<(Option<String>, Option<String>), Option<u64>>,
}

impl Tally {
    pub(super) fn count_hold(&mut self, entry: &PastEntry, was: Was) {
        let key = (entry.rule.clone(), entry.tool.clone().filter(|_| entry.rule.is_none()));
        if entry.rule.is_some() || self.approvals.len() < MAX_HELD_TOOLS || self.approvals.contains_key(&key)
        {
            let approvals = self.approvals.entry(key).or_insert(Some(0));
            // An erased approval may have been an edit, so it is no evidence either way.
            *approvals =
                approvals.filter(|_| was == Was::Approved).map(|count| count + u64::from(!entry.erased));
        }
    }

    pub(super) fn count_call(&mut self, call: &PastCall, verdict: &Verdict) {
        let (was, effect, report) = (call.was, verdict.effect, &mut self.report);
        report.calls += 1;
        let outcome = self.outcomes.entry(was).or_insert(Outcome { was, allow: 0, ask: 0, deny: 0 });
        match effect {
            RuleEffect::Allow => outcome.allow += 1,
            RuleEffect::Ask => outcome.ask += 1,
            RuleEffect::Deny => outcome.deny += 1,
        }
        if effect == effect_then(was) {
            return;
        }
        if (was, effect) == (Was::Denied, RuleEffect::Allow) {
            report.denied_now_allowed += 1;
            if report.denied_examples.len() < MAX_DENIED_EXAMPLES {
                report.denied_examples.push(example(call, verdict));
            }
        }
        let (tool, rule) = (tool_name(call), verdict.rule.clone());
        let key = (effect, was, tool.clone(), rule.clone());
        if self.changes.len() >= MAX_GROUPS && !self.changes.contains_key(&key) {
            report.changes_not_listed += 1;
            return;
        }
        let first = || Change {
            was,
            effect: effect_name(effect),
            tool,
            rule,
            calls: 0,
            example: example(call, verdict),
        };
        self.changes.entry(key).or_insert_with(first).calls += 1;
    }

    pub(super) fn finish(mut self) -> ReplayReport {
        let approved = self.approvals.into_iter().filter_map(|((rule, tool), holds)| {
            Some(AlwaysApproved { rule, tool, holds: holds.filter(|holds| *holds > 0)? })
        });
        let mut always_approved: Vec<_> = approved.collect();
        always_approved.sort_by_key(|rule| Reverse(rule.holds));
        always_approved.truncate(MAX_GROUPS);
        self.report.denied_examples.sort_by(|one, other| one.at.cmp(&other.at));
        ReplayReport {
            outcomes: self.outcomes.into_values().collect(),
            changes: self.changes.into_values().collect(),
            always_approved,
            ..self.report
        }
    }
}

fn effect_then(was: Was) -> RuleEffect {
    match was {
        Was::Allowed => RuleEffect::Allow,
        Was::Refused => RuleEffect::Deny,
        Was::Denied | Was::Edited | Was::Unanswered | Was::Approved | Was::Granted => RuleEffect::Ask,
    }
}

fn example(call: &PastCall, verdict: &Verdict) -> Example {
    Example {
        call_id: call.id.clone(),
        at: Time::of(call.time).to_string(),
        tool: tool_name(call),
        arguments: abridge(&serde_json::to_string(&call.arguments).expect("it has only string keys")),
        decided_by: call.decided_by.clone(),
        rule: verdict.rule.clone(),
        problem: verdict.problem.as_deref().map(abridge),
    }
}

fn tool_name(call: &PastCall) -> String {
    abridge(&format!("{}/{}", call.tool.label, call.tool.name))
}
