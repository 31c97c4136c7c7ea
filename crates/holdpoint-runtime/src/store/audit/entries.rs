//! Derives the entries of one commit from its records.
//!
//! An entry says how its call stood when the commit ended. Whatever happens to the call in a later commit is a
//! further entry, with the action [`OUTCOME`].

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::{
    Author, Call, CallId, CallState, Decision, Definitions, Digest, Event, GrantBounds, HoldId, HoldStatus,
    Outcome, Position, PreviewRequest, Record, Runner, Subject, Thread, Timestamp,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::content::CallContent;
use crate::store::rows::{AuditOutcome, AuditRow, Topic};

/// The `reason` of a refusal by the rules.
pub(crate) const DENIED_BY_RULE: &str = "a rule denies it";

const UNSTORED: &str = "unstored";

pub(crate) const OUTCOME: &str = "outcome";

/// The result of an attempt that its call had gone on without.
pub(crate) const LATE_OUTCOME: &str = "late_outcome";

/// The `detail` of a vote, a decision or a grant's use, where several people's votes stand.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Voters {
    pub(crate) voters: Vec<String>,
}

impl Voters {
    fn json<'a>(people: impl Iterator<Item = &'a Author>) -> Option<String> {
        let voters: Vec<_> = people.map(|by| by.principal.clone()).collect();
        (voters.len() > 1).then(|| serde_json::to_string(&Self { voters }).ok())?
    }
}

/// `records` are the last that were folded into `thread`. Without `definitions`, the entries lack their tools.
pub(crate) fn entries_of(
    thread: &Thread,
    records: &[Arc<Record>],
    definitions: &Definitions,
) -> Vec<AuditRow> {
    // A fork's prefix is its parent's. What precedes an import is only a claim, and is in the other store's trail.
    let first = thread.start().max(thread.imported_at().saturating_sub(1));
    let mut entries = Entries::new(thread, definitions);
    for (record, position) in records.iter().zip(thread.position() - records.len() as Position..) {
        if position >= first {
            entries.at = (position, record.at);
            entries.note(&record.event);
        }
    }
    entries.finish()
}

/// A `refuse` entry for each waiting call that would have no entry once its thread is deleted.
pub(crate) fn entries_of_deletion(
    thread: &Thread,
    definitions: &Definitions,
    time: Timestamp,
) -> Vec<AuditRow> {
    use CallState::{Frozen, Held, Parked, Proposed, Released};
    let mut entries = Entries { at: (thread.position(), time), ..Entries::new(thread, definitions) };
    let outcome = Outcome::NotRun { cause: "its thread was deleted".into() };
    for call in thread.unsettled_calls().filter(|_| !thread.is_moved()) {
        if matches!(call.state, Proposed | Held(_) | Released | Parked | Frozen) && !entries.has_entry(call) {
            entries.settle(call, &outcome);
        }
    }
    entries.finish()
}

/// Whether an entry's `detail` says that `unstored_retention` may erase it.
pub(crate) fn is_unstored(detail: Option<&str>) -> bool {
    detail_of(detail).get(UNSTORED).is_some_and(|flag| *flag == true)
}

pub(crate) fn detail_of(json: Option<&str>) -> Map<String, Value> {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

type Draft<'a> = (AuditRow, Option<CallContent<'a>>);

struct Entries<'a> {
    thread: &'a Thread,
    definitions: &'a Definitions,
    drafts: Vec<Draft<'a>>,
    /// The index of each call's last draft.
    latest: HashMap<CallId, usize>,
    /// The calls that were made in this commit, and so have no earlier entry.
    proposed: HashSet<CallId>,
    /// The place and time of the record at hand.
    at: (Position, Timestamp),
}

impl<'a> Entries<'a> {
    fn new(thread: &'a Thread, definitions: &'a Definitions) -> Self {
        let (drafts, latest, proposed, at) = Default::default();
        Self { thread, definitions, drafts, latest, proposed, at }
    }

    fn finish(self) -> Vec<AuditRow> {
        let finish = |(mut row, content): Draft<'_>| {
            if content.is_some() && self.thread.was_never_stored() {
                let mut detail = detail_of(row.detail.as_deref());
                detail.insert(UNSTORED.into(), true.into());
                row.detail = Some(Value::from(detail).to_string());
            }
            AuditRow { content: content.map(|content| content.json()), ..row }
        };
        self.drafts.into_iter().map(finish).collect()
    }

    fn note(&mut self, event: &'a Event) -> Option<()> {
        let thread = self.thread;
        match event {
            Event::ModelReplied { calls, .. } => self.proposed.extend(calls.iter().map(|made| made.call.id)),
            Event::CallProposed { proposal, .. } => _ = self.proposed.insert(proposal.call.id),
            Event::HoldDecided { hold, decision, by, reason } => {
                _ = self.answer(*hold, Some((decision, by)), reason)
            }
            Event::VoteCast { hold, decision, by, reason } => {
                self.answer(*hold, Some((decision, by)), reason)?.is_vote = true
            }
            Event::HoldExpired { hold } => _ = self.answer(*hold, None, &None),
            Event::HoldEscalated { hold, .. } => self.add(self.about_hold("escalate", *hold, None)),
            Event::PreviewSent { call, request, rule } => {
                self.preview(thread.call(*call)?, request, rule.clone())
            }
            Event::GrantMade { hold, scope, bounds } => self.grant(*hold, *scope, bounds.as_deref())?,
            Event::GrantUsed { hold, call, rule, by } => self.reuse(*hold, thread.call(*call)?, rule, by),
            Event::GrantVoided { hold } => self.add(self.about_hold("revoke", *hold, None)),
            Event::GrantRevoked { hold, by } => self.add(self.about_hold("revoke", *hold, Some(by))),
            Event::TurnCancelled { by, .. } => self.add(self.row("cancel", Some(by))),
            Event::Moved { by, .. } => self.add(self.row("move", Some(by))),
            Event::Imported { by, .. } => self.add(self.row("import", Some(by))),
            Event::CallDispatched { call, rule, .. } => self.send(thread.call(*call)?, rule.clone()),
            // What the core or the client runs is never dispatched.
            Event::CallReleased { call, rule } => {
                let call = thread.call(*call).filter(|call| !call.is_outbound() && !only_asks(call))?;
                self.send(call, rule.clone());
            }
            Event::CallParked { call } => {
                let call = thread.call(*call).filter(|call| call.attempts > 0 && !call.may_have_acted())?;
                self.follow_up(call, AuditOutcome::Pending).0.attempt = None;
            }
            Event::CallLost { call, .. } => _ = self.follow_up(thread.call(*call)?, AuditOutcome::Unknown),
            Event::HoldOpened { call, subject, .. } => self.hold(thread.call(*call)?, subject),
            Event::CallSettled { call, outcome } => self.settle(thread.call(*call)?, outcome),
            Event::ResultCameLate { call, attempt, outcome } => {
                let (call, attempt, outcome) = (Some(*call), Some(*attempt), Some(AuditOutcome::of(outcome)));
                self.add(AuditRow { call, attempt, outcome, ..self.row(LATE_OUTCOME, None) });
            }
            _ => {}
        }
        Some(())
    }

    /// A vote or a decision, or with `None` an expiry.
    fn answer(
        &mut self,
        id: HoldId,
        answer: Option<(&'a Decision, &Author)>,
        reason: &Option<String>,
    ) -> Option<&mut AuditRow> {
        let ((hold, call), (decision, by)) = (self.thread.hold(id)?, answer.unzip());
        let mut row = self.about_hold(decision.map_or("expire", Decision::action), id, by);
        row.detail = by.and_then(|_| Voters::json(hold.votes.iter().map(|vote| &vote.by)));
        let (row, content) = self.add_call(row, call);
        (content.decision, content.requested) =
            (decision.map(Cow::Borrowed), Some(Cow::Borrowed(hold.arguments(call))));
        (content.reason, content.preview) = (reason.clone(), hold.preview.clone());
        Some(row)
    }

    /// It names no call, since the entries that do tell of that call's own fate.
    fn preview(&mut self, call: &'a Call, request: &'a PreviewRequest, rule: Option<String>) {
        let topic = Topic { kind: None, tool: Some(request.tool.clone()), rule };
        let detail = Some(json!({ "for_call": call.id() }).to_string());
        let arguments = Some(Cow::Borrowed(&request.arguments));
        let content = CallContent {
            tool: None,
            requested: arguments,
            ..CallContent::of(self.thread, call, self.definitions)
        };
        self.drafts.push((AuditRow { topic, detail, ..self.row("preview", None) }, Some(content)));
    }

    /// Ties a grant to the approval just before it.
    fn grant(&mut self, id: HoldId, scope: Digest, bounds: Option<&GrantBounds>) -> Option<()> {
        let givers: Vec<_> = self.thread.hold(id)?.0.votes.iter().map(|vote| &vote.by).collect();
        match self.drafts.last_mut() {
            Some((row, Some(content))) if row.hold == Some(id) && row.position + 1 == self.at.0 => {
                content.grant = Some(Digest::of_json(json!([scope, bounds, givers])));
            }
            // Only a log that was tampered with has one elsewhere, and the trail then lacks this entry.
            _ => self.add(self.about_hold("grant", id, None)),
        }
        Some(())
    }

    /// A record of format 1 names neither the rule nor who gave the grant, but its hold is in the same thread.
    fn reuse(&mut self, id: HoldId, call: &'a Call, rule: &Option<String>, by: &[Author]) {
        let granter = by.last().or_else(|| Some(&self.thread.hold(id)?.0.votes.last()?.by));
        let mut row = self.about_hold("reuse", id, granter);
        if row.topic.kind.is_none() {
            row.topic =
                Topic { kind: Some("approval".into()), ..self.about_tool("reuse", call, rule.clone()).topic };
        }
        row.detail = Voters::json(by.iter());
        self.add_call(row, call);
    }

    fn send(&mut self, call: &'a Call, rule: Option<String>) {
        if !call.is_gated() && !call.may_have_acted() && call.attempts <= 1 {
            self.add_call(self.about_tool("allow", call, rule), call);
        }
        let (row, content) = self.follow_up(call, AuditOutcome::Pending);
        row.attempt = Some(call.attempts.max(1));
        // Only a bound value can change without a new approval.
        if call.bound.is_some() && content.as_ref().and_then(CallContent::arguments) != Some(call.arguments())
        {
            content.get_or_insert_default().sent = Some(Cow::Borrowed(call.arguments()));
        }
    }

    fn hold(&mut self, call: &'a Call, subject: &Subject) {
        let latest = self.latest.get(&call.id()).and_then(|index| self.drafts[*index].0.outcome);
        match subject {
            Subject::Approval { .. } if latest.is_some() || !self.proposed.contains(&call.id()) => {
                let (row, _) = self.follow_up(call, AuditOutcome::Superseded);
                row.attempt.take_if(|_| !call.is_outbound());
            }
            // A rewind or an import loses a call with no record of its own.
            Subject::UnknownOutcome { .. } if latest != Some(AuditOutcome::Unknown) => {
                self.follow_up(call, AuditOutcome::Unknown);
            }
            _ => {}
        }
    }

    fn has_entry(&self, call: &Call) -> bool {
        let approval = call.approval.and_then(|hold| self.thread.hold(hold)).map(|(hold, _)| hold.status());
        call.attempts > 0
            || call.grant.is_some()
            || only_asks(call)
            || matches!(approval, Some(HoldStatus::Decided | HoldStatus::Expired))
    }

    fn settle(&mut self, call: &'a Call, outcome: &Outcome) {
        let result = AuditOutcome::of(outcome);
        let (mut row, reason) = match outcome {
            Outcome::Forbidden { rule } => (self.about_tool("refuse", call, rule.clone()), DENIED_BY_RULE),
            _ if self.has_entry(call) || !outcome.denies_running() => {
                let (row, _) = self.follow_up(call, result);
                row.attempt.take_if(|_| result == AuditOutcome::NotRun);
                return;
            }
            _ => match call.approval {
                Some(hold) => (self.about_hold("refuse", hold, None), why_not_run(outcome)),
                None => (self.about_tool("refuse", call, None), why_not_run(outcome)),
            },
        };
        row.outcome = Some(result);
        let (_, content) = self.add_call(row, call);
        content.reason = Some(reason.into());
        content.was_allowed =
            call.was_released && !call.is_gated() && !matches!(outcome, Outcome::Forbidden { .. });
    }

    /// Records how a call stands: in its entry of this commit if that is still pending, or else in a new one.
    fn follow_up(&mut self, call: &Call, outcome: AuditOutcome) -> &mut Draft<'a> {
        let is_open = |row: &AuditRow| row.outcome == Some(AuditOutcome::Pending) && !row.is_vote;
        if !self.latest.get(&call.id()).is_some_and(|index| is_open(&self.drafts[*index].0)) {
            self.latest.insert(call.id(), self.drafts.len());
            self.add(AuditRow { call: Some(call.id()), ..self.row(OUTCOME, None) });
        }
        let draft = &mut self.drafts[self.latest[&call.id()]];
        draft.0.outcome = Some(outcome);
        draft
    }

    fn add_call(&mut self, mut row: AuditRow, call: &'a Call) -> (&mut AuditRow, &mut CallContent<'a>) {
        (row.call, row.outcome) = (Some(call.id()), row.outcome.or(Some(AuditOutcome::Pending)));
        self.latest.insert(call.id(), self.drafts.len());
        let (row, content) = self.drafts.push_mut((row, None));
        (row, content.insert(CallContent::of(self.thread, call, self.definitions)))
    }

    fn add(&mut self, row: AuditRow) {
        self.drafts.push((row, None));
    }

    fn about_hold(&self, action: &str, id: HoldId, by: Option<&Author>) -> AuditRow {
        let topic = Topic::find(self.thread, id);
        AuditRow { hold: Some(id), topic: topic.unwrap_or_default(), ..self.row(action, by) }
    }

    /// A name that is no tool's is the model's own text, so it is kept only where it can be erased.
    fn about_tool(&self, action: &str, call: &Call, rule: Option<String>) -> AuditRow {
        let tool = call.server().map(|server| format!("{server}/{}", call.tool_name()));
        AuditRow { topic: Topic { kind: None, tool, rule }, ..self.row(action, None) }
    }

    fn row(&self, action: &str, by: Option<&Author>) -> AuditRow {
        AuditRow::new(self.thread.id(), self.at.0, self.at.1, action, by)
    }
}

/// Whether it is a question or a plan review, which runs nothing. Its answer is its entry.
fn only_asks(call: &Call) -> bool {
    call.runner() == Some(Runner::Core) && call.has_asked && !call.is_gated()
}

fn why_not_run(outcome: &Outcome) -> &str {
    match outcome {
        Outcome::Invalid { problem: cause } | Outcome::NotRun { cause } => cause,
        Outcome::Repeated => "a person had already denied or changed the same call",
        Outcome::OverLimit => "its turn had used up its tool calls",
        _ => "nobody came for it in time",
    }
}
