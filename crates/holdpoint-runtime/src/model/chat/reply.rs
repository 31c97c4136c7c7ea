//! Reads chunks into a reply.
//!
//! Any field may be missing or null, and a scalar may have any type.

use holdpoint_core::{CutOff, ModelOutput, Pinned, Toolbox, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::calls::{Calls, Fragment};
use super::thinking::{ReasoningSource, ThinkingState};
use crate::model::buffer::{ReplyBuffer, check_error, check_size, parse};
use crate::model::fault::Fault;
use crate::model::finish_reason::FinishReason;
use crate::model::interface::Draft;
use crate::model::transport::Decoder;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<WireUsage>,
    error: Value,
    /// Older vLLM and Mistral put an error's words at the top level.
    message: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Value,
    /// OpenRouter's copy of what the provider behind it said.
    native_finish_reason: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    tool_calls: Option<Vec<Fragment>>,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_details: Value,
    thinking_blocks: Value,
    extra_content: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireUsage {
    prompt_tokens: Value,
    completion_tokens: Value,
    prompt_tokens_details: Value,
    completion_tokens_details: Value,
}

/// How far the reply is known to be whole.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    NotBegun,
    Open,
    /// A finish reason has come, which is enough if the body then ends in good order.
    Finished,
    /// Output came after a finish reason, so only the terminal marker can be believed.
    Reopened,
    Done,
}

pub(in crate::model) struct ReplyDecoder {
    buffer: ReplyBuffer,
    calls: Calls,
    thinking: ThinkingState,
    progress: Progress,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &dyn Draft) -> Result<bool, Fault> {
        if data == "[DONE]" {
            self.mark_done();
            return Ok(true);
        }
        self.chunk(data.as_bytes(), draft)?;
        Ok(false)
    }

    fn document(&mut self, json: &[u8], draft: &dyn Draft) -> Result<(), Fault> {
        self.chunk(json, draft)?;
        self.mark_done();
        Ok(())
    }

    fn is_filtered(&self) -> bool {
        self.buffer.is_filtered()
    }

    fn finish(self) -> Result<ModelOutput, Fault> {
        if self.is_filtered() {
            return self.buffer.finish(Vec::new(), None);
        }
        let has_ended = matches!(self.progress, Progress::Finished | Progress::Done);
        Fault::unless_whole(self.progress != Progress::NotBegun, has_ended)?;
        let calls = self.calls.finish(self.buffer.output.cut_off.is_some())?;
        self.buffer.finish(calls, self.thinking.into_native())
    }
}

impl ReplyDecoder {
    pub(super) fn new(toolbox: Pinned<Toolbox>) -> Self {
        Self {
            buffer: ReplyBuffer::default(),
            calls: Calls::new(toolbox),
            thinking: ThinkingState::default(),
            progress: Progress::default(),
        }
    }

    fn mark_done(&mut self) {
        if self.progress != Progress::NotBegun {
            self.progress = Progress::Done;
        }
    }

    fn chunk(&mut self, json: &[u8], draft: &dyn Draft) -> Result<(), Fault> {
        let chunk: Chunk = parse(json)?;
        check_error(&chunk.error)?;
        if chunk.choices.is_none() {
            check_error(&chunk.message)?;
        }
        if let Some(usage) = chunk.usage.and_then(WireUsage::read) {
            self.buffer.output.usage = Some(usage);
        }
        chunk.choices.into_iter().flatten().try_for_each(|choice| self.choice(choice, draft))
    }

    fn choice(&mut self, choice: Choice, draft: &dyn Draft) -> Result<(), Fault> {
        let reason = choice.finish_reason.as_str().unwrap_or_default();
        // A filter's stop counts whatever else is wrong with the chunk that brings it.
        for reason in [reason, choice.native_finish_reason.as_str().unwrap_or_default()] {
            if matches!(FinishReason::read(reason), FinishReason::CutOff(CutOff::ContentFilter)) {
                self.buffer.stop(reason)?;
            }
        }
        check_error(&choice.error)?;
        let size_before = self.buffer.size;
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.delta(delta, draft)?,
            (None, Some(mut message)) => {
                let calls = message.tool_calls.take().unwrap_or_default();
                // After deltas, a whole message only sums them up.
                if size_before == 0 {
                    self.delta(message, draft)?;
                }
                self.buffer.size += self.calls.add_whole(calls)?;
            }
            (None, None) => {}
        }
        check_size(self.buffer.size)?;
        self.buffer.stop(reason)?;
        self.progress = match self.progress {
            Progress::Finished if self.buffer.size > size_before => Progress::Reopened,
            Progress::NotBegun | Progress::Open if reason.is_empty() => Progress::Open,
            Progress::NotBegun | Progress::Open => Progress::Finished,
            progress => progress,
        };
        Ok(())
    }

    fn delta(&mut self, delta: Delta, draft: &dyn Draft) -> Result<(), Fault> {
        // A server that sends both fields sends the same text in each.
        match (delta.reasoning_content.as_str(), delta.reasoning.as_str()) {
            (None | Some(""), Some(text)) => self.reasoning(ReasoningSource::Reasoning, text, draft),
            (Some(text), _) => self.reasoning(ReasoningSource::ReasoningContent, text, draft),
            (None, None) => {}
        }
        self.buffer.refuse(text_of(&delta.refusal));
        for part in parts(&delta.content) {
            if let Some(thoughts) = part.get("thinking") {
                for thought in parts(thoughts) {
                    self.reasoning(ReasoningSource::Content, text_of(thought), draft);
                }
            } else {
                self.buffer.text(text_of(part), draft);
            }
        }
        let state = [
            ("reasoning_details", delta.reasoning_details),
            ("thinking_blocks", delta.thinking_blocks),
            ("extra_content", delta.extra_content),
        ];
        for (field, piece) in state.into_iter().filter(|(_, piece)| !piece.is_null()) {
            self.buffer.size += self.thinking.add(field, piece);
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.buffer.size += self.calls.add(fragment)?;
        }
        Ok(())
    }

    fn reasoning(&mut self, source: ReasoningSource, text: &str, draft: &dyn Draft) {
        // DeepSeek wants its field back even if it stayed empty.
        if self.buffer.output.reasoning.is_empty() {
            self.thinking.source = Some(source);
        }
        self.buffer.reasoning(text, draft);
    }
}

impl WireUsage {
    fn read(self) -> Option<Usage> {
        let (input, output) = (self.prompt_tokens.as_u64(), self.completion_tokens.as_u64());
        input.or(output).map(|_| Usage {
            input: input.unwrap_or_default(),
            output: output.unwrap_or_default(),
            cached: self.prompt_tokens_details["cached_tokens"].as_u64(),
            reasoning: self.completion_tokens_details["reasoning_tokens"].as_u64(),
        })
    }
}

/// Content is a string, or a list of strings and typed parts.
fn parts(content: &Value) -> &[Value] {
    content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice)
}

fn text_of(part: &Value) -> &str {
    part.get("text").unwrap_or(part).as_str().unwrap_or_default()
}
