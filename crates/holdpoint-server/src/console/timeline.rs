//! A thread's log as a page shows it: each frame's records beneath it, with who, how long and how many tokens.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use holdpoint_core::{
    Arguments, Author, Call, CallId, CancelReason, Decision, Ending, Event, FrameKind, FramePath, FrameRole,
    FrameStart, Hold, HoldId, Message, Outcome, Output, Part, Preview, Recap, Record, Reply, Runner, Subject,
    Task, Thread, Timestamp, Usage,
};
use holdpoint_runtime::model::RequestChange;
use serde_json::Value;

use super::budget::Budget;
use super::{graph, icon, labels, text, values};

/// The markup of an event that has no content.
const EVENT_BYTES: usize = 1 << 10;

/// How much of a record the budget covers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shown {
    Whole,
    /// Only that something happened.
    Mention,
    Nothing,
}

/// What a row tells of. The rows of a frame are in a section of their own.
enum Step<'a> {
    Frame { section: usize },
    Message(&'a Message),
    Turn(&'a str, &'a Author),
    Reply { reply: &'a Reply, is_cut_off: bool, took: i64, usage: Usage },
    Compaction { recap: &'a Recap, failure: Option<&'a str>, took: i64, usage: Usage },
    Call(&'a Call),
    Value(&'a Value),
    Result { call: &'a Call, outcome: &'a Outcome, is_late: bool, took: Option<i64> },
    Hold { hold: &'a Hold, call: &'a Call, event: &'a Event, waited: i64 },
    Reuse { hold: HoldId, call: &'a Call, rule: Option<&'a str>, by: &'a [Author] },
    Frozen(&'a Call),
    Preview(&'a Call, &'a Preview),
    Act { by: &'a Author, action: String },
    Note { title: &'a str, detail: &'a str },
    End(Ending, &'a Option<Arc<Output>>),
    Omission,
}

/// A step, with the number and the time of its record.
type Row<'a> = (Step<'a>, usize, Timestamp);

/// What has happened in one frame.
#[derive(Default)]
struct Section<'a> {
    path: FramePath,
    start: Option<&'a FrameStart>,
    rows: Vec<Row<'a>>,
    started: i64,
    took: Option<i64>,
    ending: Option<Ending>,
    /// When it last had something new to tell its model.
    prompted: i64,
    /// Its own, and that of the frames beneath it.
    usage: Usage,
}

#[derive(Template)]
#[template(path = "timeline.html")]
pub(super) struct Timeline<'a> {
    thread: &'a Thread,
    /// The root's comes first.
    sections: Vec<Section<'a>>,
    /// The section that each path stands for now. After a rewind, another frame can have the same path.
    indexes: HashMap<FramePath, usize>,
    dispatched: HashMap<CallId, i64>,
    /// Where each turn begins among the root's rows, and where the next would.
    turns: Vec<usize>,
    /// How many turns come before those that are shown.
    earlier: usize,
    /// Where the records that the budget covers begin among the root's rows.
    cut: Option<usize>,
    /// The record in hand.
    number: usize,
    at: Timestamp,
    shown: Shown,
}

/// What is shown of each record, from the last back to where the budget ends.
fn share_budget(thread: &Thread, records: &[Arc<Record>]) -> Vec<Shown> {
    let mut budget = Budget::TIMELINE;
    let share = |record: &Arc<Record>| {
        let whole = budget.all_or_nothing(|left| charge(thread, &record.event, left)).map(|()| Shown::Whole);
        whole.or_else(|| budget.take_bytes(EVENT_BYTES).map(|()| Shown::Mention))
    };
    records.iter().rev().map_while(share).collect()
}

/// Takes from the budget for all that is shown of an event.
fn charge(thread: &Thread, event: &Event, budget: &mut Budget) -> Option<()> {
    let (hold, decision) = match event {
        Event::RunStarted(_)
        | Event::RunsEnded
        | Event::Drafted(_)
        | Event::StateSet { .. }
        | Event::Annotated { .. }
        | Event::NodeRouted { .. }
        | Event::CallerWaits(_)
        | Event::BudgetReserved { .. }
        | Event::PreviewWanted { .. }
        | Event::PreviewSent { .. }
        | Event::GrantMade { .. }
        | Event::CallReleased { .. }
        | Event::CallDispatched { .. }
        | Event::InputRequired { .. } => return Some(()),
        Event::Compacted { compaction, failure, .. } => return budget.take(&(&compaction.recap, failure)),
        Event::TurnStarted { name, .. } => return budget.take(&[name; 2]),
        Event::ModelReplied { reply, calls, .. } => {
            return budget.take(&(&reply.text, &reply.reasoning, calls, request_changes(reply)));
        }
        Event::CallSettled { call, outcome } | Event::ResultCameLate { call, outcome, .. } => {
            return budget.take(&(thread.call(*call)?.tool_name(), outcome));
        }
        Event::GrantUsed { call, .. } | Event::CallFrozen { call, .. } | Event::PreviewMade { call, .. } => {
            return budget.take(&(thread.call(*call)?.tool_name(), event));
        }
        Event::HoldOpened { hold, .. }
        | Event::HoldReminded { hold }
        | Event::HoldEscalated { hold, .. }
        | Event::HoldExpired { hold }
        | Event::GrantRevoked { hold, .. } => (hold, None),
        Event::VoteCast { hold, decision, reason, .. }
        | Event::HoldDecided { hold, decision, reason, .. } => {
            budget.take(reason)?;
            (hold, Some(decision))
        }
        _ => return budget.take(event),
    };
    let (hold, call) = thread.hold(*hold)?;
    let question = if let Subject::Question { question, .. } = &hold.subject { Some(question) } else { None };
    budget.take(&(call.tool_name(), question, plan(hold, call), decision))?;
    values::edits(hold.arguments(call), decision, budget).map(drop)
}

impl<'a> Timeline<'a> {
    /// It shows the last `turns` turns.
    pub(super) fn of(thread: &'a Thread, records: &'a [Arc<Record>], turns: usize) -> Self {
        let mut timeline = Self {
            thread,
            sections: vec![Section::default()],
            indexes: HashMap::new(),
            dispatched: HashMap::new(),
            turns: vec![0],
            earlier: 0,
            cut: None,
            number: 0,
            at: Timestamp(0),
            shown: Shown::Nothing,
        };
        let mut shares = share_budget(thread, records);
        let first = records.len() - shares.len();
        for (number, record) in records.iter().enumerate() {
            (timeline.number, timeline.at) = (number, record.at);
            if number == first && first > 0 {
                timeline.cut = Some(timeline.sections[0].rows.len());
            }
            timeline.shown = shares.pop_if(|_| number >= first).unwrap_or(Shown::Nothing);
            timeline.read(&record.event);
        }
        timeline.turns.retain(|&start| start == 0 || start < timeline.sections[0].rows.len());
        Self { earlier: timeline.turns.len().saturating_sub(turns), ..timeline }
    }

    pub(super) fn usage(&self) -> Usage {
        self.sections[0].usage
    }

    fn read(&mut self, event: &'a Event) -> Option<()> {
        let (root, thread, at) = (&FramePath::ROOT, self.thread, self.at.0);
        let is_whole = self.shown == Shown::Whole;
        match event {
            Event::FrameStarted { frame, start } => {
                let (index, number, time) = (self.sections.len(), self.number, self.at);
                self.section(&frame.parent()?).rows.push((Step::Frame { section: index }, number, time));
                let section = Section { path: frame.clone(), start: Some(start), ..Section::default() };
                self.sections.push(Section { started: at, prompted: at, ..section });
                self.indexes.insert(frame.clone(), index);
                match &start.task {
                    _ if !is_whole => self.add(frame, Step::Omission),
                    Task::Call(proposal) => self.add_call(proposal.call.id),
                    Task::Value(value) => self.add(frame, Step::Value(value)),
                    Task::Member { .. } => {}
                }
            }
            Event::ModelReplied { frame, reply, calls, usage, cut_off } => {
                let usage = usage.unwrap_or_default();
                let took = at.saturating_sub(self.section(frame).prompted);
                frame.lineage().for_each(|above| self.section(&above).usage += usage);
                let step = Step::Reply { reply, is_cut_off: cut_off.is_some(), took, usage };
                self.add(frame, if is_whole { step } else { Step::Omission });
                calls.iter().filter(|_| is_whole).for_each(|each| self.add_call(each.call.id));
            }
            Event::Compacted { frame, compaction, usage, failure, .. } => {
                let usage = usage.unwrap_or_default();
                let took = at.saturating_sub(self.section(frame).prompted);
                frame.lineage().for_each(|above| self.section(&above).usage += usage);
                let step =
                    Step::Compaction { recap: &compaction.recap, failure: failure.as_deref(), took, usage };
                self.add(frame, if is_whole { step } else { Step::Omission });
            }
            Event::FrameEnded { frame, ending, output } => {
                let section = self.section(frame);
                (section.took, section.ending) = (Some(at.saturating_sub(section.started)), Some(*ending));
                if frame.is_root() {
                    self.add(root, if is_whole { Step::End(*ending, output) } else { Step::Omission });
                    self.turns.push(self.sections[0].rows.len());
                }
            }
            Event::CallDispatched { call, .. } => drop(self.dispatched.insert(*call, at)),
            _ if !is_whole => self.add(root, Step::Omission),
            Event::MessagesAdded { messages } => {
                messages.iter().for_each(|message| self.add(root, Step::Message(message)));
            }
            Event::TurnStarted { name, by, .. } => self.add(root, Step::Turn(name, by)),
            Event::CallProposed { proposal, .. } => self.add_call(proposal.call.id),
            Event::CallerLeft { .. } => self.note(root, "The caller went away without an answer", ""),
            Event::CallerTold { .. } => self.note(root, "The caller was told where the call stands", ""),
            Event::ModelFailed { frame, failure } => self.note(frame, "The model failed", &failure.message),
            Event::FrameResumed { frame } => self.note(frame, "The model was asked again", ""),
            Event::AnswerRefused { frame, text } => {
                self.note(frame, "The answer did not fit its schema", text)
            }
            Event::CallParked { call } => {
                self.note(&thread.call(*call)?.frame, "It waits for credentials", "")
            }
            Event::CallLost { call, cause, .. } => {
                self.note(&thread.call(*call)?.frame, "The result was lost", cause)
            }
            Event::CallSettled { call, outcome } | Event::ResultCameLate { call, outcome, .. } => {
                let took = self.dispatched.get(call).map(|&sent| at.saturating_sub(sent));
                let (call, is_late) = (thread.call(*call)?, matches!(event, Event::ResultCameLate { .. }));
                self.section(&call.frame).prompted = at;
                if !is_only_a_question(call) {
                    self.add(&call.frame, Step::Result { call, outcome, is_late, took });
                }
            }
            Event::HoldOpened { hold, .. }
            | Event::VoteCast { hold, .. }
            | Event::HoldDecided { hold, .. }
            | Event::HoldReminded { hold }
            | Event::HoldEscalated { hold, .. }
            | Event::HoldExpired { hold } => {
                let (hold, call) = thread.hold(*hold)?;
                let waited = at.saturating_sub(hold.opened.0);
                self.add(&call.frame, Step::Hold { hold, call, event, waited });
            }
            Event::GrantUsed { hold, call, rule, by } => {
                let call = thread.call(*call)?;
                self.add(&call.frame, Step::Reuse { hold: *hold, call, rule: rule.as_deref(), by });
            }
            Event::CallFrozen { call, .. } => {
                let call = thread.call(*call)?;
                self.add(&call.frame, Step::Frozen(call));
            }
            Event::PreviewMade { call, preview } => {
                let call = thread.call(*call)?;
                self.add(&call.frame, Step::Preview(call, preview));
            }
            Event::GrantRevoked { hold, by } => {
                let tool = thread.hold(*hold)?.1.tool_name();
                self.act(by, &format!("revoked the grant for {tool}"));
            }
            Event::TurnCancelled { by, reason: CancelReason::Superseded } => {
                self.act(by, "ended the turn by changing the conversation")
            }
            Event::TurnCancelled { by, reason: CancelReason::Withdrawn } => self.act(by, "withdrew the call"),
            Event::TurnCancelled { by, .. } => self.act(by, "stopped the turn"),
            Event::Moved { by, .. } => self.act(by, "moved the thread to another store"),
            Event::Imported { by, .. } => self.act(by, "imported the thread"),
            Event::StoreRewound(rewind) => self.note(root, "The store went back in time", &rewind.cause),
            Event::Suspended(rewind) => {
                self.note(root, "Suspended, because the store is in doubt", &rewind.cause)
            }
            Event::Unsuspended => self.note(root, "No longer suspended", ""),
            Event::HistoryRewound { .. } => self.note(root, "The client went back to an earlier message", ""),
            Event::EntryRemoved { .. } => {
                self.note(root, "The client removed a message from the history", "")
            }
            Event::ThreadCreated(header) if header.parent.is_some() => self.note(root, "Forked here", ""),
            _ => {}
        }
        Some(())
    }

    fn section(&mut self, frame: &FramePath) -> &mut Section<'a> {
        &mut self.sections[self.indexes.get(frame).copied().unwrap_or(0)]
    }

    fn add(&mut self, frame: &FramePath, step: Step<'a>) {
        if self.shown != Shown::Nothing {
            let (number, at) = (self.number, self.at);
            let section = self.section(frame);
            section.prompted = at.0;
            section.rows.push((step, number, at));
        }
    }

    fn note(&mut self, frame: &FramePath, title: &'a str, detail: &'a str) {
        self.add(frame, Step::Note { title, detail });
    }

    fn act(&mut self, by: &'a Author, action: &str) {
        self.add(&FramePath::ROOT, Step::Act { by, action: action.into() });
    }

    fn add_call(&mut self, id: CallId) {
        if let Some(call) = self.thread.call(id).filter(|call| !is_only_a_question(call)) {
            self.add(&call.frame, Step::Call(call));
        }
    }

    /// Puts the rows of each frame after its own, and then a `None`, so that the template need not recurse.
    fn flatten<'s>(&'s self, rows: &'s [Row<'a>]) -> Vec<Option<&'s Row<'a>>> {
        let mut flat = Vec::new();
        for row in rows {
            flat.push(Some(row));
            if let (Step::Frame { section }, ..) = *row {
                flat.extend(self.flatten(&self.sections[section].rows).into_iter().chain([None]));
            }
        }
        flat
    }

    /// The name, role and state of a frame.
    fn heading(&self, index: &usize) -> Option<(&str, &str, Option<&str>)> {
        let Section { ref path, start: Some(start), ending, .. } = self.sections[*index] else { return None };
        let current = self.thread.frame(path).filter(|_| self.indexes.get(path) == Some(index));
        let state = current.map(|frame| graph::state_of(self.thread, path, frame));
        let role = match (&start.role, &start.task) {
            (FrameRole::Manager, _) => "manager",
            (_, Task::Member { kind: FrameKind::Workflow, .. }) => "workflow",
            (_, Task::Member { .. }) => "agent",
            _ => "step",
        };
        Some((&start.name, role, ending.map(Ending::name).or(state)))
    }
}

/// Its hold and the answer say all that there is to say of it.
fn is_only_a_question(call: &Call) -> bool {
    call.runner() == Some(Runner::Core) && call.has_asked && !call.is_gated()
}

/// The plan that a review is about.
fn plan<'a>(hold: &'a Hold, call: &'a Call) -> Option<&'a str> {
    hold.arguments(call).get("plan").filter(|_| matches!(hold.subject, Subject::PlanReview))?.as_str()
}

/// A call's arguments as it was proposed, with what the operator binds. An edit shows where it was made.
fn proposed_arguments(call: &Call) -> text::Markup {
    let mut arguments = call.made.arguments.clone();
    arguments.extend(call.bound.iter().flat_map(|bound| (**bound).clone()));
    values::arguments(&arguments, Some(call))
}

fn request_changes(reply: &Reply) -> Vec<RequestChange> {
    RequestChange::all_in(reply.native.as_ref())
}

/// Their share of the budget is taken already.
fn edits(asked: &Arguments, decision: &Decision) -> Option<Vec<values::Change>> {
    values::edits(asked, Some(decision), &mut Budget::TIMELINE.clone())
}

#[cfg(test)]
mod tests {
    use holdpoint_core::{Channel, Digest, Header, ThreadKind};

    use super::*;

    #[test]
    fn an_imported_log_may_have_any_times() {
        let header = Header {
            id: format!("thread_{}", "0".repeat(24)).parse().unwrap(),
            tenant: "default".into(),
            owner: "ann".into(),
            kind: ThreadKind::Chain,
            alias: None,
            parent: None,
            generation: Default::default(),
        };
        let (setup_id, by) = (Digest::of_bytes(&[]), Author::new("ann", Channel::Api));
        let turn = Event::TurnStarted {
            setup_id,
            name: "clerk".into(),
            kind: FrameKind::Agent,
            by,
            generation: Default::default(),
            new_definitions: Vec::new(),
        };
        let (frame, reply) = (FramePath::ROOT, Arc::new(Reply::default()));
        let reply = Event::ModelReplied { frame, reply, calls: Vec::new(), cut_off: None, usage: None };
        let records = [(0, Event::ThreadCreated(header)), (i64::MIN, turn), (i64::MAX, reply)]
            .map(|(at, event)| Arc::new(Record { at: Timestamp(at), event }));

        let html = Timeline::of(&Thread::replay(&records).unwrap(), &records, 1).to_string();

        assert!(html.contains(&text::duration(&i64::MAX)), "{html}");
    }
}
