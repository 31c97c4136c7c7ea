//! What a model is shown. It is read from each frame's latest compaction and the entries after that.

use std::sync::Arc;

use super::call::{Call, Provenance};
use super::frame::{Batch, Content, Frame};
use super::thread::Thread;
use crate::base::Position;
use crate::definition::{Definitions, Pinned, Setup, ToolChoice};
use crate::model::{
    CallStatus, Conversation, CutOff, Item, ItemKind, LoggedCall, Message, ModelRequest, Part, Prompt,
    Stretch,
};
use crate::record::{FrameKind, FramePath, Outcome};

impl Thread {
    /// What to send for an [`Effect::AskModel`](crate::Effect::AskModel) if no window limits it, or `None` if none is due.
    pub fn model_request(&self, path: &FramePath, definitions: &Definitions) -> Option<ModelRequest> {
        Some(self.conversation(path, definitions)?.request(None))
    }

    /// What that request is made from, and any compaction that it needs first.
    pub fn conversation(&self, path: &FramePath, definitions: &Definitions) -> Option<Conversation> {
        let frame = self.frames.get(path).filter(|frame| frame.is_in_turn())?;
        let member = frame.member.as_ref()?;
        let setup = definitions.get(&member.setup_id)?;
        let (mut agent, mut toolbox) =
            (setup.agent(&member.name)?.clone(), setup.toolbox(&member.name)?.clone());
        let describe = |state| format!("The state that you share with the application: {state}");
        let state = self.state_shown.as_ref().map(describe);
        let compacted = self.compacted_through();
        for note in state.into_iter().chain(self.refusal_notice(compacted)).chain(self.reminder(compacted)) {
            Arc::make_mut(&mut agent).instruct(&note);
        }
        let tool_choice = match &agent.settings.tool_choice {
            ToolChoice::Required | ToolChoice::Tool(_) if frame.replies > 0 => ToolChoice::Auto,
            choice => choice.clone(),
        };
        if frame.replies == 0 && !agent.settings.first_tools.is_empty() {
            toolbox = Pinned::new(toolbox.only(&agent.settings.first_tools));
            Arc::make_mut(&mut agent).settings.hosted_tools.clear();
        }
        let given_up = self.rejections.given_up.clone();
        let preamble = ModelRequest { agent, toolbox, tool_choice, history: Vec::new(), given_up };

        let reader = if frame.is_manager() { "" } else { frame.name() };
        let mut stretches = vec![self.stretch(path, Position::MAX, reader)?];
        // It sees the frames above it as they stood when it began, and they see theirs.
        for (below, above) in path.lineage().zip(path.lineage().skip(1)) {
            let below = &self.frames[&below];
            if !below.inherits() {
                break;
            }
            let reader = if below.is_manager() { "" } else { below.name() };
            stretches.insert(0, self.stretch(&above, below.started_at, reader)?);
        }
        Some(Conversation { preamble, options: setup.manifest().context, reader: reader.into(), stretches })
    }

    /// The root's conversation up to a position, as a client may keep it and send it again. It is `None` if a call
    /// in it has no result.
    pub fn messages_for_models(&self, until: Position) -> Option<Vec<Message>> {
        Some(self.items_for_clients(until)?.into_iter().flat_map(|item| item.messages).collect())
    }

    /// Like [`Conversation::of_lead`], with these messages after the root's, whose calls are accounted for from the log.
    pub fn conversation_of_lead(&self, setup: &Setup, later: Vec<Message>) -> Option<Conversation> {
        let mut conversation = Conversation::of_lead(setup, later)?;
        conversation.stretches[0].items.splice(..0, self.items_for_clients(self.position)?);
        Some(conversation)
    }

    /// One item for each message. None has a position, since they leave the thread.
    fn items_for_clients(&self, until: Position) -> Option<Vec<Item>> {
        let given = |message: Message| Item::new(0, ItemKind::Given, message);
        let mut items = Vec::new();
        for item in self.stretch(&FramePath::ROOT, until, "")?.items {
            if matches!(item.kind, ItemKind::Replied) {
                items.push(Item { at: 0, ..item });
            } else {
                items.extend(item.messages.into_iter().map(given));
            }
        }
        if let Some(reminder) = self.reminder(self.compacted_through()) {
            let leading =
                items.iter().take_while(|item| matches!(item.messages[..], [Message::System(_)])).count();
            let prompt = Prompt { id: None, parts: vec![Part::Text(reminder)] };
            items.insert(leading, given(Message::System(Arc::new(prompt))));
        }
        Some(items)
    }

    fn compacted_through(&self) -> Position {
        self.root().compaction().map_or(0, |compaction| compaction.through)
    }

    /// A frame's history up to a position, as `reader` sees it. It gets its own earlier calls back, so that it
    /// does not make them again, and what the others said as user messages.
    fn stretch(&self, path: &FramePath, until: Position, reader: &str) -> Option<Stretch> {
        let frame = &self.frames[path];
        let compaction = frame.compactions.iter().rfind(|compaction| compaction.through <= until);
        let after = compaction.map_or(0, |compaction| compaction.through);
        let mut items =
            compaction.map(|compaction| Item::of_compaction(compaction, reader)).unwrap_or_default();
        let entries = self.entries_for_models(path, after).into_iter().take_while(|entry| entry.at <= until);
        let mut last_said = None;
        for entry in entries.filter(|entry| !frame.forgotten.iter().any(|range| range.contains(&entry.at))) {
            let at = entry.at;
            items.push(match &entry.content {
                Content::Given(message) => Item::new(at, ItemKind::Given, message.clone()),
                Content::Instructed(message) => Item::new(at, ItemKind::Instructed(at), message.clone()),
                Content::Replied { reply, .. } if last_said == Some(&reply.id) => continue,
                Content::Replied { calls, cut_off: Some(CutOff::ContentFilter), .. } if calls.is_empty() => {
                    continue;
                }
                Content::Replied { reply, calls, .. } => {
                    let batch = Batch { reply, calls: self.calls_in(calls).collect() };
                    let calls = batch.calls.iter().map(|call| logged(call)).collect();
                    Item { calls, ..Item::new(at, ItemKind::Replied, batch.message()?) }
                }
                Content::Participant(path) => {
                    let Some(speaker) = self.frames.get(path) else { continue };
                    last_said = speaker.output.as_ref().map(|output| &output.id);
                    self.participant(at, path, speaker, reader)?
                }
            });
        }
        let mut stretch =
            Stretch { depth: path.depth(), items, plan_at: self.plan_at(path), ..Stretch::default() };
        if path.is_root() {
            stretch.hidden.0 = compaction.map(|compaction| compaction.hidden.clone()).unwrap_or_default();
            stretch.hidden.1 = self.hidden_after(after).map(|(at, call)| (at, logged(call))).collect();
        }
        Some(stretch)
    }

    fn participant(&self, at: Position, path: &FramePath, speaker: &Frame, reader: &str) -> Option<Item> {
        let (name, text) = (speaker.name(), speaker.text());
        let said = (!text.is_empty()).then(|| Message::user(format!("{name}: {text}")));
        let is_agent = speaker.kind == FrameKind::Agent;
        let compaction = speaker.compaction().filter(|_| is_agent);
        let messages = if is_agent && name == reader {
            self.stretch(path, Position::MAX, reader)?
                .items
                .into_iter()
                .flat_map(|item| item.messages)
                .collect()
        } else {
            said.iter().cloned().collect()
        };
        let entries = self.entries_for_models(path, compaction.map_or(0, |compaction| compaction.through));
        let calls = entries.iter().flat_map(|entry| self.calls_in(entry.calls())).map(logged).collect();
        let earlier = compaction.map(|compaction| compaction.recap.calls.clone()).unwrap_or_default();
        Some(Item { at, kind: ItemKind::Participant { name: name.into(), said, earlier }, messages, calls })
    }

    /// Where a frame's team was told the plan that it is working to. It is old, but no compaction may take it.
    fn plan_at(&self, path: &FramePath) -> Option<Position> {
        let briefs = |child: &Frame| child.start.as_ref().is_some_and(|start| start.briefing.is_some());
        let manager = self.children(path).filter(|(_, child)| child.is_manager() && briefs(child)).last();
        manager.map(|(_, manager)| manager.started_at)
    }

    fn hidden_after(&self, position: Position) -> impl Iterator<Item = (Position, &Call)> {
        let later = self.hidden_calls.iter().filter(move |(_, at)| **at > position);
        later.map(|(&index, &at)| (at, &self.calls[index]))
    }

    /// A rewind, a reset or an unfinished turn takes calls out of the conversation, but not out of the world.
    fn reminder(&self, compacted: Position) -> Option<String> {
        let earlier = self.root().compaction().map(|compaction| compaction.hidden.lines(None));
        let later = self.hidden_after(compacted);
        let later = later.map(|(_, call)| format!("\n- {}({})", call.made.name, call.unbound_arguments()));
        let lines: String = earlier.into_iter().chain(later).collect();
        let heading = "These calls were sent earlier, though the conversation may no longer show them. They were \
                       not undone, so do not repeat them unless asked to:";
        (!lines.is_empty()).then(|| format!("{heading}{lines}"))
    }
}

fn logged(call: &Call) -> LoggedCall {
    let status = match call.outcome() {
        None | Some(Outcome::Unknown { .. }) => CallStatus::Unknown,
        Some(Outcome::Substituted { .. } | Outcome::Answered { .. }) => CallStatus::Answered,
        Some(Outcome::SubstitutedError { .. }) => CallStatus::Failed,
        Some(Outcome::StateUpdated | Outcome::HandedOff { .. }) => CallStatus::Ran,
        Some(Outcome::Returned(output)) if !output.is_error => CallStatus::Ran,
        // An earlier attempt may have taken effect.
        Some(_) if call.losses > 0 => CallStatus::Unknown,
        Some(Outcome::Returned(_) | Outcome::Rejected { .. }) => CallStatus::Failed,
        Some(_) if call.provenance == Provenance::Rewound => CallStatus::Unknown,
        Some(Outcome::Denied { .. } | Outcome::Forbidden { .. } | Outcome::Repeated) => CallStatus::Denied,
        Some(_) => CallStatus::NotRun,
    };
    let remark = if let Some(Outcome::Denied { reason }) = call.outcome() { reason.clone() } else { None };
    let edited = call.is_edited.then(|| call.unbound_arguments());
    LoggedCall { made: call.made.clone(), edited, status, remark }
}
