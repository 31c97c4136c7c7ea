//! Folds the records that open, answer and close holds.

use std::sync::Arc;
use std::time::Duration;

use super::call::CallState;
use super::fold_steps::{Folded, require};
use super::hold::{Hold, Resolution, Vote};
use super::preview::PreviewStage;
use super::thread::Thread;
use crate::base::{CallId, HoldId, Timestamp};
use crate::model::Arguments;
use crate::record::{Decision, Preview, Subject, Terms};

impl Thread {
    pub(super) fn bind(&mut self, id: CallId, values: &Arc<Arguments>) -> Folded {
        let call = self.unsettled_mut(id)?;
        let can_be_bound = matches!(call.state, CallState::Proposed | CallState::Released);
        require(can_be_bound, "the call cannot be bound now")?;
        let mut arguments = call.arguments().clone();
        arguments.extend(Arguments::clone(values));
        (call.revised, call.bound) = (Some(Arc::new(arguments)), Some(values.clone()));
        call.approvers.clear();
        call.preview = None;
        Ok(())
    }

    pub(super) fn advance_preview(&mut self, id: CallId, stage: PreviewStage) -> Folded {
        let call = self.unsettled_mut(id)?;
        require(call.can_be_previewed(), "the call cannot be previewed now")?;
        call.previews += u32::from(matches!(stage, PreviewStage::Wanted));
        (call.preview, call.has_asked) = (Some(stage), true);
        Ok(())
    }

    /// The preview of the hold that opens now. A caller's claim is about the arguments that it sent.
    fn take_preview(&mut self, id: CallId) -> Result<Option<Arc<Preview>>, &'static str> {
        let claim = self.outside.as_ref().and_then(|outside| outside.origin.words.preview.clone());
        let call = self.unsettled_mut(id)?;
        call.previews = 0;
        Ok(match call.preview.take() {
            Some(PreviewStage::Made(preview, _)) => Some(preview),
            _ => claim.filter(|_| !call.is_edited),
        })
    }

    pub(super) fn open(
        &mut self,
        time: Timestamp,
        id: HoldId,
        call: CallId,
        subject: &Subject,
        terms: &Terms,
    ) -> Folded {
        let (opened_at, owner) = (self.position, self.header.owner.clone());
        let is_outside = self.outside.is_some();
        require(id.thread() == self.id(), "the hold's id is another thread's")?;
        let preview = self.take_preview(call)?.filter(|_| matches!(subject, Subject::Approval { .. }));
        let earlier =
            self.calls[&call].approval.and_then(|hold| self.holds.get(&hold)?.last_preview().cloned());
        let earlier_preview =
            earlier.filter(|earlier| preview.as_ref().is_some_and(|new| !new.agrees_with(earlier)));
        let held = self.unsettled_mut(call)?;
        require(held.name.is_some(), "the call names no tool")?;
        match (subject, &held.state) {
            (
                Subject::Approval { changed, .. },
                CallState::Proposed | CallState::Released | CallState::InCore | CallState::Frozen,
            ) => {
                (held.approval, held.grant) = (Some(id), None);
                held.approvers.clear();
                held.escalations.clear();
                held.changed = changed.clone().or(held.changed.take());
            }
            (Subject::UnknownOutcome { .. }, CallState::Lost(_)) => {}
            (Subject::PlanReview | Subject::Question { .. }, CallState::InCore) => {}
            (Subject::Question { .. }, CallState::Asking) if held.has_question() => {}
            _ => return Err("the call cannot be held now"),
        }
        held.has_asked = true;
        held.state = CallState::Held(id);
        let hold = Hold {
            id,
            call,
            subject: subject.clone(),
            terms: terms.clone(),
            preview,
            earlier_preview,
            reminded_at: None,
            escalated_at: None,

            votes: Vec::new(),
            voided: Vec::new(),
            requesters: held.caller.requesters(&owner),
            opened: time,
            resolution: None,
            revised: held.revised.clone(),
            opened_at,
            is_moved: false,
            is_rewound: false,
            is_outside,
            marked_at: 0,
        };
        if hold.is_approval() {
            self.give_back(call);
        }
        require(self.holds.insert(id, hold).is_none(), "two holds have one id")
    }

    pub(super) fn vote(&mut self, id: HoldId, vote: Vote) -> Folded {
        let position = self.position;
        let hold = self.open_hold_mut(id)?;
        let fits = hold.subject.actions().contains(&vote.decision.action());
        require(fits, "the decision does not fit the hold")?;
        hold.voided.extend(hold.votes.extract_if(.., |other| other.decision != vote.decision));
        for votes in [&mut hold.votes, &mut hold.voided] {
            votes.retain(|other| other.by.principal != vote.by.principal);
        }
        hold.votes.push(vote);
        hold.marked_at = position;
        Ok(())
    }

    pub(super) fn decide(&mut self, id: HoldId, vote: Vote) -> Folded {
        self.vote(id, vote.clone())?;
        self.note_answer(id);
        let Vote { decision, by, time, .. } = vote;
        let hold = &mut self.holds[&id];
        let call = &mut self.calls[&hold.call];
        let is_adopted = self.transfer.note_decision(call, &decision);
        let renews = decision == Decision::Retry && (is_adopted || !call.approvers.is_empty());
        if renews || (hold.is_approval() && matches!(decision, Decision::Approve { .. })) {
            (call.approvers, call.grant) = (hold.votes.iter().map(|vote| vote.by.clone()).collect(), None);
        }
        if let (Decision::Approve { arguments: Some(arguments), .. }, true) = (&decision, hold.is_approval())
        {
            (call.revised, call.is_edited) = (Some(arguments.clone()), true);
        }
        if let (Subject::Question { .. }, Some(input)) = (&hold.subject, &mut call.input) {
            let answer = if let Decision::Answer { value } = &decision { Some(value.clone()) } else { None };
            input.answers.push(answer);
            call.state = CallState::Asking;
        }
        let answer = Some((decision, by));
        hold.resolution = Some(Resolution { time, answer, is_expiry: false, position: self.position });
        Ok(())
    }

    pub(super) fn remind(&mut self, id: HoldId) -> Folded {
        let position = self.position;
        let hold = self.open_hold_mut(id)?;
        (hold.reminded_at, hold.marked_at) = (Some(position), position);
        Ok(())
    }

    pub(super) fn escalate(&mut self, id: HoldId, after: Duration) -> Folded {
        let position = self.position;
        let hold = self.open_hold_mut(id)?;
        require(hold.next_escalation() == Some(after), "the hold has no such escalation due")?;
        (hold.escalated_at, hold.marked_at) = (Some(position), position);
        let hold = &mut self.holds[&id];
        let escalations = &mut self.calls[&hold.call].escalations;
        for requirement in &mut hold.terms.requirements {
            let before = std::mem::replace(requirement, requirement.escalated(after));
            match escalations.iter_mut().find(|(_, wider)| *wider == before) {
                Some((_, wider)) => wider.clone_from(requirement),
                None => escalations.push((before, requirement.clone())),
            }
        }
        Ok(())
    }

    pub(super) fn expire(&mut self, time: Timestamp, id: HoldId) -> Folded {
        let resolution = Resolution { time, answer: None, is_expiry: true, position: self.position };
        self.open_hold_mut(id)?.resolution = Some(resolution);
        Ok(())
    }

    fn open_hold_mut(&mut self, id: HoldId) -> Result<&mut Hold, &'static str> {
        self.holds.get_mut(&id).filter(|hold| hold.resolution.is_none()).ok_or("the hold is not open")
    }
}
