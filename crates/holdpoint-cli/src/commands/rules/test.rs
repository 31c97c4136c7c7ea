//! `holdpoint rules test`.

use std::path::PathBuf;

use clap::Args;
use holdpoint_runtime::config::RuleCase;
use holdpoint_runtime::services::rules::{self, CaseResult};

use super::file::{RulesFile, refusal};
use crate::exit::{Result, Status};
use crate::output::Format;

#[derive(Args)]
pub(crate) struct Test {
    /// A TOML file of `[[cases]]`
    file: PathBuf,
    #[command(flatten)]
    rules: RulesFile,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(test: &Test) -> Result {
    let rules = test.rules.load()?;
    let report = rules::test(&rules, &RuleCase::load(&test.file, &rules).map_err(refusal)?);
    let miss = |case: &CaseResult| {
        let CaseResult { name, line, expected, found, .. } = case;
        let tried: String = case.explanation.iter().flat_map(|line| ["    ", line, "\n"]).collect();
        format!(
            "{}:{line}: `{name}` failed\n  expected: {expected}\n  found:    {found}\n{tried}\n",
            test.file.display()
        )
    };
    let misses: String = report.cases.iter().filter(|case| !case.passed).map(miss).collect();
    let shown =
        test.format.show(&report, format!("{misses}{} passed, {} failed", report.passed, report.failed));
    // A miss fails the command even if nobody reads what it prints.
    if report.failed > 0 { Ok(Status::Failed) } else { shown }
}
