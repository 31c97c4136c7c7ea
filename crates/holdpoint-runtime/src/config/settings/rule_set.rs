//! Rules on their own, and the cases that test them.

use std::collections::BTreeMap;

use holdpoint_core::{Amount, Approver, Arguments, Author, Policy, RuleEffect, Timestamp};
use serde_json::Value;

use crate::config::syntax::Location;

/// The rules of a configuration, with what they need to know of its servers.
#[derive(Clone, Debug)]
pub struct RuleSet {
    pub(crate) policy: Policy,
    /// The line of each rule.
    pub(crate) lines: Vec<usize>,
}

impl RuleSet {
    pub(crate) fn new(policy: Policy, locations: &[Location]) -> Self {
        Self { policy, lines: locations.iter().map(|location| location.line).collect() }
    }
}

/// A call, and the verdict that it should get.
#[derive(Debug)]
pub struct RuleCase {
    pub(crate) name: String,
    pub(crate) line: usize,
    pub(crate) server: String,
    pub(crate) tool: String,
    pub(crate) annotations: Value,
    pub(crate) arguments: Arguments,
    pub(crate) agent: String,
    pub(crate) caller: Author,
    pub(crate) tenant: String,
    pub(crate) now: Timestamp,
    /// What has been taken from each budget, or `None` for all of it.
    pub(crate) spent: BTreeMap<String, Option<Amount>>,
    pub(crate) expected: ExpectedVerdict,
}

/// What is `None` may be anything.
#[derive(Debug)]
pub(crate) struct ExpectedVerdict {
    pub(crate) effect: RuleEffect,
    /// The rule's label, or none if no rule should decide.
    pub(crate) rule: Option<Option<String>>,
    pub(crate) approvers: Option<Vec<Approver>>,
    pub(crate) quorum: Option<u32>,
}
