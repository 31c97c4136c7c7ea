//! A hold as an application and the wire see it.

use std::fmt;
use std::time::SystemTime;

use holdpoint_core as core;
use holdpoint_core::{Author, Call, CallId, Continuity, Definitions, Policy, Provenance, Subject, Thread};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::decision::Decision;
use super::id::{HoldId, ThreadId};
use super::origin::{Origin, absence_notice};
use super::preview::Preview;
use super::step::frame_names;
use super::time::Time;

/// Something that waits, or once waited, for a person. It is a snapshot, and keeps nothing alive.
///
/// It serialises to the JSON of `GET /api/v1/holds/{id}`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(description = "Something that waits, or once waited, for a person.")]
pub struct Hold {
    id: HoldId,
    thread_id: ThreadId,
    kind: HoldKind,
    status: HoldStatus,
    created_at: Time,
    /// The names of the workflows, nodes and agents that lead to it, outermost first.
    path: Vec<String>,
    /// The actions that answer it.
    actions: &'static [&'static str],
    /// Who began the turn that raised it.
    requested_by: String,
    expires_at: Option<Time>,
    /// When people are, or were, reminded of it.
    remind_at: Option<Time>,
    /// Whether it has waited for so long that more people may now answer it. `requirements` includes them.
    is_escalated: bool,
    /// Whether it may be answered from Slack.
    slack: bool,
    /// Each must be met. With none, anyone who can see the hold can decide it alone.
    requirements: Vec<Requirement>,
    /// The answers that stand, oldest first. They all agree.
    votes: Vec<Vote>,
    /// How many more people must agree.
    votes_needed: u32,
    /// Whether it is open, and any answer of the caller's would count. Counting as the requester makes it false,
    /// but does not bar a denial.
    can_decide: bool,
    /// What to know before deciding: that the store may have gone back in time, or that the caller has gone.
    notice: Option<String>,
    /// Null unless an agent that runs elsewhere made the call.
    origin: Option<Box<Origin>>,
    closed_at: Option<Time>,
    decision: Option<Decision>,
    decided_by: Option<String>,
    #[serde(flatten)]
    asked: Box<Asked>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Requirement {
    /// Each is `user:NAME` or `group:NAME`. With none, everyone's vote counts.
    approvers: Vec<String>,
    quorum: u32,
    self_approval: bool,
    description: String,
    /// Those whose votes will count too, if it is still open by then.
    escalations: Vec<Escalation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Escalation {
    at: Time,
    approvers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Vote {
    by: String,
    via: &'static str,
    /// The key that the voter signed in with, if it was a key.
    key_id: Option<String>,
    /// Who made that key, unless the configuration declares it.
    key_made_by: Option<String>,
    at: Time,
    decision: Decision,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
enum Asked {
    Call(Box<AboutCall>),
    /// The fields of a plan review.
    Plan {
        payload: Value,
    },
    /// The fields of a question.
    Question {
        question: String,
        payload: Value,
        schema: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline, description = "The fields of an approval or an unknown outcome.")]
struct AboutCall {
    #[schemars(with = "String")]
    call_id: CallId,
    server: Option<String>,
    /// Where the call goes, if a request named its server.
    server_url: Option<String>,
    tool: String,
    description: Option<String>,
    /// What the call does in one line, if the operator gave its tool a `summary`. After an edit, it tells of that.
    summary: Option<String>,
    #[serde(skip)]
    summary_parts: Vec<core::SummaryPart>,
    arguments: Value,
    /// The names of the arguments that the operator fills in, which an edit cannot change.
    bound: Vec<String>,
    /// Whether an approval may have `remember`.
    can_remember: bool,
    /// How long a `grant` may last, as in `8h`. It is null if an approval can have none.
    max_grant: Option<String>,
    /// In words, the later calls that its votes or its decision also cover.
    grant_description: Option<String>,
    rule: Option<String>,
    /// What the call would do, if its tool or its caller says.
    preview: Option<Box<Preview>>,
    /// What hid the call's result, or what a reviewer should know of why the approval is asked for.
    reason: Option<String>,
}

/// What a [`Hold`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[schemars(description = "What a hold asks.")]
pub enum HoldKind {
    /// May this call run? Approve, deny, or substitute a result.
    Approval,
    /// Shall a Magentic team follow this plan? Approve, revise or deny.
    PlanReview,
    /// A question from a workflow, an agent or a tool. Answer or deny.
    Question,
    /// This call may or may not have run. Retry, substitute what really happened, or abandon.
    UnknownOutcome,
}

/// Where a [`Hold`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[schemars(description = "Where a hold stands.")]
pub enum HoldStatus {
    /// It waits.
    Open,
    /// A person answered.
    Decided,
    /// Its deadline passed.
    Expired,
    /// Its turn was cancelled, or the missing result arrived.
    Cancelled,
    /// It waits in the store that its thread was moved to.
    Moved,
}

impl Hold {
    /// What to know before deciding: that the store may have gone back in time, or that the caller has gone.
    pub fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    /// The id with which to decide it.
    pub fn id(&self) -> HoldId {
        self.id
    }

    /// The thread that waits.
    pub fn thread(&self) -> ThreadId {
        self.thread_id
    }

    /// What it asks.
    pub fn kind(&self) -> HoldKind {
        self.kind
    }

    /// Where it stands.
    pub fn status(&self) -> HoldStatus {
        self.status
    }

    /// When it was raised.
    pub fn created_at(&self) -> SystemTime {
        self.created_at.system()
    }

    /// When it stopped waiting.
    pub fn closed_at(&self) -> Option<SystemTime> {
        self.closed_at.map(Time::system)
    }

    /// The names of the workflows, nodes and agents that lead to it, outermost first.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// The names of the actions that answer it.
    pub fn actions(&self) -> &[&str] {
        self.actions
    }

    /// Who began the turn that raised it.
    pub fn requested_by(&self) -> &str {
        &self.requested_by
    }

    /// When it expires, if it has a deadline.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.expires_at.map(Time::system)
    }

    /// Whether it is open, and the answer of whoever fetched it would count.
    pub fn can_decide(&self) -> bool {
        self.can_decide
    }

    /// Who has given which answer, oldest first. They all agree, since a different answer voids the others.
    pub fn votes(&self) -> impl Iterator<Item = (&str, &Decision)> {
        self.votes.iter().map(|vote| (vote.by.as_str(), &vote.decision))
    }

    /// How many more people must agree.
    pub fn votes_needed(&self) -> u32 {
        self.votes_needed
    }

    /// The answer, once there is one.
    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    /// Who answered.
    pub fn decided_by(&self) -> Option<&str> {
        self.decided_by.as_deref()
    }

    /// For an approval or an unknown outcome: the tool set or MCP server that has the tool.
    pub fn server(&self) -> Option<&str> {
        self.call()?.server.as_deref()
    }

    /// For an approval or an unknown outcome: the tool's name.
    pub fn tool(&self) -> Option<&str> {
        Some(&self.call()?.tool)
    }

    /// For an approval or an unknown outcome: what the tool says of itself.
    pub fn description(&self) -> Option<&str> {
        self.call()?.description.as_deref()
    }

    /// For an approval or an unknown outcome: what the call does in one line, if its tool has a summary. After an
    /// edit, it tells of that. It leaves things out, so show it beside the arguments and never in their place.
    pub fn summary(&self) -> Option<&str> {
        self.call()?.summary.as_deref()
    }

    #[doc(hidden)]
    pub fn summary_parts(&self) -> &[core::SummaryPart] {
        self.call().map_or(&[], |call| &call.summary_parts)
    }

    /// For an approval or an unknown outcome: the call's arguments, as an object.
    pub fn arguments(&self) -> Option<&Value> {
        Some(&self.call()?.arguments)
    }

    /// For an approval: what the call would do, if its tool or its caller says.
    pub fn preview(&self) -> Option<&Preview> {
        self.call()?.preview.as_deref()
    }

    /// For an approval: the rule that said to ask, if a rule did.
    pub fn rule(&self) -> Option<&str> {
        self.call()?.rule.as_deref()
    }

    /// What hid a call's result, or why an approval is asked for again.
    pub fn reason(&self) -> Option<&str> {
        self.call()?.reason.as_deref()
    }

    /// For a question: its words.
    pub fn question(&self) -> Option<&str> {
        if let Asked::Question { question, .. } = &*self.asked { Some(question) } else { None }
    }

    /// For a question: the JSON Schema that the answer must fit.
    pub fn schema(&self) -> Option<&Value> {
        if let Asked::Question { schema, .. } = &*self.asked { Some(schema) } else { None }
    }

    /// For a plan review: the plan. For a question: what it is about.
    pub fn payload(&self) -> Option<&Value> {
        match &*self.asked {
            Asked::Plan { payload } | Asked::Question { payload, .. } => Some(payload),
            Asked::Call(_) => None,
        }
    }

    fn call(&self) -> Option<&AboutCall> {
        if let Asked::Call(call) = &*self.asked { Some(call) } else { None }
    }
}

impl From<core::HoldStatus> for HoldStatus {
    fn from(status: core::HoldStatus) -> Self {
        match status {
            core::HoldStatus::Open => Self::Open,
            core::HoldStatus::Decided => Self::Decided,
            core::HoldStatus::Expired => Self::Expired,
            core::HoldStatus::Cancelled => Self::Cancelled,
            core::HoldStatus::Moved => Self::Moved,
        }
    }
}

impl fmt::Display for HoldKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for HoldStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// `definitions` must have the call's setup.
pub fn show_hold(
    thread: &Thread,
    hold: &core::Hold,
    call: &Call,
    definitions: &Definitions,
    policy: &Policy,
    continuity: &Continuity,
    viewer: Option<&Author>,
) -> Hold {
    let arguments = || Value::from(hold.arguments(call).clone());
    let template = call.tool(definitions).and_then(|tool| policy.options(tool)?.summary.as_ref());
    let summary = template.and_then(|template| template.fill(hold.edit().unwrap_or(hold.arguments(call))));
    let about_call = |rule, reason| {
        Asked::Call(Box::new(AboutCall {
            call_id: call.id(),
            server: call.server().map(str::to_owned),
            server_url: call.tool(definitions).and_then(|tool| tool.host.public_url()),
            tool: call.tool_name().into(),
            description: call.tool(definitions).and_then(|tool| tool.spec.description.clone()),
            summary: summary.as_ref().map(ToString::to_string),
            summary_parts: summary.clone().map(|summary| summary.0).unwrap_or_default(),
            arguments: arguments(),
            bound: call.bound.iter().flat_map(|bound| bound.keys().cloned()).collect(),
            can_remember: hold.can_be_remembered(),
            max_grant: hold.terms.grant.map(|offer| core::spell_duration(offer.max)),
            grant_description: hold
                .votes
                .last()
                .filter(|vote| vote.decision.makes_grant())
                .and_then(|vote| thread.describe_grant(hold.id, &vote.decision).ok()),
            rule,
            preview: Preview::of(hold).map(Box::new),
            reason,
        }))
    };
    let (kind, asked) = match &hold.subject {
        Subject::Approval { rule, reason, .. } => {
            let is_imported = call.provenance == Provenance::Imported && hold.resolution.is_none();
            let imported =
                is_imported.then_some("the thread was imported, and nobody here has approved the call");
            let reason = reason.as_deref().or(imported);
            (HoldKind::Approval, about_call(rule.clone(), reason.map(String::from)))
        }
        Subject::UnknownOutcome { cause } => {
            (HoldKind::UnknownOutcome, about_call(None, Some(cause.clone())))
        }
        Subject::PlanReview => (HoldKind::PlanReview, Asked::Plan { payload: arguments() }),
        Subject::Question { question, payload, schema } => {
            let (question, payload, schema) =
                (question.clone(), payload.clone(), schema.understood().clone());
            (HoldKind::Question, Asked::Question { question, payload, schema })
        }
    };
    let answer = hold.resolution.as_ref().and_then(|resolution| resolution.answer.as_ref());
    let is_open = hold.status() == core::HoldStatus::Open;
    let rewind = thread.rewind_notice(hold, continuity).map(|notice| notice.to_string());
    let notices = rewind.into_iter().chain(thread.outside_call().and_then(absence_notice));
    Hold {
        id: HoldId(hold.id),
        thread_id: ThreadId(thread.id()),
        kind,
        status: HoldStatus::from(hold.status()),
        created_at: Time::of(hold.opened),
        path: frame_names(thread, &call.frame),
        actions: hold.subject.actions(),
        requested_by: call.caller.principal.clone(),
        expires_at: hold.terms.deadline.map(Time::of),
        remind_at: hold.terms.reminder.map(Time::of),
        is_escalated: hold.escalated_at.is_some(),
        slack: hold.terms.slack,
        requirements: hold.terms.requirements.iter().map(|each| Requirement::of(each, hold)).collect(),
        votes: hold.votes.iter().map(Vote::of).collect(),
        votes_needed: if is_open { hold.shortfall(hold.votes.iter().map(|vote| &vote.by)) } else { 0 },
        can_decide: is_open && viewer.is_some_and(|viewer| hold.admits(viewer)),
        notice: notices.reduce(|first, second| format!("{first} {second}")),
        origin: thread.outside_call().map(|outside| Origin::of(outside).into()),
        closed_at: hold.resolution.as_ref().map(|resolution| Time::of(resolution.time)),
        decision: answer.and(hold.votes.last()).map(|vote| Vote::of(vote).decision),
        decided_by: answer.map(|(_, by)| by.principal.clone()),
        asked: Box::new(asked),
    }
}

impl Requirement {
    fn of(requirement: &core::Requirement, hold: &core::Hold) -> Self {
        let names = |approvers: &[core::Approver]| approvers.iter().map(ToString::to_string).collect();
        let escalation = |step: &core::Escalation| Escalation {
            at: Time::of(hold.opened.after(step.after)),
            approvers: names(&step.approvers),
        };
        let (approvers, escalations) =
            (names(&requirement.approvers), requirement.escalate.iter().map(escalation).collect());
        let core::Requirement { quorum, self_approval, .. } = *requirement;
        Self { approvers, quorum, self_approval, description: requirement.to_string(), escalations }
    }
}

impl Vote {
    fn of(vote: &core::Vote) -> Self {
        let (by, via) = (vote.by.principal.clone(), vote.by.via.name());
        let key = vote.by.key.as_deref();
        let (key_id, key_made_by) = (key.map(|key| key.id.clone()), key.and_then(|key| key.made_by.clone()));
        let (at, decision) = (Time::of(vote.time), Decision::given(&vote.decision, vote.reason.as_deref()));
        Self { by, via, key_id, key_made_by, at, decision }
    }
}
