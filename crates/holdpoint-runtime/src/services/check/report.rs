//! The outcome of a check, for a terminal and for a log.

use std::fmt;

use annotate_snippets::Level;
use holdpoint_core::RuleEffect;

use crate::config::{Diagnostic, printable};

pub(super) type Finding = (Severity, Diagnostic);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Severity {
    /// The configuration does not do what it says.
    Error,
    /// Something is amiss, perhaps only for now.
    Warning,
    /// Something could not be checked.
    Note,
}

/// What becomes of some or all of a tool's calls.
#[derive(Debug)]
pub(super) struct Treatment {
    pub(super) effect: RuleEffect,
    pub(super) reason: String,
}

pub(crate) fn effect_name(effect: RuleEffect) -> &'static str {
    match effect {
        RuleEffect::Allow => "allow",
        RuleEffect::Ask => "ask",
        RuleEffect::Deny => "deny",
    }
}

/// What a check of the configuration found.
///
/// It displays as each tool with its verdict, each finding with its line, and a summary. Whatever a
/// server wrote has its control characters escaped.
#[derive(Debug)]
#[must_use]
pub struct CheckReport {
    /// By `server/tool`.
    verdicts: Vec<(String, Vec<Treatment>)>,
    /// In the order of the file.
    findings: Vec<Finding>,
}

impl CheckReport {
    pub(super) fn new(verdicts: Vec<(String, Vec<Treatment>)>, findings: Vec<Finding>) -> Self {
        Self { verdicts, findings: Vec::new() }.with(findings)
    }

    pub(super) fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self.findings
            .sort_by_key(|(_, diagnostic)| diagnostic.location.as_ref().map(|location| location.line));
        self
    }

    /// Whether a rule, pattern or setting misses its tool. A server that is down is only a warning.
    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    /// Whether something else is amiss, such as an allowance with no lower bound, or a server that is down.
    pub fn has_warnings(&self) -> bool {
        self.count(Severity::Warning) > 0
    }

    /// Emits one `tracing` event for each finding.
    pub fn log(&self) {
        for (severity, diagnostic) in &self.findings {
            match severity {
                Severity::Error => tracing::error!("{diagnostic}"),
                Severity::Warning => tracing::warn!("{diagnostic}"),
                Severity::Note => tracing::info!("{diagnostic}"),
            }
        }
    }

    /// Each error and warning, on one line.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        let problems = self.findings.iter().filter(|(severity, _)| *severity != Severity::Note);
        problems.map(|(_, diagnostic)| diagnostic.to_string())
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.0 == severity).count()
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.verdicts.iter().map(|(tool, _)| printable(tool)).collect();
        // One absurd name should not push every other row off the screen.
        let width = tools.iter().map(|tool| tool.chars().count()).filter(|&width| width < 60).max();
        for (tool, (_, treatments)) in tools.iter().zip(&self.verdicts) {
            for (index, Treatment { effect, reason }) in treatments.iter().enumerate() {
                let (tool, effect) = (if index == 0 { tool } else { "" }, effect_name(*effect));
                writeln!(f, "{tool:width$}  {effect:5}  {}", printable(reason), width = width.unwrap_or(0))?;
            }
        }
        if !tools.is_empty() {
            writeln!(f)?;
        }
        for (severity, diagnostic) in &self.findings {
            let level = match severity {
                Severity::Error => Level::ERROR,
                Severity::Warning => Level::WARNING,
                Severity::Note => Level::NOTE,
            };
            writeln!(f, "{}\n", diagnostic.render(level))?;
        }
        let counts = [
            (tools.len(), "tool"),
            (self.count(Severity::Error), "error"),
            (self.count(Severity::Warning), "warning"),
        ];
        let counts =
            counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        f.write_str(&counts.join(", "))
    }
}
