//! Makes a [`Hold`] from a thread's state.

use holdpoint_core::{
    self as core, Author, Call, Continuity, Definitions, Provenance, Refusal, Subject, Thread,
};
use serde_json::Value;

use super::{AboutCall, Asked, Hold, HoldKind, HoldStatus, Requirement, Vote};
use crate::api::time::Time;
use crate::runtime::Scope;
use crate::{Decision, Fault, HoldId, ThreadId};

impl Scope {
    /// One of a thread's holds, with whatever definitions it takes to show it.
    pub async fn view_hold(&self, thread: &Thread, id: core::HoldId) -> Result<Hold, Fault> {
        let (hold, call) = thread.hold(id).ok_or(Refusal::UnknownHold(id))?;
        let mut definitions = Definitions::new();
        self.complete(&mut definitions, thread.id(), vec![call.part.cast]).await?;
        Ok(show_hold(thread, hold, call, &definitions, &self.continuity(), Some(self.author())))
    }

    /// A thread's open holds, in the order of their calls.
    pub async fn view_open_holds(&self, thread: &Thread) -> Result<Vec<Hold>, Fault> {
        let views: Vec<_> = thread.open_holds().map(|hold| self.view_hold(thread, hold.id)).collect();
        futures_util::future::try_join_all(views).await
    }

    /// The holds that an index listed, less those whose threads are gone or damaged.
    pub async fn view_holds(&self, ids: &[core::HoldId]) -> Result<Vec<Hold>, Fault> {
        self.view_holds_as(ids, |_, hold| hold).await
    }

    /// Like [`Self::view_holds`], but keeps only what `keep` makes of each, since a hold may be huge.
    pub async fn view_holds_as<T>(
        &self,
        ids: &[core::HoldId],
        keep: impl Fn(&Thread, Hold) -> T,
    ) -> Result<Vec<T>, Fault> {
        let mut holds = Vec::new();
        for ids in ids.chunk_by(|a, b| a.thread() == b.thread()) {
            let Some(thread) = self.read_listed(ids[0].thread()).await? else { continue };
            for &id in ids {
                holds.push(keep(&thread, self.view_hold(&thread, id).await?));
            }
        }
        Ok(holds)
    }
}

/// `definitions` must have the call's cast.
pub fn show_hold(
    thread: &Thread,
    hold: &core::Hold,
    call: &Call,
    definitions: &Definitions,
    continuity: &Continuity,
    viewer: Option<&Author>,
) -> Hold {
    let arguments = || Value::from(hold.arguments(call).clone());
    let about_call = |rule, reason| {
        Asked::Call(AboutCall {
            call_id: call.id(),
            server: call.server().map(str::to_owned),
            server_url: call.tool(definitions).and_then(|tool| tool.host.public_url()),
            tool: call.tool_name().into(),
            description: call.tool(definitions).and_then(|tool| tool.spec.description.clone()),
            arguments: arguments(),
            bound: call.bound.iter().flat_map(|bound| bound.keys().cloned()).collect(),
            can_remember: hold.can_be_remembered(),
            rule,
            reason,
        })
    };
    let (kind, asked) = match &hold.subject {
        Subject::Approval { rule, reason, .. } => {
            let is_imported = call.provenance == Provenance::Imported && hold.closure.is_none();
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
            let (question, payload, schema) = (question.clone(), payload.clone(), schema.json().clone());
            (HoldKind::Question, Asked::Question { question, payload, schema })
        }
    };
    let answer = hold.closure.as_ref().and_then(|closure| closure.answer.as_ref());
    let is_open = hold.status() == core::HoldStatus::Open;
    Hold {
        id: HoldId(hold.id),
        thread_id: ThreadId(thread.id()),
        kind,
        status: HoldStatus::of(hold.status()),
        created_at: Time::of(hold.opened),
        path: path(thread, &call.frame),
        actions: hold.subject.actions(),
        requested_by: call.caller.principal.clone(),
        expires_at: hold.terms.deadline.map(Time::of),
        requirements: hold.terms.requirements.iter().map(Requirement::of).collect(),
        votes: hold.votes.iter().map(Vote::of).collect(),
        votes_needed: if is_open { hold.shortfall(hold.votes.iter().map(|vote| &vote.by)) } else { 0 },
        can_decide: is_open && viewer.is_some_and(|viewer| hold.admits(viewer)),
        notice: thread.gap_notice(hold, continuity).map(|notice| notice.to_string()),
        closed_at: hold.closure.as_ref().map(|closure| Time::of(closure.time)),
        decision: answer.map(|(answer, _)| Decision::of(answer)),
        decided_by: answer.map(|(_, by)| by.principal.clone()),
        asked: Box::new(asked),
    }
}

/// The names of the frames that lead to one, from the root's down to its own.
pub(crate) fn path(thread: &Thread, frame: &core::FramePath) -> Vec<String> {
    let mut names: Vec<_> =
        frame.lineage().filter_map(|frame| Some(thread.frame(&frame)?.name().into())).collect();
    names.reverse();
    names
}

impl Requirement {
    fn of(requirement: &core::Requirement) -> Self {
        let approvers = requirement.approvers.iter().map(ToString::to_string).collect();
        let core::Requirement { quorum, self_approval, .. } = *requirement;
        Self { approvers, quorum, self_approval, description: requirement.to_string() }
    }
}

impl Vote {
    fn of(vote: &core::Vote) -> Self {
        let (by, via) = (vote.by.principal.clone(), vote.by.via.name());
        let key = vote.by.key.as_deref();
        let (key_id, key_made_by) = (key.map(|key| key.id.clone()), key.and_then(|key| key.made_by.clone()));
        Self { by, via, key_id, key_made_by, at: Time::of(vote.time), decision: Decision::of(&vote.decision) }
    }
}
