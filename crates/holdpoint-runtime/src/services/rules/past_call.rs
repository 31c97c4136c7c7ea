//! Reads the calls that rules judged out of the audit trail's entries.

use holdpoint_core::{
    Arguments, Author, BuiltIn, Channel, Charge, Digest, Host, Policy, RuleInput, Timestamp, Verdict,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::report::Was;
use crate::services::check::imagined_tool;
use crate::store::audit::DENIED_BY_RULE;
use crate::store::{AuditOutcome, HostKind, RecordedTool};

/// An entry as the audit trail's export spells it.
#[derive(Debug, Deserialize)]
pub struct PastEntry {
    pub at: String,
    action: String,
    kind: Option<String>,
    is_vote: bool,
    principal: Option<String>,
    pub(super) tool: Option<String>,
    pub(super) rule: Option<String>,
    pub(super) erased: bool,
    pub(super) call_id: Option<String>,
    pub(super) outcome: Option<AuditOutcome>,
    decision: Option<Value>,
    agent: Option<String>,
    made_at: Option<String>,
    call_number: Option<u32>,
    #[serde(default)]
    was_allowed: bool,
    requested_by: Option<String>,
    #[serde(default)]
    requester_groups: Vec<String>,
    requested_arguments: Option<Arguments>,
    tool_definition: Option<RecordedTool>,
    reason: Option<String>,
}

/// A call, with all that rules read.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PastCall {
    pub(super) id: String,
    pub(super) was: Was,
    pub(super) time: Timestamp,
    /// The calls of one reply have the same time, and meet a budget in this order.
    pub(super) number: u32,
    pub(super) tool: RecordedTool,
    pub(super) arguments: Arguments,
    pub(super) decided_by: Option<String>,
    /// Whether it was let through and still did not run, so that it took nothing from a budget.
    pub(super) has_lapsed: bool,
    agent: String,
    caller: String,
    groups: Vec<String>,
}

impl PastEntry {
    /// `None` if it settles no call: it is a vote, say, or answers a question.
    pub(super) fn was(&self) -> Option<Was> {
        let is_approval = self.kind.as_deref() == Some("approval");
        if self.is_vote || (self.kind.is_some() && !is_approval) {
            return None;
        }
        let edit = self.decision.as_ref().and_then(|decision| decision["arguments"].as_object());
        Some(match self.action.as_str() {
            "allow" => Was::Allowed,
            "reuse" => Was::Granted,
            "approve" if edit.is_some() && edit != self.requested_arguments.as_ref() => Was::Edited,
            "approve" => Was::Approved,
            "deny" | "substitute" => Was::Denied,
            "expire" => Was::Unanswered,
            "refuse" if is_approval => Was::Unanswered,
            "refuse" if self.was_allowed => Was::Allowed,
            "refuse" => Was::Refused,
            _ => return None,
        })
    }

    /// Whether it ends a hold: by a person's answer, by the deadline or by a cancel.
    pub(super) fn closes_hold(&self) -> bool {
        self.kind.is_some() && self.action != "reuse"
    }

    /// `None` if the call never came before the rules.
    pub(super) fn into_call(self, was: Was) -> Option<PastCall> {
        if was == Was::Refused && self.reason.as_deref() != Some(DENIED_BY_RULE) {
            return None;
        }
        let time: jiff::Timestamp = self.made_at?.parse().ok()?;
        Some(PastCall {
            id: self.call_id?,
            was,
            time: Timestamp(time.as_millisecond()),
            number: self.call_number?,
            tool: self.tool_definition?,
            arguments: self.requested_arguments?,
            decided_by: self.principal,
            has_lapsed: self.outcome == Some(AuditOutcome::NotRun)
                && matches!(was, Was::Allowed | Was::Granted),
            agent: self.agent?,
            caller: self.requested_by?,
            groups: self.requester_groups,
        })
    }
}

impl PastCall {
    /// Its arguments are those that were recorded, bound ones included.
    pub(super) fn verdict(
        &self,
        policy: &Policy,
        tenant: &str,
        has_room: &dyn Fn(&Charge) -> bool,
    ) -> Verdict {
        let (recorded, identity) = (&self.tool, Digest::of_bytes(&[]));
        let host = match recorded.host {
            HostKind::Configured => Host::Configured { identity },
            HostKind::Requested => Host::Requested {
                url: recorded.url.clone().unwrap_or_default(),
                identity,
                needs_credentials: false,
            },
            HostKind::Caller => Host::Caller,
            HostKind::Client => Host::Client,
            HostKind::Function => Host::Function,
            HostKind::BuiltIn => Host::BuiltIn(BuiltIn::Ask),
        };
        let mut tool =
            imagined_tool(&recorded.label, &recorded.name, host, Some(json!(recorded.annotations)));
        tool.require_approval = recorded.require_approval;
        let caller = &Author { groups: self.groups.clone(), ..Author::new(&self.caller, Channel::Cli) };
        let (arguments, agent) = (&self.arguments, &self.agent);
        policy.verdict_given(
            &RuleInput { tool: &tool, arguments, agent, caller, tenant, now: self.time },
            has_room,
        )
    }
}
