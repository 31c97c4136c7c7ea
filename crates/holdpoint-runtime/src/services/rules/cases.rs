//! Compares the verdicts on a table of calls with those that are expected.

use std::collections::BTreeSet;

use holdpoint_core::{
    AGENTS_LABEL, BUILT_IN_LABEL, BuiltIn, CLIENT_LABEL, Charge, Digest, FUNCTIONS_LABEL, Host, RuleInput,
    Verdict,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::config::{ExpectedVerdict, RuleCase, RuleSet, printable};
use crate::services::check::{describe, effect_name, imagined_tool, trace};

/// What came of a table of cases.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct TestReport {
    pub passed: usize,
    pub failed: usize,
    /// In the order of the file.
    pub cases: Vec<CaseResult>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CaseResult {
    /// Its `name`, or else its tool.
    pub name: String,
    /// Where it begins in the file of cases.
    pub line: usize,
    pub passed: bool,
    pub expected: String,
    /// The verdict, with the rule that gave it.
    pub found: String,
    /// For a case that failed, a line for each rule that was tried.
    pub explanation: Vec<String>,
}

/// No server is asked for its tools, so the arguments meet no schema.
pub fn test(rules: &RuleSet, cases: &[RuleCase]) -> TestReport {
    cases.iter().map(|case| run(rules, case)).collect()
}

impl FromIterator<CaseResult> for TestReport {
    fn from_iter<I: IntoIterator<Item = CaseResult>>(results: I) -> Self {
        let cases = Vec::from_iter(results);
        let passed = cases.iter().filter(|case| case.passed).count();
        Self { passed, failed: cases.len() - passed, cases }
    }
}

pub(super) fn run(rules: &RuleSet, case: &RuleCase) -> CaseResult {
    let host = match case.server.as_str() {
        CLIENT_LABEL => Host::Client,
        FUNCTIONS_LABEL => Host::Function,
        AGENTS_LABEL | BUILT_IN_LABEL => Host::BuiltIn(BuiltIn::Ask),
        // A caller's own tool gets the verdicts of a server that is not trusted.
        _ => Host::Configured { identity: Digest::of_bytes(&[]) },
    };
    let RuleCase { arguments, agent, caller, tenant, now, .. } = case;
    let tool = &imagined_tool(&case.server, &case.tool, host, Some(case.annotations.clone()));
    let has_room = |charge: &Charge| match case.spent.get(&charge.budget) {
        Some(spent) => spent.is_some_and(|spent| spent + charge.amount <= charge.max),
        None => true,
    };
    let input = RuleInput { tool, arguments, agent, caller, tenant, now: *now };
    let (passed, found, explanation) = match trace(rules, input, &has_room) {
        Ok((lines, verdict)) => (meets(&verdict, &case.expected), describe(&verdict), lines),
        Err(problem) => (false, format!("no verdict, because {problem}"), Vec::new()),
    };
    CaseResult {
        name: printable(&case.name),
        line: case.line,
        passed,
        expected: printable(&spell(&case.expected)),
        found: printable(&found),
        explanation: if passed { Vec::new() } else { explanation },
    }
}

fn meets(verdict: &Verdict, expected: &ExpectedVerdict) -> bool {
    let requirements = &verdict.requirements;
    let approvers: BTreeSet<_> =
        requirements.iter().flat_map(|each| &each.approvers).map(ToString::to_string).collect();
    let quorum = requirements.iter().map(|each| each.quorum).max().unwrap_or(1);
    verdict.effect == expected.effect
        && expected.rule.as_ref().is_none_or(|rule| *rule == verdict.rule)
        && expected.quorum.is_none_or(|expected| expected == quorum)
        && expected
            .approvers
            .as_ref()
            .is_none_or(|list| approvers == list.iter().map(ToString::to_string).collect())
}

fn spell(expected: &ExpectedVerdict) -> String {
    let rule = expected.rule.as_ref().map(|rule| match rule {
        Some(rule) => format!("by rule `{rule}`"),
        None => "by default".into(),
    });
    let approvers = expected.approvers.as_ref().map(|list| match &list[..] {
        [] => "for anyone".into(),
        list => format!("for {}", list.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")),
    });
    let quorum = expected.quorum.map(|quorum| format!("with a quorum of {quorum}"));
    let parts = [Some(effect_name(expected.effect).to_owned()), rule, approvers, quorum];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
