//! The one gate through which a thread's state changes, live and in replay alike.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::call::{Call, CallState};
use super::fold_steps::{Folded, require};
use super::frame::{Content, Entry, Frame};
use super::hold::{Resolution, Vote};
use super::preview::PreviewStage;
use super::thread::{Rejections, StoreRewinds, Thread, Transfer};
use super::weight::HistoryWeight;
use crate::base::{CallId, Position, Timestamp};
use crate::model::Message;
use crate::record::{
    CancelReason, Decision, Event, FramePath, Header, Input, Outcome, Record, Runner, ThreadKind,
};

/// A record does not follow from those before it, so the log is damaged.
#[derive(Debug, thiserror::Error)]
#[error("record {position} is inconsistent with those before it: {problem}")]
pub struct Inconsistent {
    position: Position,
    problem: &'static str,
}

impl Thread {
    /// Folds a whole log, or any prefix of one.
    pub fn replay(records: &[Arc<Record>]) -> Result<Self, Inconsistent> {
        let Some((Record { at, event: Event::ThreadCreated(header @ Header { parent: None, .. }) }, rest)) =
            records.split_first().map(|(first, rest)| (&**first, rest))
        else {
            return Err(Inconsistent { position: 0, problem: "a log must begin by creating its thread" });
        };
        let mut thread = Self::new(header.clone(), *at);
        rest.iter().try_for_each(|record| thread.apply(record))?;
        Ok(thread)
    }

    /// A thread that has only been created.
    pub(super) fn new(header: Header, at: Timestamp) -> Self {
        Self {
            header,
            created: at,
            updated: at,
            transfer: Transfer::default(),
            rewinds: StoreRewinds::default(),
            metadata: None,
            position: 1,
            frames: BTreeMap::from([(FramePath::ROOT, Frame::default())]),
            live: BTreeSet::new(),
            shared_state: None,
            state_updated_at: 0,
            state_shown: None,
            hidden_calls: BTreeMap::new(),
            calls: IndexMap::new(),
            unsettled: BTreeSet::new(),
            holds: IndexMap::new(),
            grants: Vec::new(),
            budget_changes: Vec::new(),
            turn: 0,
            caller: None,
            runs: IndexMap::new(),
            first_open_run: None,
            progress: 1,
            breaks: Vec::new(),
            draft: None,
            removed: BTreeSet::new(),
            rejections: Rejections::default(),
            weight: HistoryWeight::default(),
            outside: None,
            earlier: None,
        }
    }

    /// Folds the next record in. After an error the state must be thrown away.
    pub fn apply(&mut self, record: &Record) -> Result<(), Inconsistent> {
        self.position += 1;
        self.updated = record.at;
        self.weight.add(&record.event);
        if !matches!(
            record.event,
            Event::RunStarted(_)
                | Event::RunsEnded
                | Event::RunDeleted { .. }
                | Event::RunRetried { .. }
                | Event::ReplyLost { .. }
        ) {
            self.progress = self.position;
        }
        self.fold(record.at, &record.event)
            .map_err(|problem| Inconsistent { position: self.position - 1, problem })
    }

    fn fold(&mut self, time: Timestamp, event: &Event) -> Folded {
        require(!self.is_moved() || matches!(event, Event::Imported { .. }), "the thread has been moved")?;
        require(!self.is_past_snapshot(event), "it reaches back past the snapshot")?;
        match event {
            Event::ThreadCreated(header) => self.become_fork(time, header)?,
            Event::Annotated { metadata } => self.metadata = Some(metadata.clone()),
            Event::MessagesAdded { messages } => self.add_messages(messages)?,
            Event::HistoryRewound { keep } => self.rewind(*keep)?,
            Event::EntryRemoved { key } => self.remove_entry(*key)?,
            Event::StateSet { state } => {
                (self.shared_state, self.state_shown) = (Some(state.clone()), Some(state.clone()));
                self.state_updated_at = self.position;
            }
            Event::TurnStarted { setup_id, name, kind, by, generation, .. } => {
                self.note_turn_start(*generation);
                self.start_turn(*setup_id, name, *kind, by, time)?
            }
            Event::TurnCancelled { reason, .. } => {
                self.rewinds.is_superseded = *reason == CancelReason::Superseded && self.root().is_in_turn();
                self.cancel_within(&FramePath::ROOT, *reason)
            }
            Event::FrameStarted { frame, start } => self.start_frame(time, frame, start)?,
            Event::NodeRouted { frame, to, set } => self.route(frame, to, set)?,
            Event::Drafted(piece) => self.add_to_draft(piece)?,
            Event::ModelReplied { frame, reply, calls, cut_off, .. } => {
                self.add_reply(time, frame, reply, calls, *cut_off)?
            }
            Event::Compacted { frame, of, compaction, .. } => self.compact(frame, of, compaction)?,
            Event::ModelFailed { frame, failure } => self.fail_model(frame, failure)?,
            Event::AnswerRefused { frame, text } => self.correct(frame, text)?,
            Event::FrameResumed { frame } => self.resume(frame)?,
            Event::FrameEnded { frame, ending, output } => self.end_frame(frame, *ending, output.as_ref())?,
            Event::CallProposed { proposal, origin } => self.add_outside_call(time, proposal, origin)?,
            Event::CallerWaits(_) | Event::CallerLeft { .. } | Event::CallerTold { .. } => {}
            Event::CallBound { call, values } => self.bind(*call, values)?,
            Event::PreviewWanted { call } => self.advance_preview(*call, PreviewStage::Wanted)?,
            Event::PreviewSent { call, request, .. } => {
                self.advance_preview(*call, PreviewStage::Sent(request.clone(), self.position))?
            }
            Event::PreviewMade { call, preview } => {
                self.advance_preview(*call, PreviewStage::Made(preview.clone(), time))?
            }
            Event::HoldOpened { hold, call, subject, terms } => {
                self.open(time, *hold, *call, subject, terms)?
            }
            Event::VoteCast { hold, decision, by, reason } => self.vote(
                *hold,
                Vote { decision: decision.clone(), by: by.clone(), reason: reason.clone(), time },
            )?,
            Event::HoldDecided { hold, decision, by, reason } => self.decide(
                *hold,
                Vote { decision: decision.clone(), by: by.clone(), reason: reason.clone(), time },
            )?,
            Event::HoldReminded { hold } => self.remind(*hold)?,
            Event::HoldEscalated { hold, after } => self.escalate(*hold, *after)?,
            Event::HoldExpired { hold } => self.expire(time, *hold)?,
            Event::GrantMade { hold, scope, bounds } => self.make_grant(*hold, *scope, bounds.clone())?,
            Event::GrantUsed { hold, call, .. } => self.use_grant(*hold, *call)?,
            Event::GrantRevoked { hold, .. } | Event::GrantVoided { hold } => {
                self.grants.retain(|grant| grant.hold != *hold)
            }
            Event::BudgetReserved { call, charges } => self.reserve(time, *call, charges)?,
            Event::CallFrozen { call, .. } => self.freeze(*call)?,
            Event::CallReleased { call, .. } => self.release(*call)?,
            Event::CallParked { call } => self.under_way(*call)?.state = CallState::Parked,
            Event::CallDispatched { call, .. } => {
                let call = self.unsettled_mut(*call)?;
                require(call.state == CallState::Released, "the call is not released")?;
                require(call.cancelled.is_none(), "the call was cancelled")?;
                call.state = CallState::Dispatched;
                call.attempts += 1;
            }
            Event::InputRequired { call, round } => {
                let call = self.unsettled_mut(*call)?;
                require(call.state == CallState::Dispatched, "the call is not under way")?;
                call.state = CallState::Asking;
                call.input = Some(Input { round: round.clone(), answers: Vec::new() });
                call.rounds += 1;
            }
            Event::CallLost { call, cause, starts_afresh } => {
                let call = self.under_way(*call)?;
                require(call.attempts > 0, "the call was never sent")?;
                call.state = CallState::Lost(cause.clone());
                call.losses += 1;
                call.input.take_if(|_| *starts_afresh);
            }
            Event::CallSettled { call, outcome } => self.settle(time, *call, outcome)?,
            Event::ResultCameLate { call, .. } => {
                require(self.calls.contains_key(call), "there is no such call")?
            }
            Event::Moved { to, .. } => self.move_away(to.as_ref())?,
            Event::Imported { is_copy, generation, .. } => self.import(time, *is_copy, *generation),
            Event::StoreRewound(rewind) => self.fold_rewind(time, rewind)?,
            Event::Suspended(rewind) => self.suspend(Some(rewind)),
            Event::Unsuspended => self.suspend(None),
            Event::RunStarted(start) => self.start_run(time, start)?,
            Event::RunsEnded => self.end_runs(time)?,
            Event::RunRetried { run, attempt } => self.retry_run(*run, *attempt)?,
            Event::ReplyLost { run } => self.lose_reply(time, *run)?,
            Event::RunDeleted { run } => {
                let run = self.runs.get_mut(run).filter(|run| run.end.is_some());
                run.ok_or("no such run has ended")?.deleted = true
            }
        }
        self.note_outside(time, event)
    }

    /// Any other record that concerns an older turn names a call, hold or run that is then not found.
    fn is_past_snapshot(&self, event: &Event) -> bool {
        match event {
            Event::ThreadCreated(_) | Event::HistoryRewound { .. } | Event::EntryRemoved { .. } => {
                self.earlier.is_some()
            }
            // Whether the thread is kept then depends on all its other runs.
            Event::RunDeleted { .. } => self.earlier.is_some(),
            Event::RunStarted(start) => start.from < self.folded_from(),
            _ => false,
        }
    }

    fn become_fork(&mut self, time: Timestamp, header: &Header) -> Folded {
        let parent = header.parent.ok_or("the thread already exists")?;
        require(self.header.kind != ThreadKind::Call, "an outside call cannot be forked")?;
        let here = (self.id(), self.position - 1);
        require((parent.thread, parent.position) == here, "the fork is not where it says")?;
        require(!self.unsettled_calls().any(Call::blocks_fork), "a fork may not share an unsettled call")?;
        // A hold belongs to the log that raised it, so the fork asks again under a new id.
        for (hold, call) in self.open_holds().map(|hold| (hold.id, hold.call)).collect::<Vec<_>>() {
            self.holds.shift_remove(&hold);
            (self.calls[&call].state, self.calls[&call].approval) = (CallState::Proposed, None);
        }
        if let Some(end) = parent.history_end {
            let are_all_clients = self.unsettled_calls().all(Call::runs_in_client);
            require(are_all_clients, "a branch may not share an unsettled call")?;
            self.forget_after(end);
        }
        self.set_generation(header.generation);
        self.header = header.clone();
        self.created = time;
        self.metadata = None;
        self.grants.clear();
        self.forget_reservations();
        self.runs.clear();
        self.first_open_run = None;
        self.breaks.clear();
        Ok(())
    }

    fn add_messages(&mut self, messages: &[Message]) -> Folded {
        let at = self.position;
        if self.unsettled_calls().all(|call| call.cancelled.is_some()) {
            self.breaks.push(at - 1);
        }
        self.note_messages(messages);
        let entries = messages.iter().map(|message| Entry { at, content: Content::Given(message.clone()) });
        self.revise(&FramePath::ROOT)?.history.extend(entries);
        Ok(())
    }

    fn release(&mut self, id: CallId) -> Folded {
        let may_go = match self.unsettled_mut(id)?.state {
            CallState::Proposed | CallState::Lost(_) | CallState::Frozen | CallState::Parked => true,
            CallState::Asking => !self.calls[&id].has_question(),
            CallState::Held(hold) => {
                matches!(self.holds[&hold].decision(), Some(Decision::Approve { .. } | Decision::Retry))
            }
            _ => false,
        };
        require(may_go, "nothing allows the call to be released")?;
        let call = &mut self.calls[&id];
        call.was_released = true;
        call.state = match call.runner().ok_or("the call names no tool")? {
            Runner::Driver | Runner::Caller => CallState::Released,
            Runner::Client => CallState::WithClient,
            Runner::Core => CallState::InCore,
        };
        Ok(())
    }

    /// It may wait for long, so it takes from its budgets again when it goes.
    fn freeze(&mut self, id: CallId) -> Folded {
        let call = self.unsettled_mut(id)?;
        require(call.state == CallState::Released, "the call is not released")?;
        (call.state, call.has_asked) = (CallState::Frozen, true);
        self.give_back(id);
        Ok(())
    }

    fn settle(&mut self, time: Timestamp, id: CallId, outcome: &Outcome) -> Folded {
        let position = self.position;
        let call = self.unsettled_mut(id)?;
        call.settled_at = Some(position);
        if let CallState::Held(hold) = std::mem::replace(&mut call.state, CallState::Settled(outcome.clone()))
        {
            self.holds[&hold].resolution.get_or_insert(Resolution::unanswered(time, position));
        }
        if let (Outcome::StateUpdated, Some(changes)) = (outcome, self.calls[&id].arguments().get("changes"))
        {
            json_patch::merge(self.shared_state.get_or_insert_default(), changes);
            self.state_updated_at = position;
        }
        if outcome.denies_running() {
            self.give_back(id);
        }
        self.unsettled.retain(|&index| self.calls[index].id() != id);
        Ok(())
    }

    fn under_way(&mut self, id: CallId) -> Result<&mut Call, &'static str> {
        Some(self.unsettled_mut(id)?)
            .filter(|call| matches!(call.state, CallState::Released | CallState::Dispatched))
            .ok_or("the call is not under way")
    }
}
