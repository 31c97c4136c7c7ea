//! What a model is shown, and what a client is.

use std::collections::HashSet;
use std::sync::Arc;

use super::call::Call;
use super::frame::{Batch, Content, Entry, Frame};
use super::thread::Thread;
use crate::definition::{Definitions, Pinned, ToolChoice};
use crate::model::{CutOff, Message, ModelRequest, Part, Prompt, budget};
use crate::record::{FrameKind, FramePath};

impl Thread {
    /// What to send for an [`Effect::AskModel`](crate::Effect::AskModel), or `None` if none is due.
    pub fn model_request(&self, path: &FramePath, definitions: &Definitions) -> Option<ModelRequest> {
        let frame = self.frames.get(path).filter(|frame| frame.is_in_turn())?;
        let member = frame.member.as_ref()?;
        let setup = definitions.get(&member.setup_id)?;
        let (mut agent, mut toolbox) =
            (setup.agent(&member.name)?.clone(), setup.toolbox(&member.name)?.clone());
        let describe = |state| format!("The state that you share with the application: {state}");
        let state = self.state_shown.as_ref().map(describe);
        for note in state.into_iter().chain(self.refusal_notice()).chain(self.reminder()) {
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
        let mut history = self.conversation(path)?;
        // Providers refuse an assistant message with nothing in it, even one that they sent.
        history.retain(|message| match message {
            Message::Assistant { reply, exchanges } => !reply.text.is_empty() || !exchanges.is_empty(),
            Message::System(_) | Message::User(_) => true,
        });
        let mut request =
            ModelRequest { agent, toolbox, tool_choice, history, given_up: self.rejections.given_up.clone() };
        let latest_prompt = |path: &FramePath| self.frames[path].history.iter().rev().find_map(Entry::prompt);
        let tasks = path.lineage().flat_map(|path| [latest_prompt(&path), self.task_ledger(&path)]);
        budget::fit(&mut request, &tasks.flatten().collect::<Vec<_>>());
        Some(request)
    }

    /// What a client shows, in order: its own messages, and the replies of all frames but managers.
    pub fn transcript(&self) -> Vec<(&FramePath, &Entry)> {
        let frames = self.frames.iter().filter(|(_, frame)| !frame.is_manager());
        let entries = frames.flat_map(|(path, frame)| frame.history.iter().map(move |entry| (path, entry)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|(_, entry)| entry.at);
        // A workflow that passes a participant's answer on does not say it a second time.
        let mut said = HashSet::new();
        entries.retain(|(path, entry)| match &entry.content {
            Content::Given(_) => path.is_root(),
            Content::Replied { reply, .. } => said.insert(&reply.id),
            Content::Instructed(_) | Content::Participant(_) => false,
        });
        entries
    }

    /// Whether a client is shown this call. A workflow's questions and plan reviews appear only as holds.
    pub fn shows(&self, call: &Call) -> bool {
        call.is_outbound() || self.frame(&call.frame).is_some_and(|frame| frame.kind == FrameKind::Agent)
    }

    /// What a workflow was last asked to do, by the user or from above. A participant's answer is no task.
    pub(crate) fn task(&self, path: &FramePath) -> String {
        let (mut path, mut until) = (path.clone(), self.frames[path].started_at);
        loop {
            let frame = &self.frames[&path];
            let mut earlier = frame.history.iter().rev().filter(|entry| entry.at <= until);
            let task = earlier.find_map(|entry| match &entry.content {
                Content::Given(Message::User(prompt)) | Content::Instructed(Message::User(prompt)) => {
                    Some(prompt)
                }
                _ => None,
            });
            match (task, path.parent().filter(|_| frame.inherits())) {
                (None, Some(above)) => (path, until) = (above, frame.started_at),
                _ => return task.map(|prompt| Part::join(&prompt.parts)).unwrap_or_default(),
            }
        }
    }

    /// The plan that a frame's team is working to. It is old, but a context budget must not take it.
    fn task_ledger(&self, path: &FramePath) -> Option<&Arc<Prompt>> {
        let briefs = |child: &Frame| child.start.as_ref().is_some_and(|start| start.briefing.is_some());
        let (_, manager) =
            self.children(path).filter(|(_, child)| child.is_manager() && briefs(child)).last()?;
        self.frames[path].history.iter().find_map(|entry| match &entry.content {
            Content::Instructed(Message::User(prompt)) if entry.at == manager.started_at => Some(prompt),
            _ => None,
        })
    }

    /// An agent's whole conversation, or `None` while one of its calls has no result.
    fn conversation(&self, path: &FramePath) -> Option<Vec<Message>> {
        let mut messages = self.inheritance(path)?;
        let frame = &self.frames[path];
        self.render(frame, self.entries_for_models(path).into_iter(), frame.name(), &mut messages)?;
        Some(messages)
    }

    /// What a frame sees of the frames above it, as they stood when it began.
    fn inheritance(&self, path: &FramePath) -> Option<Vec<Message>> {
        let frame = &self.frames[path];
        let Some(above) = path.parent().filter(|_| frame.inherits()) else { return Some(Vec::new()) };
        let mut messages = self.inheritance(&above)?;
        let parent = &self.frames[&above];
        let earlier =
            self.entries_for_models(&above).into_iter().take_while(|entry| entry.at <= frame.started_at);
        self.render(parent, earlier, if frame.is_manager() { "" } else { frame.name() }, &mut messages)?;
        Some(messages)
    }

    /// Puts entries of `frame` as `reader` sees them. It gets its own earlier calls back, so that it
    /// does not make them again, and what the others said as user messages.
    fn render<'a>(
        &self,
        frame: &Frame,
        entries: impl Iterator<Item = &'a Entry>,
        reader: &str,
        messages: &mut Vec<Message>,
    ) -> Option<()> {
        let mut last_said = None;
        for entry in
            entries.filter(|entry| !frame.forgotten.iter().any(|stretch| stretch.contains(&entry.at)))
        {
            match &entry.content {
                Content::Given(message) | Content::Instructed(message) => messages.push(message.clone()),
                Content::Replied { reply, .. } if last_said == Some(&reply.id) => {}
                Content::Replied { calls, cut_off: Some(CutOff::ContentFilter), .. } if calls.is_empty() => {}
                Content::Replied { reply, calls, .. } => {
                    messages.push(Batch { reply, calls: self.calls_in(calls).collect() }.message()?);
                }
                Content::Participant(speaker) => {
                    let Some(speaker) = self.frames.get(speaker) else { continue };
                    last_said = speaker.output.as_ref().map(|output| &output.id);
                    if speaker.name() == reader && speaker.kind == FrameKind::Agent {
                        self.render(speaker, speaker.history.iter(), reader, messages)?;
                    } else if let Some(text) = Some(speaker.text()).filter(|text| !text.is_empty()) {
                        messages.push(Message::user(format!("{}: {text}", speaker.name())));
                    }
                }
            }
        }
        Some(())
    }

    /// A rewind, a reset or an unfinished turn takes calls out of the conversation, but not out of the world.
    fn reminder(&self) -> Option<String> {
        let lines = self.hidden_calls.iter().map(|&index| {
            let call = &self.calls[index];
            format!("\n- {}({})", call.made.name, call.unbound_arguments())
        });
        let heading = "These calls were sent earlier, though the conversation may no longer show them. They were \
                       not undone, so do not repeat them unless asked to:";
        (!self.hidden_calls.is_empty()).then(|| format!("{heading}{}", lines.collect::<String>()))
    }
}
