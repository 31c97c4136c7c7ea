//! Reads the events of a message into a reply.

use std::mem;

use holdpoint_core::{ModelOutput, RawCall, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::buffer::{
    ReplyBuffer, check_blocks, check_error, check_size, has_arguments, into_text, parse,
};
use crate::model::fault::Fault;
use crate::model::interface::Draft;
use crate::model::transport::Decoder;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    index: Option<u64>,
    content_block: Fields,
    delta: Fields,
    message: Value,
    usage: Value,
    error: Value,
}

/// What a block begins with, or what a delta adds to a block or to the message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    r#type: Value,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Value,
    id: Value,
    name: Value,
    input: Value,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

enum Block {
    Text(String),
    Thinking {
        text: String,
        signature: String,
    },
    Redacted(String),
    /// `input` is what the block began with. It counts if no arguments follow.
    Call {
        call: RawCall,
        input: String,
        is_closed: bool,
    },
    /// A kind that we did not ask for.
    Other,
}

#[derive(Default)]
pub(in crate::model) struct ReplyDecoder {
    buffer: ReplyBuffer,
    /// With their indexes. Some servers open a block before they close the last.
    blocks: Vec<(Option<u64>, Block)>,
    uncached_input: u64,
    cache_writes: u64,
    has_begun: bool,
    has_stopped: bool,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &dyn Draft) -> Result<bool, Fault> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let event: Event = parse(data.as_bytes())?;
        check_error(&event.error)?;
        match event.r#type.as_str() {
            "message_start" if !self.blocks.is_empty() => return Err(Fault::unreadable("it began twice")),
            "message_start" => self.message(event.message, draft)?,
            "content_block_start" => self.start(event.index, event.content_block, draft)?,
            "content_block_delta" => self.add(event.index, event.delta, draft)?,
            "content_block_stop" => {
                if let Some(Block::Call { is_closed, .. }) = find(&mut self.blocks, event.index) {
                    *is_closed = true;
                }
            }
            "message_delta" => self.stop(event.delta.stop_reason.as_deref(), &event.usage)?,
            "message_stop" => {
                self.has_stopped = true;
                return Ok(true);
            }
            _ => {}
        }
        Ok(false)
    }

    fn document(&mut self, json: &[u8], draft: &dyn Draft) -> Result<(), Fault> {
        let message: Value = parse(json)?;
        check_error(&message["error"])?;
        if message["content"].is_array() {
            self.message(message, draft)?;
            self.has_stopped = true;
        }
        Ok(())
    }

    fn is_filtered(&self) -> bool {
        self.buffer.is_filtered()
    }

    fn finish(self) -> Result<ModelOutput, Fault> {
        Fault::unless_whole(self.has_begun, self.has_stopped || self.is_filtered())?;
        let mut blocks: Vec<_> = self.blocks.into_iter().map(|(_, block)| block).collect();
        let calls = blocks.iter_mut().filter_map(|block| match block {
            Block::Call { call, input, .. } if call.arguments.trim().is_empty() => {
                Some(RawCall { arguments: mem::take(input), ..mem::take(call) })
            }
            Block::Call { call, .. } => Some(mem::take(call)),
            _ => None,
        });
        let mut output = self.buffer.finish(calls.collect(), None)?;
        if output.cut_off.is_some() {
            let mut kept_calls = 0..output.calls.len();
            blocks.retain(|block| !matches!(block, Block::Call { .. }) || kept_calls.next().is_some());
            // Thinking that led to nothing may lack its signature, and may not end a message.
            while blocks.pop_if(|last| last.is_thinking()).is_some() {}
        }
        output.native =
            blocks.iter().any(Block::is_thinking).then(|| blocks.iter().filter_map(Block::kept).collect());
        Ok(output)
    }
}

impl ReplyDecoder {
    /// Takes a whole message, or the empty one with which a stream begins.
    fn message(&mut self, message: Value, draft: &dyn Draft) -> Result<(), Fault> {
        self.has_begun = true;
        for block in message["content"].as_array().into_iter().flatten() {
            self.start(None, Fields::deserialize(block).map_err(Fault::unreadable)?, draft)?;
        }
        self.stop(message["stop_reason"].as_str(), &message["usage"])
    }

    fn start(&mut self, index: Option<u64>, mut fields: Fields, draft: &dyn Draft) -> Result<(), Fault> {
        let mut take = |field: &mut Value| {
            let text = into_text(field.take());
            self.buffer.size += text.len();
            text
        };
        let block = match fields.r#type.as_str() {
            Some("text") => Block::Text(String::new()),
            Some("thinking") => Block::Thinking { text: String::new(), signature: String::new() },
            Some("redacted_thinking") => Block::Redacted(take(&mut fields.data)),
            Some("tool_use") => {
                let (provider_id, name) = (take(&mut fields.id), take(&mut fields.name));
                let input = take(&mut fields.input);
                if self.blocks.iter().any(|earlier| is_continued_by(earlier, index, &provider_id)) {
                    return Err(Fault::unreadable("a call begins twice"));
                }
                Block::Call {
                    call: RawCall { provider_id, name, ..RawCall::default() },
                    input,
                    is_closed: false,
                }
            }
            _ => Block::Other,
        };
        self.blocks.push((index, block));
        self.has_begun = true;
        check_blocks(self.blocks.len())?;
        self.add(index, fields, draft)
    }

    fn add(&mut self, index: Option<u64>, fields: Fields, draft: &dyn Draft) -> Result<(), Fault> {
        let Some(block) = find(&mut self.blocks, index) else {
            return Err(Fault::unreadable("it adds to a block that has not begun"));
        };
        let buffer = &mut self.buffer;
        match (block, fields) {
            (Block::Other, _) => {}
            (Block::Text(text), Fields { text: Some(more), .. }) => {
                text.push_str(&more);
                buffer.text(&more, draft);
            }
            (Block::Call { call, .. }, Fields { name: Value::String(name), .. })
                if !name.is_empty() && name != call.name =>
            {
                return Err(Fault::unreadable("it changes the name of a call"));
            }
            (Block::Call { call, is_closed: false, .. }, Fields { partial_json: Some(more), .. }) => {
                call.arguments.push_str(&more);
                buffer.size += more.len();
            }
            (_, Fields { partial_json: Some(_), .. }) => {
                return Err(Fault::unreadable("it has arguments outside a call"));
            }
            (Block::Thinking { text, signature }, fields) => {
                let more = fields.thinking.unwrap_or_default();
                text.push_str(&more);
                buffer.reasoning(&more, draft);
                if let Some(new) = fields.signature.filter(|new| !new.is_empty()) {
                    buffer.size += new.len();
                    *signature = new;
                }
            }
            _ => {}
        }
        self.has_stopped = false;
        check_size(self.buffer.size)
    }

    fn stop(&mut self, reason: Option<&str>, counts: &Value) -> Result<(), Fault> {
        self.count(counts);
        let reason = reason.unwrap_or_default();
        self.buffer.stop(reason)?;
        self.has_stopped |= !reason.is_empty();
        Ok(())
    }

    /// Each count is a total so far, and one that is left out stands.
    fn count(&mut self, counts: &Value) {
        if !counts.is_object() {
            return;
        }
        let so_far = self.buffer.output.usage.unwrap_or_default();
        self.uncached_input = counts["input_tokens"].as_u64().unwrap_or(self.uncached_input);
        self.cache_writes = counts["cache_creation_input_tokens"].as_u64().unwrap_or(self.cache_writes);
        let cached = counts["cache_read_input_tokens"].as_u64().or(so_far.cached);
        self.buffer.output.usage = Some(Usage {
            input: self.uncached_input.saturating_add(self.cache_writes).saturating_add(cached.unwrap_or(0)),
            output: counts["output_tokens"].as_u64().unwrap_or(so_far.output),
            cached,
            reasoning: counts["output_tokens_details"]["thinking_tokens"].as_u64().or(so_far.reasoning),
        });
    }
}

/// The block of this index, or else the latest.
fn find(blocks: &mut [(Option<u64>, Block)], index: Option<u64>) -> Option<&mut Block> {
    blocks.iter_mut().rfind(|(at, _)| index.is_none() || *at == index).map(|(_, block)| block)
}

/// Whether a call that begins at `index` with this `id` may be only more of an earlier block.
fn is_continued_by((at, block): &(Option<u64>, Block), index: Option<u64>, id: &str) -> bool {
    let Block::Call { call, input, is_closed } = block else { return false };
    let lacks_arguments = !has_arguments(input) && !has_arguments(&call.arguments);
    let is_same_index = index.is_some() && *at == index;
    let is_same_id = !id.is_empty() && call.provider_id == id;
    (is_same_index && is_same_id)
        || (lacks_arguments && index.is_some() && (is_same_id || (is_same_index && !is_closed)))
}

impl Block {
    fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking { .. } | Self::Redacted(_))
    }

    fn kept(&self) -> Option<Value> {
        Some(match self {
            // The API sends blank text, but does not take it back.
            Self::Text(text) if text.trim().is_empty() => return None,
            Self::Text(text) => json!({"type": "text", "text": text}),
            Self::Thinking { text, signature } => {
                json!({"type": "thinking", "thinking": text, "signature": signature})
            }
            Self::Redacted(data) => json!({"type": "redacted_thinking", "data": data}),
            Self::Call { .. } => json!({"type": "tool_use"}),
            Self::Other => return None,
        })
    }
}
