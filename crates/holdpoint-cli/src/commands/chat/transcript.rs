//! Prints a conversation from AG-UI events. Whatever is received twice, live and in a snapshot, is printed once.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::exit::Result;
use crate::output::text::{self, MARGIN, elements};
use crate::output::{self, thread};

#[derive(Default)]
pub(super) struct Transcript {
    agent: String,
    messages: HashMap<String, Message>,
    /// The tool of each call.
    tools: HashMap<String, String>,
    calls_printed: HashSet<String>,
    results_printed: HashSet<String>,
    /// The message whose text the cursor stands in.
    open_message: Option<String>,
    is_mid_line: bool,
    /// Sent again, it has a model request that failed tried again.
    pub(super) last_prompt: Option<Value>,
}

#[derive(Default)]
struct Message {
    speaker: Option<String>,
    /// In bytes. A stream that is joined again begins an unfinished message from its start.
    received: usize,
    printed: usize,
}

impl Transcript {
    pub(super) fn new(agent: &str) -> Self {
        Self { agent: agent.into(), ..Self::default() }
    }

    /// Gives the message for what the person typed, which is on the screen already.
    pub(super) fn prompt(&mut self, id: String, content: &str) -> Value {
        let message = json!({ "id": id, "role": "user", "content": content });
        self.messages.insert(id, Message { printed: content.len(), ..Message::default() });
        self.last_prompt.insert(message).clone()
    }

    pub(super) fn apply(&mut self, event: &Value) -> Result<()> {
        let field = |name| event[name].as_str().unwrap_or_default();
        match field("type") {
            "TEXT_MESSAGE_START" => self.begin(field("messageId"), event["name"].as_str()),
            "TEXT_MESSAGE_CONTENT" => self.append(field("messageId"), field("delta"))?,
            "TOOL_CALL_START" => {
                drop(self.tools.insert(field("toolCallId").into(), field("toolCallName").into()))
            }
            // The server sends a call's arguments in one piece.
            "TOOL_CALL_ARGS" => self.call(field("toolCallId"), field("delta"))?,
            "TOOL_CALL_RESULT" => self.result(field("toolCallId"), field("content"))?,
            "MESSAGES_SNAPSHOT" => {
                elements(&event["messages"]).iter().try_for_each(|each| self.apply_message(each))?
            }
            _ => {}
        }
        Ok(())
    }

    /// Leaves the cursor at the start of a line.
    pub(super) fn pause(&mut self) -> Result<()> {
        self.open_message = None;
        if std::mem::take(&mut self.is_mid_line) { output::write("\n") } else { Ok(()) }
    }

    fn apply_message(&mut self, message: &Value) -> Result<()> {
        let id = message["id"].as_str().unwrap_or_default();
        let content = match &message["content"] {
            Value::Array(parts) => {
                parts.iter().map(|part| part["text"].as_str().unwrap_or("[attachment]")).collect()
            }
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        match message["role"].as_str() {
            Some("user") => {
                self.last_prompt = Some(json!({ "id": id, "role": "user", "content": message["content"] }));
                self.begin(id, Some("user"));
            }
            Some("assistant") => self.begin(id, message["name"].as_str()),
            Some("tool") => return self.result(message["toolCallId"].as_str().unwrap_or_default(), &content),
            _ => return Ok(()),
        }
        self.append(id, &content)?;
        for call in elements(&message["toolCalls"]) {
            let [id, tool, arguments] =
                [&call["id"], &call["function"]["name"], &call["function"]["arguments"]]
                    .map(|field| field.as_str().unwrap_or_default());
            self.tools.insert(id.into(), tool.into());
            self.call(id, arguments)?;
        }
        Ok(())
    }

    fn begin(&mut self, id: &str, speaker: Option<&str>) {
        let message = self.messages.entry(id.into()).or_default();
        (message.speaker, message.received) = (speaker.map(String::from), 0);
    }

    fn append(&mut self, id: &str, piece: &str) -> Result<()> {
        let message = self.messages.entry(id.into()).or_default();
        let new = &piece[piece.floor_char_boundary(message.printed.saturating_sub(message.received))..];
        message.received += piece.len();
        message.printed = message.printed.max(message.received);
        if new.is_empty() {
            return Ok(());
        }
        if self.open_message.as_deref() != Some(id) {
            let heading = thread::heading(message.speaker.as_deref().unwrap_or(&self.agent));
            self.print(&heading)?;
            self.open_message = Some(id.into());
        }
        for line in new.split_inclusive('\n') {
            let margin = if self.is_mid_line { "" } else { MARGIN };
            output::write(format_args!("{margin}{}", text::prose(line)))?;
            self.is_mid_line = !line.ends_with('\n');
        }
        Ok(())
    }

    fn call(&mut self, id: &str, arguments: &str) -> Result<()> {
        if self.calls_printed.insert(id.into()) {
            self.print(&thread::call(self.tool(id), arguments))
        } else {
            Ok(())
        }
    }

    fn result(&mut self, id: &str, content: &str) -> Result<()> {
        if self.results_printed.insert(id.into()) {
            self.print(&thread::result(self.tool(id), content))
        } else {
            Ok(())
        }
    }

    fn tool(&self, call: &str) -> &str {
        self.tools.get(call).map_or("", String::as_str)
    }

    fn print(&mut self, lines: &str) -> Result<()> {
        self.pause()?;
        output::line(lines)
    }
}
