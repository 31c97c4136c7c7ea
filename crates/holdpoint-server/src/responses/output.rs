//! A response's `output` as it grows, with the stream events that tell of each change.

use holdpoint_core::ReplyId;
use holdpoint_runtime::tools::Progress;
use serde_json::{Value, json};

use super::events::Events;
use super::items::{Item, McpCall, Refusal, Status};

#[derive(Default)]
pub(super) struct Output {
    pub(super) items: Vec<Item>,
    /// `None` where nobody streams, so that no event is built.
    pub(super) events: Option<Events>,
    /// The replies that are being written.
    replies: Vec<OpenReply>,
}

/// Where a reply's items are in the output.
#[derive(Clone, Copy)]
struct OpenReply {
    id: ReplyId,
    reasoning: Option<usize>,
    message: Option<usize>,
}

impl Output {
    /// Adds an item that is already whole.
    pub(super) fn add(&mut self, item: Item) {
        let index = self.open(item);
        match &self.items[index] {
            Item::McpListTools { .. } => {
                self.emit(index, "mcp_list_tools.in_progress", |_| json!({}));
                self.emit(index, "mcp_list_tools.completed", |_| json!({}));
            }
            Item::FunctionCall { .. } => self.emit_arguments(index, "function_call_arguments"),
            Item::CustomToolCall { .. } => {
                self.emit(index, "custom_tool_call_input.delta", |item| json!({ "delta": arguments(item) }));
                self.emit(index, "custom_tool_call_input.done", |item| json!({ "input": arguments(item) }));
            }
            Item::Refusal { .. } => {
                self.emit(index, "content_part.added", |_| json!({ "part": Refusal::default() }));
                self.emit(index, "refusal.delta", |item| json!({ "delta": part(item)["refusal"] }));
                self.emit(index, "refusal.done", |item| json!({ "refusal": part(item)["refusal"] }));
                self.emit(index, "content_part.done", |item| json!({ "part": part(item) }));
            }
            _ => {}
        }
        self.close(index);
    }

    /// Whether some of a reply's text has been written.
    pub(super) fn has_text_of(&self, id: ReplyId) -> bool {
        self.replies.iter().any(|reply| reply.id == id && reply.message.is_some())
    }

    pub(super) fn reason(&mut self, id: ReplyId, delta: &str) {
        let position = self.open_reply(id);
        let index = self.replies[position].reasoning.unwrap_or_else(|| {
            let index = self.open(Item::reasoning(id, "", Status::InProgress));
            self.emit(index, "reasoning_summary_part.added", |item| json!({ "part": part(item) }));
            index
        });
        self.replies[position].reasoning = Some(index);
        let Item::Reasoning { summary, status, .. } = &mut self.items[index] else { return };
        summary[0].text.push_str(delta);
        // What a model thinks once it has begun to speak has no events, but the response has it.
        if *status == Status::InProgress {
            self.emit(index, "reasoning_summary_text.delta", |_| json!({ "delta": delta }));
        }
    }

    pub(super) fn write(&mut self, id: ReplyId, delta: &str) {
        let position = self.open_reply(id);
        let OpenReply { reasoning, message, .. } = self.replies[position];
        let index = message.unwrap_or_else(|| {
            reasoning.into_iter().for_each(|index| self.close_reasoning(index, Status::Completed));
            let index = self.open(Item::message(id.to_string(), "", Status::InProgress));
            self.emit(index, "content_part.added", |item| json!({ "part": part(item) }));
            index
        });
        self.replies[position].message = Some(index);
        if let Item::Message { content, .. } = &mut self.items[index] {
            content[0].text.push_str(delta);
        }
        self.emit(index, "output_text.delta", |_| json!({ "delta": delta, "logprobs": [] }));
    }

    /// Adds the sources that a reply's text cites, while it is still open.
    pub(super) fn annotate(&mut self, id: ReplyId, annotations: &[Value]) {
        let Some(index) = self.replies.iter().find(|reply| reply.id == id).and_then(|reply| reply.message)
        else {
            return;
        };
        if let Item::Message { content, .. } = &mut self.items[index] {
            content[0].annotations = annotations.into();
        }
        for (number, annotation) in annotations.iter().enumerate() {
            let event = json!({ "annotation_index": number, "annotation": annotation });
            self.emit(index, "output_text.annotation.added", |_| event);
        }
    }

    pub(super) fn close_reply(&mut self, id: ReplyId, ending: Status) {
        let Some(reply) = self.replies.extract_if(.., |reply| reply.id == id).next() else { return };
        reply.reasoning.into_iter().for_each(|index| self.close_reasoning(index, ending));
        reply.message.into_iter().for_each(|index| self.close_message(index, ending));
    }

    /// Closes the replies that will never be finished.
    pub(super) fn abandon_replies(&mut self) {
        while let Some(reply) = self.replies.first() {
            self.close_reply(reply.id, Status::Incomplete);
        }
    }

    pub(super) fn open_call(&mut self, call: McpCall) -> usize {
        let index = self.open(Item::McpCall(call));
        self.emit(index, "mcp_call.in_progress", |_| json!({}));
        self.emit_arguments(index, "mcp_call_arguments");
        index
    }

    pub(super) fn note_progress(&mut self, index: usize, progress: &Progress) {
        if let Some(events) = &mut self.events {
            let mut note = json!(progress);
            note["item_id"] = self.items[index].id().into();
            events.comment(format_args!("progress {note}"));
        }
    }

    pub(super) fn close_call(&mut self, index: usize, finish: impl FnOnce(&mut McpCall)) {
        if let Item::McpCall(call) = &mut self.items[index] {
            finish(call);
            let kind =
                if call.status == Status::Completed { "mcp_call.completed" } else { "mcp_call.failed" };
            self.emit(index, kind, |_| json!({}));
        }
        self.close(index);
    }

    fn open_reply(&mut self, id: ReplyId) -> usize {
        self.replies.iter().position(|reply| reply.id == id).unwrap_or_else(|| {
            self.replies.push(OpenReply { id, reasoning: None, message: None });
            self.replies.len() - 1
        })
    }

    fn close_reasoning(&mut self, index: usize, ending: Status) {
        let Item::Reasoning { status: status @ Status::InProgress, .. } = &mut self.items[index] else {
            return;
        };
        *status = ending;
        self.emit(index, "reasoning_summary_text.done", |item| json!({ "text": part(item)["text"] }));
        self.emit(index, "reasoning_summary_part.done", |item| json!({ "part": part(item) }));
        self.close(index);
    }

    fn close_message(&mut self, index: usize, ending: Status) {
        if let Item::Message { status, .. } = &mut self.items[index] {
            *status = ending;
        }
        self.emit(index, "output_text.done", |item| json!({ "text": part(item)["text"], "logprobs": [] }));
        self.emit(index, "content_part.done", |item| json!({ "part": part(item) }));
        self.close(index);
    }

    fn open(&mut self, item: Item) -> usize {
        let index = self.items.len();
        if let Some(events) = &mut self.events {
            events.emit(
                "response.output_item.added",
                json!({ "output_index": index, "item": unstarted(item.clone()) }),
            );
        }
        self.items.push(item);
        index
    }

    fn close(&mut self, index: usize) {
        if let Some(events) = &mut self.events {
            events.emit(
                "response.output_item.done",
                json!({ "output_index": index, "item": self.items[index] }),
            );
        }
    }

    fn emit_arguments(&mut self, index: usize, kind: &str) {
        if self.events.is_some() {
            self.emit(index, &format!("{kind}.delta"), |item| json!({ "delta": arguments(item) }));
            self.emit(index, &format!("{kind}.done"), |item| match item {
                Item::FunctionCall { name, arguments, .. } => json!({ "name": name, "arguments": arguments }),
                _ => json!({ "arguments": arguments(item) }),
            });
        }
    }

    /// Emits an event from inside an item.
    fn emit(&mut self, index: usize, kind: &str, fields: impl FnOnce(&Item) -> Value) {
        if let Some(events) = &mut self.events {
            let item = &self.items[index];
            let mut event = fields(item);
            // Each of these has one part.
            match item {
                Item::Message { .. } | Item::Refusal { .. } => event["content_index"] = 0.into(),
                Item::Reasoning { .. } => event["summary_index"] = 0.into(),
                _ => {}
            }
            event["item_id"] = item.id().into();
            event["output_index"] = index.into();
            events.emit(&format!("response.{kind}"), event);
        }
    }
}

/// An item without what its later events will add.
fn unstarted(mut item: Item) -> Item {
    match &mut item {
        Item::Message { content, .. } => content.clear(),
        Item::Refusal { content, status, .. } => (*content, *status) = (Vec::new(), Status::InProgress),
        Item::FunctionCall { arguments, status, .. }
        | Item::CustomToolCall { input: arguments, status, .. } => {
            (*arguments, *status) = (String::new(), Status::InProgress)
        }
        Item::McpCall(call) => call.arguments.clear(),
        Item::McpListTools { tools, .. } => tools.clear(),
        Item::Reasoning { summary, .. } => summary.clear(),
        _ => {}
    }
    item
}

fn part(item: &Item) -> Value {
    match item {
        Item::Message { content, .. } => json!(content[0]),
        Item::Refusal { content, .. } => json!(content[0]),
        Item::Reasoning { summary, .. } => json!(summary[0]),
        _ => Value::Null,
    }
}

fn arguments(item: &Item) -> &str {
    match item {
        Item::FunctionCall { arguments, .. }
        | Item::CustomToolCall { input: arguments, .. }
        | Item::McpCall(McpCall { arguments, .. }) => arguments,
        _ => "",
    }
}
