//! A thread's log as a story: each frame's records beneath it, with who, how long and how many tokens.

use std::collections::HashMap;
use std::sync::Arc;

use holdpoint_core::{
    Author, Call, CallId, CancelReason, Decision, Duty, Ending, Event, FrameKind, FramePath, FrameStart,
    HoldId, Record, Runner, Subject, Task, Thread, Usage,
};
use holdpoint_runtime::views;
use minijinja::{Value, context};

use super::room::Room;
use super::{card, graph, holds, values};

/// The markup of an event that has no content.
const EVENT_BYTES: usize = 1 << 10;

/// How much of a record there is room for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shown {
    Whole,
    /// Only that something happened.
    Mention,
    Nothing,
}

enum Item {
    Event(Value),
    Chapter(usize),
}

/// What has happened in one frame.
#[derive(Default)]
struct Chapter {
    path: FramePath,
    start: Option<Arc<FrameStart>>,
    items: Vec<Item>,
    started: i64,
    ended: Option<(i64, Ending)>,
    /// When it last had something new to tell its model.
    prompted: i64,
    /// Its own, and that of the frames beneath it.
    usage: Usage,
}

struct Story<'a> {
    thread: &'a Thread,
    /// The root's comes first.
    chapters: Vec<Chapter>,
    /// The chapter that each path stands for now. After a rewind, another frame can have the same path.
    places: HashMap<FramePath, usize>,
    dispatched: HashMap<CallId, i64>,
    /// Where each turn begins among the root's items, and where the next would.
    turns: Vec<usize>,
    /// The record in hand.
    number: usize,
    at: i64,
    shown: Shown,
}

/// The last `turns` turns as one flat list, in which `open` and `close` bracket each frame.
pub(super) fn of(thread: &Thread, records: &[Arc<Record>], turns: usize) -> Value {
    let (chapters, (places, dispatched)) = (vec![Chapter::default()], Default::default());
    let mut story = Story {
        thread,
        chapters,
        places,
        dispatched,
        turns: vec![0],
        number: 0,
        at: 0,
        shown: Shown::Nothing,
    };
    let mut shares = share_room(thread, records);
    let first = records.len() - shares.len();
    // Where the records that there is room for begin among the root's items.
    let mut cut = None;
    for (number, record) in records.iter().enumerate() {
        (story.number, story.at) = (number, record.at.0);
        if number == first && first > 0 {
            cut = Some(story.chapters[0].items.len());
        }
        story.shown = if number < first { Shown::Nothing } else { shares.pop().unwrap_or(Shown::Nothing) };
        story.read(&record.event);
    }
    let root = std::mem::take(&mut story.chapters[0]);
    story.turns.retain(|&start| start == 0 || start < root.items.len());
    let earlier = story.turns.len().saturating_sub(turns);
    let mut items = Vec::new();
    let start = story.turns[earlier];
    story.flatten(&root.items[start..], &mut items);
    context! { items, earlier, is_cut => cut.is_some_and(|cut| start <= cut), usage => root.usage }
}

/// What is shown of each record, from the last back to where the room ends.
fn share_room(thread: &Thread, records: &[Arc<Record>]) -> Vec<Shown> {
    let mut room = Room::TIMELINE;
    let share = |record: &Arc<Record>| {
        let mut left = room.clone();
        if take_room(thread, &record.event, &mut left).is_none() {
            return room.take_bytes(EVENT_BYTES).map(|()| Shown::Mention);
        }
        room = left;
        Some(Shown::Whole)
    };
    records.iter().rev().map_while(share).collect()
}

/// Takes the room for all that [`Story::read`] shows of an event.
fn take_room(thread: &Thread, event: &Event, room: &mut Room) -> Option<()> {
    let (hold, decision) = match event {
        Event::RunStarted(_)
        | Event::RunsEnded
        | Event::Drafted(_)
        | Event::StateSet { .. }
        | Event::Annotated { .. }
        | Event::NodeRouted { .. }
        | Event::CallReleased { .. }
        | Event::CallDispatched { .. }
        | Event::InputRequired { .. } => return Some(()),
        Event::TurnStarted { name, .. } => return room.take(&[name; 2]),
        Event::ModelReplied { reply, calls, .. } => {
            return room.take(&(&reply.text, &reply.reasoning, calls));
        }
        Event::CallSettled { call, outcome } | Event::ResultCameLate { call, outcome, .. } => {
            return room.take(&(thread.call(*call)?.tool_name(), outcome));
        }
        Event::HoldOpened { hold, .. } | Event::HoldExpired { hold } | Event::GrantRevoked { hold, .. } => {
            (hold, None)
        }
        Event::VoteCast { hold, decision, .. } | Event::HoldDecided { hold, decision, .. } => {
            (hold, Some(decision))
        }
        _ => return room.take(event),
    };
    let (hold, call) = thread.hold(*hold)?;
    room.take(&(call.tool_name(), question(&hold.subject), decision))?;
    if let Some(edited) = decision.and_then(Decision::edit) {
        values::changes(&hold.arguments(call).clone().into(), &edited.clone().into(), room)?;
    }
    Some(())
}

fn question(subject: &Subject) -> Option<&String> {
    if let Subject::Question { question, .. } = subject { Some(question) } else { None }
}

impl Story<'_> {
    fn read(&mut self, event: &Event) -> Option<()> {
        let (root, thread, at) = (&FramePath::ROOT, self.thread, self.at);
        let is_whole = self.shown == Shown::Whole;
        match event {
            Event::FrameStarted { frame, start } => {
                let (place, path, start_record) = (self.chapters.len(), frame.clone(), Some(start.clone()));
                self.chapter(&frame.parent()?).items.push(Item::Chapter(place));
                self.chapters.push(Chapter {
                    path,
                    start: start_record,
                    started: at,
                    prompted: at,
                    ..Chapter::default()
                });
                self.places.insert(frame.clone(), place);
                match &start.task {
                    _ if !is_whole => self.leave_out(frame),
                    Task::Call(proposal) => self.add_call(thread.call(proposal.call.id)?),
                    Task::Value(value) => {
                        self.add(frame, "value", context! { value => values::outline(value) })
                    }
                    Task::Member { .. } => {}
                }
            }
            Event::ModelReplied { frame, reply, calls, usage, cut_off } => {
                for above in frame.lineage() {
                    self.chapter(&above).usage += usage.unwrap_or_default();
                }
                if !is_whole {
                    self.leave_out(frame);
                    return Some(());
                }
                let took = at.saturating_sub(self.chapter(frame).prompted);
                let (text, reasoning) = (&reply.text, &reply.reasoning);
                self.add(frame, "reply", context! { text, reasoning, took, usage, cut_off });
                calls
                    .iter()
                    .filter_map(|each| thread.call(each.call.id))
                    .for_each(|call| self.add_call(call));
            }
            Event::FrameEnded { frame, ending, output } => {
                self.chapter(frame).ended = Some((at, *ending));
                if frame.is_root() {
                    if is_whole {
                        let output = output.as_ref().map(|output| output.text());
                        self.add(root, "end", context! { ending => ending.name(), output });
                    } else {
                        self.leave_out(root);
                    }
                    let next = self.chapter(root).items.len();
                    self.turns.push(next);
                }
            }
            Event::CallDispatched { call } => drop(self.dispatched.insert(*call, at)),
            _ if !is_whole => self.leave_out(root),
            Event::MessagesAdded { messages } => {
                messages.iter().for_each(|message| self.add(root, "message", holds::given(message)));
            }
            Event::TurnStarted { name, by, .. } => self.add(root, "turn", context! { name, ..author(by) }),
            Event::ModelFailed { frame, failure } => self.note(frame, "The model failed", &failure.message),
            Event::FrameResumed { frame } => self.note(frame, "The model was asked again", ""),
            Event::AnswerRefused { frame, text } => {
                self.note(frame, "The answer did not fit its schema", text)
            }
            Event::CallParked { call } => {
                self.note(&thread.call(*call)?.frame, "It waits for credentials", "")
            }
            Event::CallLost { call, cause } => {
                self.note(&thread.call(*call)?.frame, "The result was lost", cause)
            }
            Event::CallSettled { call, outcome } | Event::ResultCameLate { call, outcome, .. } => {
                let call = thread.call(*call)?;
                let result = context! {
                    tool => call.tool_name(),
                    result => card::result(outcome),
                    took => self.dispatched.get(&call.id()).map(|&sent| at.saturating_sub(sent)),
                    is_late => matches!(event, Event::ResultCameLate { .. }),
                };
                self.chapter(&call.frame).prompted = at;
                if !is_only_a_question(call) {
                    self.add(&call.frame, "result", result);
                }
            }
            Event::HoldOpened { hold, subject, .. } => {
                let rule = if let Subject::Approval { rule, .. } = subject { rule.as_ref() } else { None };
                let is_open = thread.hold(*hold)?.0.closure.is_none();
                self.add_about(*hold, "hold", context! { rule, is_open })?;
            }
            Event::VoteCast { hold, decision, by } => self.add_answer(*hold, "vote", decision, by)?,
            Event::HoldDecided { hold, decision, by } => self.add_answer(*hold, "decision", decision, by)?,
            Event::HoldExpired { hold } => self.add_about(*hold, "expiry", context! {})?,
            Event::GrantUsed { hold, call } => {
                self.add(&thread.call(*call)?.frame, "reuse", context! { hold => hold.to_string() });
            }
            Event::GrantRevoked { hold, by } => {
                let deed =
                    format!("revoked the remembered approval of {}", thread.hold(*hold)?.1.tool_name());
                self.act(by, &deed);
            }
            Event::TurnCancelled { by, reason: CancelReason::Superseded } => {
                self.act(by, "ended the turn by changing the conversation")
            }
            Event::TurnCancelled { by, .. } => self.act(by, "stopped the turn"),
            Event::Moved { by, .. } => self.act(by, "moved the thread to another store"),
            Event::Imported { by, .. } => self.act(by, "imported the thread"),
            Event::StoreRewound(gap) => self.note(root, "The store went back in time", &gap.cause),
            Event::Suspended(gap) => self.note(root, "Suspended, because the store is in doubt", &gap.cause),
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

    fn chapter(&mut self, frame: &FramePath) -> &mut Chapter {
        &mut self.chapters[self.places.get(frame).copied().unwrap_or(0)]
    }

    fn add(&mut self, frame: &FramePath, kind: &str, details: Value) {
        let (number, at) = (self.number, self.at);
        let chapter = self.chapter(frame);
        chapter.prompted = at;
        chapter.items.push(Item::Event(context! { kind, number, at, ..details }));
    }

    fn leave_out(&mut self, frame: &FramePath) {
        if self.shown == Shown::Mention {
            self.add(frame, "omission", context! {});
        }
    }

    fn note(&mut self, frame: &FramePath, title: &str, text: &str) {
        self.add(frame, "note", context! { title, text });
    }

    fn act(&mut self, by: &Author, deed: &str) {
        self.add(&FramePath::ROOT, "act", context! { deed, ..author(by) });
    }

    /// A call as it was proposed, with what the operator binds. An edit shows where it was made.
    fn add_call(&mut self, call: &Call) {
        if is_only_a_question(call) {
            return;
        }
        let mut arguments = call.made.arguments.clone();
        arguments.extend(call.bound.iter().flat_map(|bound| (**bound).clone()));
        let arguments = values::outline_with(&arguments.into(), |name| call.is_bound(name));
        self.add(
            &call.frame,
            "call",
            context! { server => call.server(), tool => call.tool_name(), arguments },
        );
    }

    fn add_about(&mut self, id: HoldId, kind: &str, details: Value) -> Option<()> {
        let (hold, call) = self.thread.hold(id)?;
        let about = context! {
            hold => id.to_string(),
            hold_kind => hold.subject.kind(),
            tool => (hold.is_approval() || hold.is_unknown_outcome()).then(|| call.tool_name()),
            question => question(&hold.subject),
            waited => self.at.saturating_sub(hold.opened.0),
            ..details
        };
        self.add(&call.frame, kind, about);
        Some(())
    }

    fn add_answer(&mut self, id: HoldId, kind: &str, decision: &Decision, by: &Author) -> Option<()> {
        let (hold, call) = self.thread.hold(id)?;
        // Its share of the room is taken already.
        let answer =
            card::answer(decision, &hold.arguments(call).clone().into(), &mut Room::TIMELINE.clone())?;
        self.add_about(
            id,
            kind,
            context! { action => views::Decision::from(decision).action(), answer, ..author(by) },
        )
    }

    fn heading(&self, place: usize, chapter: &Chapter) -> Value {
        let Chapter { path, start, ended, .. } = chapter;
        let current = self.thread.frame(path).filter(|_| self.places.get(path) == Some(&place));
        let state = current.map(|frame| graph::state_of(self.thread, path, frame));
        let role = start.as_ref().map(|start| match (&start.duty, &start.task) {
            (Duty::Manager, _) => "manager",
            (_, Task::Member { kind: FrameKind::Workflow, .. }) => "workflow",
            (_, Task::Member { .. }) => "agent",
            _ => "step",
        });
        context! {
            kind => "open",
            number => place,
            name => start.as_ref().map(|start| &start.name),
            role,
            state => ended.map(|(_, ending)| ending.name()).or(state),
            took => ended.map(|(at, _)| at.saturating_sub(chapter.started)),
            usage => chapter.usage,
        }
    }

    fn flatten(&self, items: &[Item], flat: &mut Vec<Value>) {
        for item in items {
            match item {
                Item::Event(event) => flat.push(event.clone()),
                &Item::Chapter(place) => {
                    let chapter = &self.chapters[place];
                    flat.push(self.heading(place, chapter));
                    self.flatten(&chapter.items, flat);
                    flat.push(context! { kind => "close" });
                }
            }
        }
    }
}

/// Its hold and the answer say all that there is to say of it.
fn is_only_a_question(call: &Call) -> bool {
    call.runner() == Some(Runner::Core) && call.has_asked && !call.is_gated()
}

fn author(by: &Author) -> Value {
    let (key_id, key_made_by) = by.key.as_ref().map(|key| (&key.id, &key.made_by)).unzip();
    context! { by => by.principal, via => by.via.name(), key_id, key_made_by }
}

#[cfg(test)]
mod tests {
    use holdpoint_core::{Channel, Digest, Header, Reply, ThreadKind, Timestamp};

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
        let (cast, by) = (Digest::of_bytes(&[]), Author::new("ann", Channel::Api));
        let turn = Event::TurnStarted {
            cast,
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

        let timeline = of(&Thread::replay(&records).unwrap(), &records, 1);

        assert_eq!(serde_json::json!(timeline)["items"][1]["took"], i64::MAX);
    }
}
