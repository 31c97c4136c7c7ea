//! A grant, as a decision asks for it and as a list shows it.

use std::collections::BTreeMap;

use holdpoint_core::{
    Expression, Grant, GrantRequest, GrantScope, Leeway, Rule, Subject, Thread, spell_duration,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{HoldId, ThreadId};
use super::time::Time;
use crate::base::clock::parse_duration;

/// The later calls that an approval also covers. By default: the same arguments, in the same thread, for an hour.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GrantRequest")]
pub(super) struct GrantShape {
    /// The arguments that may differ from the approved ones, and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, LeewayShape>>")]
    vary: Option<BTreeMap<String, Leeway>>,
    /// In place of `vary`: a condition such as a rule has, which alone says which arguments are covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    /// How long it lasts, as in `30m`.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    duration: Option<String>,
    /// How many later calls it covers at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    uses: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<ScopeShape>")]
    scope: Option<GrantScope>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(dead_code, reason = "it only describes the core's type")]
enum LeewayShape {
    /// A number from zero up to the approved one.
    AtMost,
    /// A path in or below the approved one's folder, but none that is hidden.
    SameFolder,
    /// A shell line of the approved commands, each with any words added to its end.
    MoreWords,
    /// Anything, or nothing.
    Any,
}

#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(dead_code, reason = "it only describes the core's type")]
enum ScopeShape {
    /// The hold's thread. For an outside call, its caller's session.
    Thread,
    /// All calls of the same caller.
    Caller,
}

impl GrantShape {
    pub(super) fn of(request: &GrantRequest) -> Self {
        Self {
            vary: Some(request.vary.clone()).filter(|vary| !vary.is_empty()),
            when: request.when.as_ref().map(Expression::to_string),
            duration: request.duration.map(spell_duration),
            uses: request.uses,
            scope: Some(request.scope),
        }
    }

    pub(super) fn read(self) -> Result<GrantRequest, String> {
        let Self { vary, when, duration, uses, scope } = self;
        let vary = vary.unwrap_or_default();
        if when.is_some() && !vary.is_empty() {
            return Err("give `vary` or `when`, but not both".into());
        }
        if vary.len() > GrantRequest::MAX_VARIED {
            return Err(format!("`vary` names more than {} arguments", GrantRequest::MAX_VARIED));
        }
        if uses == Some(0) {
            return Err("`uses` must be 1 or more; leave it out for no limit".into());
        }
        let read_duration = |text: &str| {
            let duration = parse_duration(text).filter(|duration| duration.as_millis() > 0);
            duration.ok_or(r#"`for` must be a number and a unit, as in "30m", "8h" or "2d""#)
        };
        let when = when.map(|source| Expression::new(&source, Rule::VARIABLES)).transpose();
        Ok(GrantRequest {
            when: when.map_err(|problem| format!("`when`: {problem}"))?,
            vary,
            duration: duration.as_deref().map(read_duration).transpose()?,
            uses,
            scope: scope.unwrap_or_default(),
        })
    }
}

/// An approval that also covers later calls, and is in force.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Grant")]
pub struct GrantView {
    /// That of the hold on which it was given.
    pub id: HoldId,
    /// That hold's thread. The grant ends if the thread is deleted.
    pub thread_id: ThreadId,
    /// As `server/tool`.
    pub tool: String,
    /// The rule that would hold the calls.
    pub rule: Option<String>,
    /// The principal whose thread it was given in.
    pub caller: String,
    /// The calls that it covers, in words.
    pub description: String,
    /// As the decision had it. It is null for `remember`.
    #[schemars(with = "Option<GrantShape>")]
    pub grant: Option<Value>,
    /// Who gave it.
    pub granted_by: Vec<String>,
    /// When.
    pub created_at: Time,
    /// When it ends, if it ends before its thread.
    pub expires_at: Option<Time>,
    /// How many calls it has covered.
    pub used: u32,
    /// How many more it may, if that is limited.
    pub uses_left: Option<u32>,
}

impl GrantView {
    pub(crate) fn of(thread: &Thread, grant: &Grant) -> Option<Self> {
        let (hold, call) = thread.hold(grant.hold)?;
        let (Subject::Approval { rule, server, .. }, decision) = (&hold.subject, hold.decision()?) else {
            return None;
        };
        Some(Self {
            id: HoldId(hold.id),
            thread_id: ThreadId(thread.id()),
            tool: format!("{}/{}", server.as_deref().or(call.server())?, call.tool_name()),
            rule: rule.clone(),
            caller: thread.header().owner.clone(),
            description: thread.describe_grant(hold.id, decision).unwrap_or_default(),
            grant: decision.grant().map(|request| serde_json::json!(GrantShape::of(request))),
            granted_by: grant.by.iter().map(|by| by.principal.clone()).collect(),
            created_at: Time::of(hold.resolution.as_ref()?.time),
            expires_at: grant.expires().map(Time::of),
            used: grant.used,
            uses_left: grant.uses().map(|uses| uses.saturating_sub(grant.used)),
        })
    }
}
