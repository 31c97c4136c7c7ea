//! Folds the records that start, feed and end frames.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::call::{Call, CallState, MemberRef};
use super::fold_steps::{Folded, require};
use super::frame::{Content, Entry, Frame, FrameState};
use super::thread::Thread;
use crate::base::{Digest, Position, Timestamp};
use crate::model::{CutOff, Message, ModelFailure, Reply};
use crate::record::{
    Author, CancelReason, Ending, EntryKey, FrameKind, FramePath, FrameRole, FrameStart, Output, Proposal,
    Runner, Task, ThreadKind,
};

/// How deeply frames may nest. An agent may have itself as a tool, so there has to be a limit.
pub(crate) const MAX_NESTING: usize = 16;

/// How long a new turn waits for the result of a call that was stopped, perhaps because it hangs.
const STOPPED_CALL_WAIT: Duration = Duration::from_secs(3);

impl Thread {
    pub(super) fn start_turn(
        &mut self,
        setup_id: Digest,
        name: &str,
        kind: FrameKind,
        by: &Author,
        time: Timestamp,
    ) -> Folded {
        let root = self.root();
        require(kind != FrameKind::Step, "a turn needs an agent or a workflow")?;
        let is_outside = self.header.kind == ThreadKind::Call;
        require((kind == FrameKind::External) == is_outside, "the turn does not fit its kind of thread")?;
        require(!is_outside || self.turn == 0, "an outside call has one turn")?;
        let are_agents = root.kind == FrameKind::Agent && kind == FrameKind::Agent;
        require(!root.is_in_turn() || are_agents, "a workflow's turn cannot be joined")?;
        // A client's own loop starts again with each of its results, but to a person that is one turn.
        let goes_on = root.is_in_turn() && root.last_user_message() <= root.started_at;
        if root.ending().is_some_and(|ending| ending != Ending::Answered) {
            let began = root.started_at;
            // What a frame did reaches later turns through its answer, and there may have been none.
            self.remind_models_of(|call| call.proposed_at > began && !call.frame.is_root());
        }
        for &index in &self.unsettled {
            let call = &mut self.calls[index];
            if call.cancelled.is_some() && call.frame.is_root() {
                call.awaited_until.get_or_insert(time.after(STOPPED_CALL_WAIT));
            }
        }
        self.turn += u32::from(!goes_on);
        self.transfer.note_turn(setup_id);
        self.reopen_last_question();
        self.caller = Some(Arc::new(by.clone()));
        self.state_shown.clone_from(&self.shared_state);
        let started_at = self.position;
        let root = self.revise(&FramePath::ROOT)?;
        *root = Frame {
            state: FrameState::Active,
            kind,
            member: Some(MemberRef { setup_id, name: name.into() }),
            started_at,
            revision: started_at,
            children: root.children.end..root.children.end,
            history: std::mem::take(&mut root.history),
            compactions: std::mem::take(&mut root.compactions),
            forgotten: std::mem::take(&mut root.forgotten),
            ..Frame::default()
        };
        self.live.insert(FramePath::ROOT);
        Ok(())
    }

    pub(super) fn start_frame(
        &mut self,
        time: Timestamp,
        path: &FramePath,
        start: &Arc<FrameStart>,
    ) -> Folded {
        let at = self.position;
        let above = path.parent().ok_or("only a turn starts the root")?;
        require(path.depth() <= MAX_NESTING, "the frame is nested too deeply")?;
        let parent = self.frames.get(&above).filter(|parent| parent.is_in_turn());
        let mut member = parent.and_then(|parent| parent.member.clone());
        if let FrameRole::Tool(call) = start.role {
            let call = self.unsettled_mut(call)?;
            require(call.state == CallState::InCore && call.frame == above, "the call cannot start a frame")?;
            call.state = CallState::Delegated(path.clone());
            // The call's own, since a new message may have begun another turn above it.
            member = member.and(Some(call.member.clone()));
        }
        let mut member = member.ok_or("the frame above is not in a turn")?;
        self.add_child(&above, path, start)?;

        let mut frame = Frame {
            state: FrameState::Active,
            kind: FrameKind::Step,
            started_at: at,
            revision: at,
            ..Frame::default()
        };
        if let Task::Member { member: name, kind, prompt, inherits } = &start.task {
            require(!inherits || self.has_settled(&above), "the frame would see a call without a result")?;
            require(
                matches!(kind, FrameKind::Agent | FrameKind::Workflow),
                "a member is an agent or a workflow",
            )?;
            (member.name, frame.kind) = (name.as_str().into(), *kind);
            let entry = |text| Entry { at, content: Content::Given(Message::user(text)) };
            frame.history.extend(prompt.iter().map(entry));
        }
        self.frames.insert(path.clone(), Frame { member: Some(member), start: Some(start.clone()), ..frame });
        self.live.insert(path.clone());
        if let Task::Call(proposal) = &start.task {
            let reply = Arc::new(Reply { id: proposal.call.id.with_prefix("step_"), ..Reply::default() });
            self.propose(time, path, &reply, std::slice::from_ref(proposal), None)?;
        }
        Ok(())
    }

    fn add_child(&mut self, above: &FramePath, path: &FramePath, start: &FrameStart) -> Folded {
        let at = self.position;
        let parent = self.frames.get_mut(above).ok_or("there is no such frame")?;
        require(path.index() == Some(parent.children.end), "the frame is not its parent's next")?;
        let is_tool = matches!(start.role, FrameRole::Tool(_));
        require((parent.kind == FrameKind::Workflow) != is_tool, "the frame above cannot start this one")?;
        parent.children.end += 1;
        if let FrameRole::Node(sources) = &start.role {
            for source in sources {
                let delivery =
                    parent.deliveries.iter().position(|(from, to)| from == source && *to == start.name);
                parent.deliveries.remove(delivery.ok_or("the node has no such input")?);
            }
        }
        let Some(briefing) = &start.briefing else { return Ok(()) };
        parent.history.push(Entry { at, content: Content::Instructed(Message::user(&briefing.text)) });
        if briefing.resets {
            let began = parent.started_at;
            parent.forgotten.push(began + 1..at);
            parent.drop_compactions_from(began + 1);
            self.remind_models_of(|call| call.proposed_at > began && call.frame.is_within(above));
        }
        Ok(())
    }

    pub(super) fn add_reply(
        &mut self,
        time: Timestamp,
        path: &FramePath,
        reply: &Arc<Reply>,
        calls: &[Proposal],
        cut_off: Option<CutOff>,
    ) -> Folded {
        self.asking(path)?.replies += 1;
        self.propose(time, path, reply, calls, cut_off)?;
        if cut_off == Some(CutOff::ContentFilter) && calls.is_empty() {
            self.note_filtered_reply(path);
        }
        Ok(())
    }

    pub(super) fn fail_model(&mut self, path: &FramePath, failure: &ModelFailure) -> Folded {
        self.asking(path)?.state = FrameState::Failed(failure.clone());
        self.note_failure(path, failure);
        Ok(())
    }

    pub(super) fn correct(&mut self, path: &FramePath, text: &str) -> Folded {
        let at = self.position;
        self.asking(path)?.history.push(Entry { at, content: Content::Instructed(Message::user(text)) });
        Ok(())
    }

    pub(super) fn resume(&mut self, path: &FramePath) -> Folded {
        let frame = self.revise(path)?;
        let FrameState::Failed(failure) = std::mem::replace(&mut frame.state, FrameState::Active) else {
            return Err("the frame has not failed");
        };
        self.note_retry(&failure);
        Ok(())
    }

    pub(super) fn end_frame(
        &mut self,
        path: &FramePath,
        ending: Ending,
        output: Option<&Arc<Output>>,
    ) -> Folded {
        let at = self.position;
        require(self.has_settled(path), "the frame has a call without a result")?;
        require(self.frames.get(path).is_some_and(Frame::is_in_turn), "the frame is not in a turn")?;
        self.cancel_within(path, CancelReason::Abandoned);
        if ending == Ending::Failed && !path.is_root() {
            // A workflow goes on after a failure, so the client is never shown what it names.
            self.rejections.named.clear();
        }
        let frame = self.revise(path)?;
        frame.state = FrameState::Ended(ending);
        frame.output = output.cloned();
        if let Some(output) = output.filter(|_| frame.kind == FrameKind::Workflow && ending != Ending::Failed)
        {
            let reply = Arc::new(Reply { id: output.id.clone(), text: output.text(), ..Reply::default() });
            frame.history.push(Entry { at, content: Content::Replied { reply, calls: 0..0, cut_off: None } });
        }
        if frame.role() == Some(&FrameRole::Participant)
            && let Some(parent) = path.parent().and_then(|above| self.frames.get_mut(&above))
        {
            parent.history.push(Entry { at, content: Content::Participant(path.clone()) });
        }
        Ok(())
    }

    pub(super) fn route(&mut self, path: &FramePath, to: &[String], set: &Map<String, Value>) -> Folded {
        let is_due = |node: &&mut Frame| node.ending().is_some() && node.routed.is_none();
        self.frames.get_mut(path).filter(is_due).ok_or("the node has nothing to send")?.routed =
            Some(to.into());
        let (above, index) = path.parent().zip(path.index()).ok_or("the root is not a node")?;
        let graph = self.frames.get_mut(&above).ok_or("there is no such frame")?;
        graph.variables.extend(set.clone());
        graph.deliveries.extend(to.iter().map(|to| (index, to.clone())));
        Ok(())
    }

    pub(super) fn remove_entry(&mut self, key: EntryKey) -> Folded {
        require(!self.root().is_in_turn(), "the turn has not ended")?;
        let index =
            self.keyed_entries().position(|(other, _)| other == key).ok_or("there is no such entry")?;
        let root = self.revise(&FramePath::ROOT)?;
        root.drop_compactions_from(key.at);
        let calls = root.history.remove(index).calls().clone();
        // The model must still know what was sent, or it might send it again.
        for index in calls.filter(|&index| self.calls[index].attempts > 0) {
            self.hidden_calls.entry(index).or_insert(self.position);
        }
        self.removed.insert(key);
        Ok(())
    }

    /// Keeps the root's first entries, with the frames that led to them.
    pub(super) fn rewind(&mut self, keep: usize) -> Folded {
        require(self.unsettled_calls().all(|call| call.cancelled.is_some()), "a call is still waiting")?;
        require(keep <= self.root().history.len(), "the history is not that long")?;
        let end = self.end_of_entries(keep);
        self.remind_models_of(|call| call.proposed_at > end);
        self.breaks.push(self.position - 1);
        let root = self.revise(&FramePath::ROOT)?;
        root.drop_compactions_from(root.history.get(keep).map_or(Position::MAX, |entry| entry.at));
        root.history.truncate(keep);
        self.forget_after(end);
        Ok(())
    }

    /// Leaves the thread between turns, with the history that it had at `end`.
    pub(super) fn forget_after(&mut self, end: Position) {
        self.frames.retain(|path, frame| path.is_root() || frame.started_at <= end);
        for (path, frame) in &mut self.frames {
            frame.history.retain(|entry| entry.at <= end);
            frame.drop_compactions_from(end.saturating_add(1));
            if path.is_root() {
                frame.state = FrameState::New;
            } else if frame.is_in_turn() {
                frame.state = FrameState::Ended(Ending::Cancelled);
            }
        }
        self.live.clear();
    }

    /// The position by which the root's first entries, and all that their calls began, were over.
    pub(crate) fn end_of_entries(&self, count: usize) -> Position {
        let Some(last) = self.root().history.iter().take(count).next_back() else { return 0 };
        self.calls_in(last.calls()).filter_map(|call| call.settled_at).fold(last.at, Position::max)
    }

    pub(super) fn propose(
        &mut self,
        time: Timestamp,
        path: &FramePath,
        reply: &Arc<Reply>,
        calls: &[Proposal],
        cut_off: Option<CutOff>,
    ) -> Folded {
        let (at, first) = (self.position, self.calls.len());
        let frame = self.revise(path)?;
        let content = Content::Replied { reply: reply.clone(), calls: first..first + calls.len(), cut_off };
        frame.history.push(Entry { at, content });
        let (member, caller) =
            frame.member.clone().zip(self.caller.clone()).ok_or("the frame is not in a turn")?;
        for proposal in calls {
            require(proposal.call.id.thread() == self.id(), "the call's id is another thread's")?;
            let needs_claim = proposal.tool.as_ref().is_some_and(|tool| tool.runner == Runner::Caller);
            require(
                !needs_claim || self.header.kind == ThreadKind::Call,
                "the call has no caller to run it",
            )?;
            let provenance = self.transfer.provenance(member.setup_id);
            let provenance =
                if self.rewinds.rewound_turn.is_some() { provenance.after_rewind() } else { provenance };
            let call = Call::new(proposal, path.clone(), member.clone(), caller.clone(), at);
            let (generation, number) = (self.rewinds.generation, self.call_count() + 1);
            let call = Call { provenance, generation, made_at: time, number, ..call };
            let (index, earlier) = self.calls.insert_full(call.id(), call);
            require(earlier.is_none(), "two calls have one id")?;
            self.unsettled.insert(index);
        }
        Ok(())
    }

    /// A frame that is in a position to ask its model.
    pub(super) fn asking(&mut self, path: &FramePath) -> Result<&mut Frame, &'static str> {
        let is_asking = self.frames.get(path).is_some_and(|frame| self.is_asking(path, frame));
        require(is_asking, "the frame is not waiting for a model")?;
        self.revise(path)
    }
}
